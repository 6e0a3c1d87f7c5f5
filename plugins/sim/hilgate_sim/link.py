"""A connection to a board's process."""

from __future__ import annotations

import json
import select
import socket
from typing import Any

from hilgate_sdk import Deadline, Declined, LinkLost
from hilgate_sim.board.protocol import BELL, encode

CONNECT_S = 10.0  # on loopback this needs nothing of the board
DOING = "A request to the simulated board"
NEXT_STEPS = {
    "probe_in_use": "A tool outside hilgate has the probe: close it.",
    "target_not_detected": "Its power was switched off: switch it on.",
    "target_running": "Halt the core first.",
    "memory_access_failed": "RAM is 128K at 0x20000000, flash 512K at 0x08000000: check it.",
    "flash_failed": "Link the image for 512K of flash at 0x08000000.",
    "breakpoint_failed": "The core has six breakpoints, for code in flash: clear one, or move it.",
    "register_not_found": "Use a name such as r0, sp, lr, pc or xpsr.",
    "data_lost": "The reading process was suspended: start a new session.",
}


class Link:
    """One request at a time. `wait` and `wake` may overlap with one."""

    def __init__(self, port: int, key: str, deadline: Deadline) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), CONNECT_S)
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffer = bytearray()
        self.unanswered = 0
        try:
            self.board: dict[str, Any] = self.request(deadline, "hello", key)
        except BaseException:
            self.close()
            raise

    def request(self, deadline: Deadline, *message: object) -> Any:
        try:
            self._send(encode(message), deadline)
            self.unanswered += 1
            while self.unanswered:  # all but the last are late replies to abandoned requests
                line = self._read_reply(deadline)
                self.unanswered -= 1
        except OSError:
            hint = "It was stopped or killed: try again, which starts it with its flash intact."
            raise LinkLost("device_lost", "The simulated board has gone.", [hint]) from None
        reply = json.loads(line)
        if "error" in reply:
            raise Declined(reply["error"], reply["summary"], [NEXT_STEPS[reply["error"]]])
        return reply["value"]

    def wait(self, seconds: float) -> None:
        """Until the board rings."""
        if not self._buffer:
            select.select([self._socket], [], [], seconds)

    def wake(self) -> None:
        self._socket.sendall(BELL)

    def close(self) -> None:
        self._socket.close()

    def _send(self, data: bytes, deadline: Deadline) -> None:
        rest, waits = memoryview(data), deadline.slices(doing=DOING)
        try:
            while rest:
                try:
                    rest = rest[self._socket.send(rest) :]
                except BlockingIOError:
                    select.select([], [self._socket], [], next(waits))
        finally:
            if rest:  # half a request would spoil the next one
                self.close()

    def _read_reply(self, deadline: Deadline) -> bytes:
        waits = deadline.slices(doing=DOING)
        while True:
            reply, complete, rest = self._buffer.lstrip(BELL).partition(b"\n")
            if complete:
                self._buffer = rest
                return bytes(reply)
            if select.select([self._socket], [], [], next(waits))[0]:
                if not (data := self._socket.recv(1 << 20)):
                    raise ConnectionResetError
                self._buffer += data
