"""Stopping and starting the core, its registers and its breakpoints."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Literal

from hilgate_gdb.descriptions import Register, describe_core
from hilgate_gdb.packets import from_hex
from hilgate_gdb.remote import SIGTRAP, Remote, is_error
from hilgate_sdk import Declined, HilError, LinkLost

SHORTEST_INSTRUCTION = 2  # a hardware breakpoint takes this on Thumb, RISC-V and VLE alike


class CoreControl:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        # QEMU reads single registers only for a client that has fetched their description.
        described = describe_core(lambda name: remote.read_document("features", name))
        self.architecture, self._registers = described.architecture, described.registers
        self.byte_order: Literal["big", "little"] = (
            "big" if self.architecture.startswith(("powerpc", "m68k", "sparc")) else "little"
        )
        self.breakpoints: set[int] = set()
        self.paused = False  # stopped only so that the server takes a request

    def halt(self) -> None:
        self._remote.poll()
        if self._remote.running:
            self._remote.interrupt()

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """Stop a running core for the moment, unless it turns out to have stopped by itself."""
        remote = self._remote
        remote.poll()
        if remote.running:
            self.paused = True
            remote.interrupt()
            self.paused = remote.signal != SIGTRAP and self._on_breakpoint() is None
        try:
            yield
        except HilError as error:
            if not isinstance(error, LinkLost):
                self.unpause()
            raise
        self.unpause()

    def unpause(self) -> None:
        if self.paused:
            self.paused = False
            self._remote.go()

    def resume(self) -> None:
        self._remote.poll()
        if self._remote.running:
            return
        if (here := self._on_breakpoint()) is not None:
            self.clear_breakpoint(here)
            self._remote.until_stopped(b"s")
            self.set_breakpoint(here)
        self._remote.go()

    def program_counter(self) -> int | None:
        return self.read_register("pc") if "pc" in self._registers else None

    def read_register(self, name: str) -> int:
        reply = self._remote.request(b"p%x" % self._register(name).number)
        if not reply or is_error(reply) or b"x" in reply:
            raise _refused(f"read the register {name}")
        return int.from_bytes(from_hex(reply), self.byte_order)

    def write_register(self, name: str, value: int) -> None:
        register = self._register(name)
        if not 0 <= value < 1 << 8 * register.size:
            raise Declined("invalid_argument", f"{value:#x} does not fit the register {name}.")
        digits = value.to_bytes(register.size, self.byte_order).hex().encode()
        if self._remote.request(b"P%x=%b" % (register.number, digits)) != b"OK":
            raise _refused(f"write the register {name}")

    def set_breakpoint(self, address: int) -> None:
        self._register("pc")  # without it, the core could not be moved off a breakpoint
        if address not in self.breakpoints:
            if self._remote.request(b"Z1,%x,%x" % (address, SHORTEST_INSTRUCTION)) != b"OK":
                raise Declined(
                    "breakpoint_failed",
                    f"The GDB server has no hardware breakpoint for {address:#x}.",
                    ["Clear a breakpoint, or choose code that runs from flash."],
                )
            self.breakpoints.add(address)

    def clear_breakpoint(self, address: int) -> None:
        if address in self.breakpoints:
            if self._remote.request(b"z1,%x,%x" % (address, SHORTEST_INSTRUCTION)) != b"OK":
                raise _refused(f"clear the breakpoint at {address:#x}")
            self.breakpoints.discard(address)

    def _on_breakpoint(self) -> int | None:
        here = self.program_counter() if self.breakpoints else None
        return here if here in self.breakpoints else None

    def _register(self, name: str) -> Register:
        if not self._registers:
            summary = "This GDB server does not describe its registers."
            raise Declined("not_supported", summary, ["Use a server that offers target.xml."])
        if name not in self._registers:
            known = ", ".join(list(self._registers)[:40])
            summary = f"This GDB server has no register {name!r}."
            raise Declined("register_not_found", summary, [f"Use one of: {known}."])
        return self._registers[name]


def _refused(doing: str) -> HilError:
    summary = f"The GDB server would not {doing}."
    return HilError("debugger_error", summary, ["Look at the server's own log for the reason."])
