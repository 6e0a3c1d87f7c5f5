"""What a debug session keeps between calls."""

from __future__ import annotations

import os
from typing import Any

import attrs

from hilgate_sdk import Debugging, Device, Session
from hilgate_sdk.symbols.elf import Elf


@attrs.frozen
class Breakpoint:
    id: int
    location: str
    addresses: tuple[int, ...]  # several where the compiler copied the code

    def shown(self) -> dict[str, Any]:
        addresses = [f"{address:#010x}" for address in self.addresses]
        return {"id": self.id, "location": self.location, "addresses": addresses}


@attrs.define
class DebugSession(Session):
    """Change it only inside `device.exclusive()`."""

    mode: str
    elfs: list[Elf]
    id: str = attrs.Factory(lambda: f"debug-{os.urandom(4).hex()}")
    breakpoints: list[Breakpoint] = attrs.Factory(list)
    stop: dict[str, Any] | None = None  # None while the core is believed to run
    stopped_at: int = 0
    _placed: set[int] = attrs.Factory(set)
    _count: int = 0

    def add(self, device: Device[Any], location: str, addresses: list[int]) -> Breakpoint:
        """At all of these addresses, or at none."""
        try:
            for address in sorted(set(addresses) - self._placed):
                device.able(Debugging).set_breakpoint(address)
                self._placed.add(address)
        except BaseException:
            self._tidy(device)
            raise
        self._count += 1
        self.breakpoints.append(Breakpoint(self._count, location, tuple(addresses)))
        return self.breakpoints[-1]

    def remove(self, device: Device[Any], unwanted: list[Breakpoint]) -> None:
        self.breakpoints = [each for each in self.breakpoints if each not in unwanted]
        self._tidy(device)

    def _tidy(self, device: Device[Any]) -> None:
        wanted = {address for each in self.breakpoints for address in each.addresses}
        for address in sorted(self._placed - wanted):
            if device.is_open:  # a probe that has closed took its breakpoints with it
                device.able(Debugging).clear_breakpoint(address)
            self._placed.discard(address)

    def breakpoint_at(self, address: int) -> Breakpoint | None:
        return next((b for b in reversed(self.breakpoints) if address in b.addresses), None)

    def close(self, device: Device[Any]) -> None:
        with device.exclusive():
            self.remove(device, self.breakpoints)
