"""What the backends of ports share: naming one, and the abilities that a port may add."""

from __future__ import annotations

import os
import sys
from abc import ABC, abstractmethod

from hilgate_sdk import reading


def real_name(device: str) -> str:
    """One spelling for all the names of a port."""
    if sys.platform == "win32":
        return device.removeprefix("\\\\.\\").upper()
    path = os.path.realpath(os.path.expanduser(device))
    # macOS offers each port twice, and only the call-out device opens without a carrier.
    return path.replace("/dev/tty.", "/dev/cu.") if sys.platform == "darwin" else path


def port_key(device: str) -> str:
    """The key of its lease."""
    return f"com:{real_name(device)}"


class Lookback(ABC):
    """The ability to tell whether the port opened in the middle of a line."""

    @reading()
    @abstractmethod
    def before_opening(self) -> bytes:
        """The last bytes before the first one that it captures. Empty if they are unknown."""


class Searching(ABC):
    """A port that opens before it has found the board's output, and is deaf until then."""

    @reading()
    @abstractmethod
    def deafness(self) -> str | None:
        """Why it cannot hear, once it has had its time to search. None if it can."""
