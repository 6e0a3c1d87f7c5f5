"""A probe that is a GDB server."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from hilgate_gdb import memory
from hilgate_gdb.config import GdbConfig
from hilgate_gdb.connection import Connection, OverPipe, connect_tcp, connect_unix, server_program
from hilgate_gdb.core import CoreControl
from hilgate_gdb.descriptions import banks_of_memory_map, banks_of_qemu
from hilgate_gdb.remote import NO_SIGNAL, Remote
from hilgate_sdk import (
    CoreState,
    Deadline,
    Debugging,
    Declined,
    FlashBank,
    Flashing,
    HilError,
    ResetMode,
    Segment,
    usb,
    user_state_root,
)
from hilgate_sdk.channels import endpoint_key, split_address
from hilgate_sdk.notes import Note

CLOSE_WITHIN_S = 1.0


class GdbRemote(Flashing, Debugging):
    config_class = GdbConfig
    config: GdbConfig
    _connection: Connection | None = None
    _closing_by: Deadline | None = None
    _attached = False

    def describe(self) -> Mapping[str, Any]:
        if command := self.config.command:
            return {"executable": str(server_program(command, self.host.workspace))}
        return {"server": self.config.address or self.config.socket}

    def identity(self) -> str:
        config = self.config
        if config.probe_id:
            return usb.probe_key(config.probe_id)
        if config.address:
            return endpoint_key(*split_address(config.address))
        if config.socket:
            return f"socket:{Path(config.socket).resolve()}"
        return f"gdb-command:{_digest(repr(config.command))}"

    def open(self) -> None:
        self._attached, self._closing_by = False, None
        # A server stops the core when we connect, so only we know that we had left it halted.
        self._left_halted = Note(user_state_root(), _digest(self.identity()), "gdb-halted")
        self._connection = self._connect()
        remote = self._remote = Remote(self._connection, lambda: self._closing_by or self.deadline)
        remote.greet()
        stopped_for_us = remote.signal is not None
        remote.until_stopped(b"?")
        still_running = remote.signal == NO_SIGNAL  # OpenOCD, if told not to halt on attach
        self._is_qemu = remote.request(b"qqemu.sstepbits").startswith(b"ENABLE=")
        self._is_openocd = not self._is_qemu and "On-Chip Debugger" in remote.monitor("version")[1]
        self._core = CoreControl(remote)
        self._core.paused = stopped_for_us or still_running or self._was_running()
        self._attached = True
        if self._core.paused:
            self._note_halt(False)
        self._banks = self._find_banks()
        self._core.unpause()

    def close(self) -> None:
        """By hanging up: a detach packet would let a halted core run."""
        connection, self._connection = self._connection, None
        if connection is None:
            return
        self._closing_by = Deadline(CLOSE_WITHIN_S)
        try:
            if self._attached:
                self._tidy_up()
        finally:
            connection.close()

    def identify(self) -> Mapping[str, Any]:
        return {"architecture": self._core.architecture} if self._core.architecture else {}

    def state(self) -> CoreState:
        self._remote.poll()
        if self._remote.running:
            return "running"
        self._remote.request(b"qC")
        self._note_halt(True)
        return "halted"

    def read_memory(self, address: int, size: int) -> bytes:
        with self._core.stopped():
            if self._is_openocd:
                return memory.read_on_openocd(self._remote, address, size, self._core.byte_order)
            return memory.read(self._remote, address, size)

    def write_memory(self, address: int, data: bytes) -> None:
        segment = Segment(address, data)
        # Emulators, and servers with a flash loader, would program it without allow_flash.
        if any(start < segment.end and address < end for start, end in self._flash_spans()):
            summary = f"{address:#010x} is flash, which only flashing may change."
            raise Declined("memory_access_failed", summary, ["Use flash_firmware."])
        with self._core.stopped(), self._reaching_devices():
            memory.write(self._remote, segment)

    def reset(self, mode: ResetMode) -> None:
        command = self._reset_command()
        with self._core.stopped():
            reply, printed = self._remote.monitor(command)
            if reply != b"OK" or (self._is_qemu and printed.strip()):
                said = " ".join(printed.split())[-300:] or reply.decode(errors="replace")[:40]
                raise HilError(
                    "reset_failed",
                    f"The GDB server refused `{command}`: {said or 'it has no monitor commands'}",
                    ["reset_command is wrong for this server: ask the operator to correct it."],
                )
            self._core.paused = False
        if mode == "run":
            self.resume()
        else:
            self._note_halt(True)

    def resume(self) -> None:
        self._note_halt(False)
        self._core.resume()

    def halt(self) -> None:
        self._core.halt()
        self._note_halt(True)

    def read_registers(self, names: Sequence[str]) -> Mapping[str, int]:
        self._require_halted()
        return {name: self._core.read_register(name) for name in names}

    def write_register(self, name: str, value: int) -> None:
        self._require_halted()
        self._core.write_register(name, value)
        self._note_halt(True)

    def set_breakpoint(self, address: int) -> None:
        with self._core.stopped():
            self._core.set_breakpoint(address)

    def clear_breakpoint(self, address: int) -> None:
        with self._core.stopped():
            self._core.clear_breakpoint(address)

    def flash_map(self) -> Sequence[FlashBank]:
        if not self.config.flash_regions:  # with which flash can at least be verified
            self._require_flashing()
        return self._banks

    def halt_for_flash(self, mode: Literal["halt", "init"]) -> None:
        self._require_flashing()
        super().halt_for_flash(mode)

    def program(self, segments: Sequence[Segment], progress: Callable[[int], None]) -> None:
        written = 0

        def advance(count: int) -> None:
            nonlocal written
            written += count
            progress(written)

        memory.require_inside(self._flash_spans(), segments)
        self._require_halted()
        if self._flash_is_memory:
            for segment in segments:
                memory.write(self._remote, segment, advance)
        else:
            memory.program(self._remote, self._banks, segments, advance)
        self._note_halt(True)

    def _connect(self) -> Connection:
        config, workspace = self.config, self.host.workspace
        if config.address:
            return connect_tcp(*split_address(config.address), self.deadline)
        if config.socket:
            return connect_unix(Path(config.socket), workspace, self.deadline)
        return OverPipe(config.command or (), workspace)

    def _was_running(self) -> bool:
        if self._is_qemu and self._remote.monitor("info status")[1].rstrip().endswith(")"):
            return False  # it gives a reason, as in "paused (prelaunch)", and not one of our making
        note = self._left_halted.read()
        return self.config.resume_after_attach and not (note and note == self._halt_record())

    def _halt_record(self) -> dict[str, int | None]:
        return {"format": 1, "pc": self._core.program_counter()}

    def _note_halt(self, halted: bool) -> None:
        record = self._halt_record() if halted else None
        with contextlib.suppress(OSError):
            self._left_halted.write(record)

    def _tidy_up(self) -> None:
        core, remote = self._core, self._remote
        if not remote.in_step:
            remote.catch_up()
        with core.stopped() if core.breakpoints else contextlib.nullcontext():
            for address in list(core.breakpoints):
                core.clear_breakpoint(address)
        core.unpause()
        self.state()

    def _require_flashing(self) -> None:
        if not self._flash_spans():
            raise Declined(
                "not_supported",
                "This GDB server cannot flash: it publishes no memory map with flash in it.",
                [
                    "Flash with another backend. To verify here, the operator sets flash_regions.",
                    "If it writes flash like RAM, the operator also sets flash_as_memory.",
                ],
            )

    def _require_halted(self) -> None:
        self._remote.poll()
        if self._remote.running:
            summary = "This needs a halted core, and it is running."
            raise Declined("target_running", summary, ["Halt the core first."])

    def _reset_command(self) -> str:
        if command := self.config.reset_command or ("system_reset" if self._is_qemu else None):
            return command
        if self._is_openocd:
            return "reset halt"
        raise Declined(
            "not_supported",
            f"{self.host.name} has no reset_command, and each GDB server spells a reset its way.",
            ["Ask the operator to set it: `reset halt` for pyOCD, and often `reset` for others."],
        )

    @property
    def _flash_is_memory(self) -> bool:
        return self._is_qemu or self.config.flash_as_memory

    def _find_banks(self) -> list[FlashBank]:
        if self._is_qemu:
            return banks_of_qemu(self._remote.monitor("info mtree -f")[1])
        document = None if self.config.flash_as_memory else self._remote.read_document("memory-map")
        return banks_of_memory_map(document) if document else []

    def _flash_spans(self) -> list[tuple[int, int]]:
        declared = self.config.flash_regions if self._flash_is_memory else ()
        return [(region.start, region.end) for region in (*self._banks, *declared)]

    @contextlib.contextmanager
    def _reaching_devices(self) -> Iterator[None]:
        """QEMU drops a debugger's writes to peripherals, unless they are to physical addresses."""
        if self._is_qemu:
            self._remote.request(b"Qqemu.PhyMemMode:1")
        try:
            yield
        finally:
            if self._is_qemu and self._remote.in_step:
                self._remote.request(b"Qqemu.PhyMemMode:0")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
