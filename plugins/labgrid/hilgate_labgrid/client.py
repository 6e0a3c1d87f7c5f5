"""One client of the coordinator. labgrid's Python runs this file, which imports no hilgate.

It answers one line of JSON with another. When its input ends, however hilgate ended, it gives back
what it took. When the place is lost, it ends.
"""

import argparse
import asyncio
import contextlib
import functools
import getpass
import io
import json
import os
import secrets
import signal
import socket
import sys
import threading
from pathlib import Path
from typing import Any

assert sys.platform != "win32", "labgrid does not run on Windows"

import fcntl  # noqa: E402

FORMAT_VERSION = 1
RELEASE_S = 15.0
WATCH_S = 0.05


class Refusal(Exception):
    """An error type and a summary."""


class Client:
    def __init__(self, coordinator: str, records: Path) -> None:
        from labgrid.remote import client, common, generated  # type: ignore[import-not-found]

        self.messages, self.common = generated.labgrid_coordinator_pb2, common
        self.coordinator, self.records = coordinator, records
        # An owner is whatever a client calls itself, so each loan gets a name of its own.
        token = secrets.token_hex(4)
        os.environ["LG_USERNAME"] = f"{getpass.getuser()}-hilgate-{token}"
        self.owner = f"{socket.gethostname()}/{os.environ['LG_USERNAME']}"
        self.session = client.start_session(coordinator)
        # Building a target takes most of a second, and each power command asks for one.
        self.session._get_target = functools.cache(self.session._get_target)
        self.run = self.session.loop.run_until_complete
        self.place: str | None = None
        self.reservation: str | None = None
        self.record = records / f"{token}.json"
        self._write_record()

    def _write_record(self) -> None:
        """It stays locked while we live, so an unlocked one names an owner that was killed."""
        self.records.mkdir(parents=True, exist_ok=True)
        draft = self.record.with_suffix(".draft")
        self._locked = draft.open("w")
        fcntl.flock(self._locked, fcntl.LOCK_EX)
        facts = {"format": FORMAT_VERSION, "coordinator": self.coordinator, "owner": self.owner}
        print(json.dumps(facts), file=self._locked, flush=True)
        os.fsync(self._locked)
        draft.rename(self.record)

    def _call(self, method: str, **fields: object) -> Any:
        async def call() -> Any:
            request = getattr(self.messages, f"{method}Request")(**fields)
            return await getattr(self.session.stub, method)(request, timeout=RELEASE_S)

        return self.run(call())

    def _reclaim(self) -> None:
        for path in self.records.glob("*.json"):
            with contextlib.suppress(OSError, ValueError, KeyError), path.open() as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                facts = json.load(file)
                if (facts["format"], facts["coordinator"]) == (FORMAT_VERSION, self.coordinator):
                    self._give_back(facts["owner"])
                    path.unlink()

    def _give_back(self, owner: str) -> None:
        for reservation in self._call("GetReservations").reservations:
            if reservation.owner == owner:
                self._call("CancelReservation", token=reservation.token)
        for place in self._call("GetPlaces").places:
            if place.acquired == owner:
                self._call("ReleasePlace", placename=place.name, fromuser=owner)

    def leave(self) -> None:
        self._give_back(self.owner)
        self.record.unlink()

    @property
    def lost(self) -> bool:
        place = self.session.places.get(self.place)
        taken = self.place and not (place and place.acquired == self.owner)
        return bool(taken or self.session.stopping.is_set())

    def confirm(self) -> None:
        self.run(self.session.sync_with_coordinator())
        if self.lost:
            raise SystemExit

    def holders(self, tags: dict[str, str]) -> dict[str, str | None]:
        """Each place that fits, and who has it."""
        self.confirm()
        return {
            name: place.acquired
            for name, place in sorted(self.session.places.items())
            if tags.items() <= {**place.tags, "name": name}.items()
        }

    def queue(self, tags: dict[str, str]) -> None:
        """Join the coordinator's queue, and leave the one that we were in."""
        self._leave_queue()
        filters = {"main": self.messages.Reservation.Filter(filter=tags)}
        self.reservation = self._call("CreateReservation", filters=filters).reservation.token

    def _leave_queue(self) -> None:
        if token := self.reservation:
            self.reservation = None
            self._call("CancelReservation", token=token)

    def take(self) -> str | None:
        """Acquire the place that the queue has for us, if our turn has come."""
        self._reclaim()
        answer = self._call("PollReservation", token=self.reservation).reservation
        reservation = self.common.Reservation.from_pb2(answer)
        if reservation.state.name == "waiting":
            return None
        if not reservation.allocations:
            raise Refusal("labgrid_error", f"the reservation is {reservation.state.name}")
        [name] = reservation.allocations["main"]
        self._call("AcquirePlace", placename=name)
        self._leave_queue()  # or it would keep the place from others after its release
        self.place = name
        self.confirm()
        return str(name)

    def _resource(self, kind: str, name: str | None) -> Any:
        self.confirm()
        resources = self.session.get_target_resources(self.session.places[self.place])
        fitting = {called: entry for (called, cls), entry in resources.items() if cls == kind}
        chosen = [entry for called, entry in fitting.items() if name in (None, called)]
        if len(chosen) != 1 or not chosen[0].avail:
            names = [n + ("" if e.avail else " (unplugged)") for n, e in sorted(fitting.items())]
            summary = f"it needs one {name or kind}, and {self.place} has: "
            raise Refusal("place_resource_not_found", summary + (", ".join(names) or "none"))
        return chosen[0]

    def console(self, name: str | None) -> dict[str, Any]:
        from labgrid.resource import NetworkSerialPort  # type: ignore[import-not-found]
        from labgrid.util.proxy import proxymanager  # type: ignore[import-not-found]

        entry = self._resource("NetworkSerialPort", name)
        resource = NetworkSerialPort(None, name, **entry.args)
        resource.extra = entry.extra
        host, port = proxymanager.get_host_and_port(resource)
        return {"host": host, "port": port, "speed": resource.speed, "protocol": resource.protocol}

    def probe(self, name: str | None) -> dict[str, str]:
        entry = self._resource("NetworkUSBDebugger", name)
        host = entry.extra["proxy"] if entry.extra.get("proxy_required") else entry.args["host"]
        return {"host": str(host), "usb_location": str(entry.args["path"])}

    def power(self, action: str, name: str | None) -> bool:
        """Through labgrid-client's own command, which knows the driver for each kind of switch."""
        self.confirm()
        self.session.args = argparse.Namespace(
            place=self.place, action=action, name=name, delay=None
        )
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            self.session.power()
        return printed.getvalue().endswith(" is on\n")


def reason(error: Exception) -> str:
    details = getattr(error, "details", None)  # as gRPC's errors have
    return str(details() if details else error) or type(error).__name__


def serve(client: Client, replies: io.TextIOBase) -> None:
    requests: asyncio.Queue[str] = asyncio.Queue()

    def listen() -> None:
        with open(0, closefd=False) as lines:
            for line in lines:
                client.session.loop.call_soon_threadsafe(requests.put_nowait, line)
        signal.alarm(int(4 * RELEASE_S))  # a power driver may hang
        client.session.loop.call_soon_threadsafe(requests.put_nowait, "")

    async def next_request() -> str:
        waiting = asyncio.ensure_future(requests.get())
        while not (waiting.done() or client.lost):
            await asyncio.wait([waiting], timeout=WATCH_S)
        return "" if waiting.cancel() else waiting.result()

    threading.Thread(target=listen, daemon=True).start()
    while line := client.run(next_request()):
        number, method, *arguments = json.loads(line)
        try:
            reply = [number, None, getattr(client, method)(*arguments)]
        except Refusal as refusal:
            reply = [number, *refusal.args]
        except Exception as error:
            reply = [number, "labgrid_error", reason(error)]
        print(json.dumps(reply), file=replies, flush=True)


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, lambda *_: sys.exit())
    try:
        client = Client(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:
        kind = "labgrid_not_found" if isinstance(error, ImportError) else "coordinator_unreachable"
        print(json.dumps([1, kind, reason(error)]), file=replies, flush=True)
        return
    try:
        serve(client, replies)
    finally:
        with contextlib.suppress(OSError):
            replies.close()  # which tells hilgate to stop its tools
        client.leave()


if __name__ == "__main__":
    main()
