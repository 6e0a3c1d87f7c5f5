"""One client's connection, in any of the board's protocols."""

from abc import ABC, abstractmethod
from typing import NamedTuple


class Reply(NamedTuple):
    data: bytes
    over_usb: bool  # whether a real probe would have needed a USB transaction for it


class Session(ABC):
    def __init__(self) -> None:
        self.buffer = bytearray()
        self.trusted = False  # whether it has shown the board's key

    @abstractmethod
    def answer(self) -> Reply | None:
        """Carry out the first request in the buffer, if it is complete. Raise to hang up."""

    @abstractmethod
    def close(self) -> None: ...

    def _take_line(self) -> bytes | None:
        end = self.buffer.find(b"\n")
        return None if end < 0 else self._take(end + 1)

    def _take(self, size: int) -> bytes:
        request = bytes(self.buffer[:size])
        del self.buffer[:size]
        return request
