"""Requests and replies, and whether the core runs.

A server takes requests only while the core is stopped. While it runs, all that a client can do is
to interrupt it, or to wait for the packet that says that it has stopped.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from hilgate_gdb.connection import Connection
from hilgate_gdb.packets import MAX_PACKET, Decoder, frame, from_hex, malformed, unescape
from hilgate_sdk import Deadline, LinkLost

INTERRUPT = b"\x03"
NO_SIGNAL, SIGTRAP = 0, 5
_STOP = re.compile(rb"[ST]([0-9a-fA-F]{2})")
_CONSOLE = re.compile(rb"O((?:[0-9a-fA-F]{2})*)")


def is_error(reply: bytes) -> bool:
    return bool(re.fullmatch(rb"(?s)E([0-9a-fA-F]{2}|\..*)", reply))


class Remote:
    def __init__(self, connection: Connection, deadline: Callable[[], Deadline]) -> None:
        self._connection, self._deadline = connection, deadline
        self._decoder = Decoder()
        self.running = False
        self.signal: int | None = None  # of the last stop
        self.console = bytearray()  # what the server printed during the last request
        self.features: dict[str, str] = {}
        self.in_step = True

    def greet(self) -> None:
        self._connection.channel.send(b"+")
        reply = self.request(b"qSupported:hwbreak+;xmlRegisters=arm,riscv,powerpc,i386")
        for feature in reply.decode(errors="replace").split(";"):
            name, _, value = feature.partition("=")
            if value or name.endswith("+"):
                self.features[name.removesuffix("+")] = value

    @property
    def room(self) -> int:
        """How many bytes fit one packet, as hex or escaped, beside a command and an address."""
        stated = self.features.get("PacketSize", "")
        size = int(stated, 16) if re.fullmatch("[0-9a-fA-F]{1,8}", stated) else 400
        return max(8, (min(size, MAX_PACKET // 4) - 48) // 16 * 8)

    def request(self, payload: bytes) -> bytes:
        self._send(payload)
        return self._await_reply()

    def catch_up(self) -> None:
        """Wait for the answer that a deadline cut us off from."""
        if self.running:
            self._await_stop()
        elif not self.in_step:
            self._await_reply()

    def monitor(self, command: str) -> tuple[bytes, str]:
        """Run one of the server's own commands. Returns its reply and what it printed."""
        reply = self.request(b"qRcmd," + command.encode().hex().encode())
        if re.fullmatch(rb"([0-9a-fA-F]{2})+", reply):  # some put their text in place of OK
            self.console += from_hex(reply)
            reply = b"OK"
        return reply, self.console.decode(errors="replace")

    def read_document(self, kind: str, name: str = "") -> bytes | None:
        if f"qXfer:{kind}:read" not in self.features:
            return None
        document = b""
        while len(document) <= MAX_PACKET:
            reply = self.request(
                f"qXfer:{kind}:read:{name}:{len(document):x},{self.room:x}".encode()
            )
            if reply[:1] not in (b"m", b"l") or reply == b"m":
                return None
            document += unescape(reply[1:])
            if reply[:1] == b"l":
                return document
        raise malformed(f"a description of more than {MAX_PACKET} bytes")

    def until_stopped(self, payload: bytes) -> None:
        """Send a request that is answered by a stop."""
        self._send(payload)
        self.running = True
        self._await_stop()

    def go(self) -> None:
        self._send(b"c")
        self.running = self.in_step = True
        while self.running and not self._decoder.acknowledged:
            self._next(wait=True)

    def interrupt(self) -> None:
        self.in_step = False
        self._connection.channel.send(INTERRUPT)
        self._await_stop()

    def poll(self) -> None:
        """Take in a stop that has been reported, or the end of the link, and send nothing new."""
        self._next(wait=False)

    def _await_reply(self) -> bytes:
        while (reply := self._next(wait=True)) is None:
            pass
        self.in_step = True
        return reply

    def _await_stop(self) -> None:
        while self.running:
            if (reply := self._next(wait=True)) is not None:
                raise malformed(f"{reply[:40]!r} in place of a stop")
        self.in_step = True

    def _send(self, payload: bytes) -> None:
        self.in_step = self._decoder.acknowledged = False
        self.console.clear()
        self._connection.channel.send(frame(payload))

    def _next(self, wait: bool) -> bytes | None:
        """Handle what has come, up to a reply or a stop. With `wait`, wait for something first."""
        channel = self._connection.channel
        while True:
            packet = self._decoder.take()
            if packet is not None:
                channel.send(b"+")
                if stop := _STOP.match(packet):
                    self.running, self.signal = False, int(stop[1], 16)
                    return None
                if not self._handled_aside(packet):
                    return packet
                self._deadline().check("The GDB server")
                continue
            try:
                data = (
                    channel.receive(self._deadline(), "The GDB server") if wait else channel.poll()
                )
            except EOFError:
                raise self._gone("closed the connection") from None
            if not data:
                return None
            self._deadline().check("The GDB server")
            self._decoder.feed(data)
            wait = False

    def _handled_aside(self, packet: bytes) -> bool:
        if printed := _CONSOLE.fullmatch(packet):
            self.console += from_hex(printed[1])[: MAX_PACKET - len(self.console)]
        elif re.fullmatch(rb"(?s)[WX][0-9a-fA-F]{1,2}(;.*)?", packet):
            raise self._gone("says that its target has ended")
        elif self.running and packet.startswith(b"F"):  # firmware asking for our files
            self._connection.channel.send(frame(b"F-1,1"))
        else:
            return False
        return True

    def _gone(self, how: str) -> LinkLost:
        self.in_step = False
        return LinkLost(
            "adapter_not_found",
            f"The GDB server {how}. {self._connection.last_words()}".strip(),
            [
                "It has ended, or lost its probe: start it again, then repeat the call.",
                "It serves one client at a time: close the other debugger.",
            ],
        )
