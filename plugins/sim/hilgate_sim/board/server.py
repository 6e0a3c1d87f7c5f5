"""One loop that runs the chip and serves its clients, on loopback only."""

import collections
import contextlib
import functools
import math
import os
import select
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hilgate_sim.board.chip import Chip
from hilgate_sim.board.control import ControlSession
from hilgate_sim.board.debug_probe import DebugProbe
from hilgate_sim.board.pacing import Pacer
from hilgate_sim.board.protocol import ADDRESS_FILE, BELL, encode, serial_number
from hilgate_sim.board.pyocd_remote import PyocdSession
from hilgate_sim.board.session import Session
from hilgate_sim.board.stlink import StlinkSession
from hilgate_sim.board.wiring import Wiring

REVIEW_S = 0.5  # how often the board asks whether it is still wanted
EXPOSED_IDLE_S = 8 * 3600.0
SEND_S = 5.0  # a client that stops reading must not stop the board
MOST_CLIENTS = 200
LONGEST_REQUEST = 16 << 20


class Server:
    def __init__(self, folder: Path, idle_s: float, latency_s: float, uart_delay_s: float) -> None:
        self._folder, self._idle_s, self._latency_s = folder, idle_s, latency_s
        self.chip = Chip(folder)
        self.probe = DebugProbe(self.chip, serial_number(folder))
        self.pacer = Pacer(self.probe)
        self.wiring = Wiring(self.chip, self.pacer, uart_delay_s)
        self.key = os.urandom(16).hex()
        self.exposed: dict[str, Any] = {}
        self.stopping = False
        self.rest_until = 0.0  # the core waits this long for a reader
        self._readers: dict[socket.socket | int, Callable[[], None]] = {}
        self._sessions: dict[socket.socket, Session] = {}
        self._replies: collections.deque[tuple[float, socket.socket, bytes]] = collections.deque()
        self._used_at = self._review_at = time.monotonic()

    def serve(self) -> None:
        port = self._listen(lambda link: ControlSession(self, lambda: self._send(link, BELL)))
        draft = self._folder / "address.draft"
        draft.touch(0o600)
        draft.write_bytes(encode({"port": port, "key": self.key}))
        draft.replace(self._folder / ADDRESS_FILE)
        while not self.stopping:
            if time.monotonic() >= self.rest_until:
                self.pacer.run()
            self.wiring.deliver()
            reply_at = self._replies[0][0] if self._replies else math.inf
            run_at = max(self.pacer.due_at, self.rest_until)
            wake_at = min(run_at, self.wiring.due_at, reply_at, self._review_at)
            wait_s = max(0.0, wake_at - time.monotonic())
            for source in select.select(list(self._readers), [], [], wait_s)[0]:
                if reader := self._readers.get(source):
                    reader()
            while self._replies and self._replies[0][0] <= time.monotonic():
                self._send(*self._replies.popleft()[1:])
            self._review()

    def expose(self) -> dict[str, Any]:
        """Open the ways in for outside tools, which have no key."""
        if not self.exposed:
            self._idle_s = EXPOSED_IDLE_S
            port = self._listen(lambda _: StlinkSession(self.probe))
            script = self._folder / "stlink.cfg"
            script.write_text(
                f"source [find interface/stlink.cfg]\nhla_stlink_backend tcp {port}\n"
            )
            self.exposed = {
                "stlink_port": port,
                "openocd_interface_cfg": str(script),
                "pyocd_port": self._listen(lambda _: PyocdSession(self.probe)),
            }
            if sys.platform != "win32":
                from hilgate_sim.board.terminal import Terminal

                terminal = Terminal(self.wiring)
                self._readers[terminal.near_end] = terminal.forward_input
                self.exposed["pty"] = terminal.name
        return self.exposed

    def hang_up_on(self, session: object) -> None:
        for link in [link for link, other in self._sessions.items() if other is session]:
            self._hang_up(link)

    def _listen(self, make_session: Callable[[socket.socket], Session]) -> int:
        listener = socket.create_server(("127.0.0.1", 0))

        def accept() -> None:
            with contextlib.suppress(OSError):
                link = listener.accept()[0]
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                link.settimeout(SEND_S)
                self._sessions[link] = make_session(link)
                self._readers[link] = functools.partial(self._read, link)
            if len(self._sessions) > MOST_CLIENTS:
                strangers = (key for key, session in self._sessions.items() if not session.trusted)
                self._hang_up(next(strangers))

        listener.setblocking(False)
        self._readers[listener] = accept
        return int(listener.getsockname()[1])

    def _read(self, link: socket.socket) -> None:
        session = self._sessions[link]
        try:
            data = link.recv(1 << 18)
            session.buffer += data
            while reply := session.answer():
                self.chip.counters.transactions += reply.over_usb
                if self._latency_s and reply.over_usb:
                    self._replies.append((time.monotonic() + self._latency_s, link, reply.data))
                else:
                    self._send(link, reply.data)
        except Exception as error:  # a client's nonsense ends only its own connection
            if session.trusted and not isinstance(error, ConnectionError):
                print(f"Hung up on a client: {error!r}", file=sys.stderr, flush=True)
            data = b""
        if not data or len(session.buffer) > LONGEST_REQUEST:
            self._hang_up(link)

    def _send(self, link: socket.socket, data: bytes) -> None:
        try:
            link.sendall(data)
        except OSError:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)  # the next read hangs up

    def _hang_up(self, link: socket.socket) -> None:
        del self._readers[link]
        session = self._sessions.pop(link)
        session.close()
        link.close()
        if session.trusted:
            self._used_at = time.monotonic()

    def _review(self) -> None:
        now = time.monotonic()
        if now < self._review_at:
            return
        self._review_at = now + REVIEW_S
        if self.probe.owner or any(session.trusted for session in self._sessions.values()):
            self._used_at = now
        self.stopping |= not self._findable() or now - self._used_at > self._idle_s

    def _findable(self) -> bool:
        """A folder that was deleted may be there again already, for another board."""
        try:
            return self.key.encode() in (self._folder / ADDRESS_FILE).read_bytes()
        except OSError:
            return False
