"""The process that holds a shared bus. The first participant starts it, and it ends with the last.

It is told which bus on standard input, and answers on standard output once that is open.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
import tempfile
import threading
from multiprocessing import AuthenticationError
from multiprocessing.connection import Listener
from pathlib import Path
from typing import Any

from hilgate_canshare.hub import BusHost, Hub, Member
from hilgate_canshare.real_bus import build_bus, fingerprint
from hilgate_canshare.wire import VERSION, Card, Channel, clock_origin, error_message, hear, say
from hilgate_sdk import Declined, Frame


class Broker:
    def __init__(self, order: dict[str, Any]) -> None:
        host = BusHost(order["name"], Path(order["workspace"]), Path(order["state_dir"]))
        self.hub = Hub(build_bus(order["bus"], host.as_host()), host)
        self.done = threading.Event()
        self._card = Card(Path(order["card"]))
        self._starting = True

    def open(self) -> None:
        self.hub.open()
        key = os.urandom(32)
        if sys.platform != "win32":
            # TMPDIR may be too long for a socket's path, or end with the job that started us.
            tempfile.tempdir = "/tmp"
        listener = Listener(backlog=64, authkey=key)
        self._card.write(str(listener.address), key)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def started(self) -> None:
        """Whoever started it has joined by now, or never will."""
        with self.hub.lock:
            self._starting = False
            self._leave(None)

    def _accept(self, listener: Listener) -> None:
        while True:
            with contextlib.suppress(OSError, EOFError, AuthenticationError):
                threading.Thread(target=self._serve, args=(listener.accept(),), daemon=True).start()

    def _serve(self, channel: Channel) -> None:
        member = None
        try:
            hello = hear(channel)
            if "bell" in hello:
                self._hang_bell(hello["bell"], channel)
                return
            member = self._greet(hello, channel)
            while member and (request := hear(channel)) != "leave":
                say(channel, self._answer(member, request))
        except (OSError, EOFError):
            pass
        finally:
            if member:
                self._leave(member)
                channel.close()

    def _greet(self, hello: dict[str, Any], channel: Channel) -> Member | None:
        hub, member = self.hub, None
        reply: dict[str, Any] = {"retired": True}
        with hub.lock:
            try:
                if not hub.failure:
                    if (hello["version"], hello["settings"]) != (VERSION, fingerprint(hub.bus)):
                        summary = "The bus is being shared with other settings or another release."
                        hint = "Wait until its participants have left, or use the same config."
                        raise Declined("device_busy", summary, [hint])
                    hub.join(joining := Member(**hello["member"]))
                    member, reply = joining, {"settle_ms": hub.bus.settle_ms}
                    reply["origin"] = clock_origin()
            except Declined as error:
                reply = error_message(error)
        with contextlib.suppress(OSError):
            say(channel, reply)
        return member

    def _hang_bell(self, name: str, channel: Channel) -> None:
        with self.hub.lock:
            for member in self.hub.members:
                if member.name == name:
                    member.bell, member.rung = channel, False
                    member.ring()

    def _answer(self, member: Member, request: Any) -> dict[str, Any]:
        try:
            if "read" in request:
                return self.hub.read(member, heard=request["read"])
            self.hub.send(member, Frame.decode(request["send"].encode()))
        except Exception as error:
            return error_message(error)
        return {}

    def _leave(self, member: Member | None) -> None:
        hub = self.hub
        with hub.lock:
            if member:
                hub.members.remove(member)
                if member.bell:
                    member.bell.close()
            if not (hub.members or self._starting):
                if not hub.failure:  # or else the card may be our successor's
                    self._card.path.unlink(missing_ok=True)
                hub.close()
                self.done.set()


def main() -> None:
    # From here on, whatever a backend prints goes nowhere.
    report = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    broker, outcome = None, dict[str, Any]()
    try:
        broker = Broker(json.loads(sys.stdin.readline()))
        broker.open()
    except Exception as error:
        outcome = error_message(error)
        if broker:
            broker.hub.close()
    with contextlib.suppress(OSError), report:
        json.dump(outcome, report, default=str)
    if broker and not outcome:
        sys.stdin.read()
        broker.started()
        broker.done.wait()


if __name__ == "__main__":
    main()
