"""The `labgrid_console` backend: a place's serial port, which its exporter serves with ser2net."""

from __future__ import annotations

import contextlib
import select
import socket
import threading
import time

import attrs

from hilgate_labgrid import telnet
from hilgate_labgrid.place import OnPlace, place_of
from hilgate_sdk import Deadline, Expired, HilError, Transport, TransportConfig, now

READ_BYTES = 1 << 16
ANSWER_S = 10.0
GATHER_S = 0.025  # ser2net holds bytes for up to 20 ms, and for 1 ms once they stop coming
GAP_S = 0.003
BACKLOG_S = 1.0  # a board that never falls silent must not hold up a mark


@attrs.frozen(kw_only=True)
class ConsoleConfig(OnPlace, TransportConfig):
    pass


class Console(Transport):
    """The serial console of a labgrid place."""

    config_class = ConsoleConfig
    config: ConsoleConfig
    uses_carrier_link = False
    _socket: socket.socket | None = None

    def identity(self) -> str:
        return f"console:{self.config.place}/{self.config.resource or 'only'}"

    def open(self) -> None:
        self._place = place_of(self.host)
        port = self._place.ask("console", self.config.resource)
        if port["protocol"] != "rfc2217":
            summary = f"{self.host.name} is a raw socket, where old output cannot be told from new."
            raise HilError("not_supported", summary, ["Export it with the protocol rfc2217."])
        self._decoder = telnet.Decoder()
        self._asked = self._answered = self._received = 0
        self._unread, self._replies = bytearray(), b""
        self._receiving, self._sending = threading.Lock(), threading.Lock()
        self._address = f"{port['host']}:{port['port']}"
        try:
            patience_s = min(ANSWER_S, self.deadline.remaining())
            self._socket = socket.create_connection((port["host"], port["port"]), patience_s)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._socket.setblocking(False)
            self._send(telnet.GREETING, self.deadline)
            # The answer also shows that ser2net has the port open.
            self._round_trip(self.deadline, port["speed"])
        except OSError as error:
            summary = f"{self.host.name}: cannot open {self._address}: {error}."
            hint = "ser2net failed, or a firewall is in between: see the exporter's log."
            raise HilError("com_port_open_failed", summary, [hint]) from None

    def close(self) -> None:
        link, self._socket = self._socket, None
        if link:
            link.close()

    def check_link(self) -> None:
        self._place.confirm()

    def wait(self, seconds: float) -> None:
        if self._socket and not self._unread:
            select.select([self._socket], [], [], seconds)

    def _fill(self) -> None:
        assert self._socket
        with self._receiving, contextlib.suppress(BlockingIOError):
            if not (chunk := self._socket.recv(READ_BYTES)):
                raise ConnectionError(f"{self._address} closed the connection")
            data, replies = self._decoder.feed(chunk)
            self._unread += data
            self._replies += replies
            self._received += len(data)
            self._answered = self._decoder.speed_answers  # only now is all before it unread

    def read(self) -> bytes:
        if not self._unread:
            if self._place.lent is None:
                raise ConnectionError(f"{self.config.place} is no longer ours")
            self._fill()
        with self._receiving:
            data, self._unread = bytes(self._unread), bytearray()
        return data

    def catch_up(self) -> None:
        # An answer comes behind all that was sent, but may overtake what ser2net still holds.
        self._round_trip(Deadline())
        end, before = now() + BACKLOG_S, -1
        while self._received != before and now() < end:
            before = self._received
            time.sleep(GATHER_S)
            self._round_trip(Deadline())

    def _round_trip(self, deadline: Deadline, baudrate: int = 0) -> None:
        assert self._socket
        deadline = deadline.within(ANSWER_S)
        with self._receiving:
            self._asked += 1
            asked = self._asked
        self._send(telnet.speed_request(baudrate), deadline)
        while self._answered < asked:
            deadline.check(f"Waiting for {self._address}")
            time.sleep(0.0005)  # no select: the capture's thread may take the answer first
            self._fill()

    def send(self, data: bytes) -> None:
        self._place.confirm()
        for pause_s in (GAP_S, 0):  # or output that is in flight would pass for the reply
            self._round_trip(self.deadline)
            time.sleep(pause_s)
        super().send(data)

    def write(self, data: bytes) -> None:
        try:
            self._send(telnet.escape(data), self.deadline)
        except Expired:
            assert self._socket
            self._socket.shutdown(socket.SHUT_RDWR)  # it may have stopped inside an escape
            raise

    def _send(self, data: bytes, deadline: Deadline) -> None:
        assert self._socket
        waits = deadline.slices(doing="The write")
        with deadline.holding(self._sending, "The write"):
            with self._receiving:
                rest, self._replies = memoryview(self._replies + data), b""
            while rest:
                if select.select([], [self._socket], [], next(waits))[1]:
                    rest = rest[self._socket.send(rest) :]
