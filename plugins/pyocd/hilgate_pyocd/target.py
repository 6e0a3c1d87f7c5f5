"""One open pyOCD session. This runs in the worker process, and nowhere else."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from pyocd.core import exceptions
from pyocd.core.memory_interface import MemoryInterface
from pyocd.core.session import Session
from pyocd.core.target import Target
from pyocd.flash.loader import MemoryLoader

from hilgate_pyocd.banks import describe_banks

HALT_WITHIN_S = 2.0
SMALLEST_CHECKSUM = 4096
SAFE_OPTIONS = {
    "connect_mode": "attach",
    "resume_on_disconnect": False,
    "auto_unlock": False,
    "pack.debug_sequences.disabled_sequences": "DebugDeviceUnlock",  # some packs erase in it
    "chip_erase": "sector",
    "no_config": True,
    "user_script": os.devnull,  # no_config alone does not stop the script
    "project_dir": os.curdir,
    "hide_programming_progress": True,
    "cpu.step.instruction.timeout": HALT_WITHIN_S,
}


class Refusal(Exception):
    """A request that did not reach the board. Its arguments are an error type and a summary."""


class _Hooks:
    has_probe = False

    def will_connect(self, board: Any) -> None:
        self.has_probe = True

    def will_init_target(self, target: Any, init_sequence: Any) -> None:
        # Parsing the chip's SVD file would compete with our first requests, and nothing uses it.
        if init_sequence.has_task("load_svd"):
            init_sequence.remove_task("load_svd")


class Attached:
    """Its public methods are the requests that the worker serves."""

    def __init__(self, probe: Any, options: dict[str, Any], report: Callable[[int], None]) -> None:
        self._session = Session(probe, options={**options, **SAFE_OPTIONS})
        self._session.delegate = _Hooks()
        self._target = self._session.target
        self._report = report
        # Set on the comparators themselves: pyOCD's manager would patch RAM when they run out.
        self._breakpoints: dict[int, Any] = {}

    @property
    def _core(self) -> Any:
        return self._target.selected_core_or_raise

    def attach(self) -> None:
        try:
            self._session.open()
        except Exception as error:
            if self._session.delegate.has_probe:
                raise
            raise Refusal("adapter_not_found", f"pyOCD cannot open the probe: {error}") from error

    def close(self) -> None:
        try:
            for address in list(self._breakpoints):
                self.clear_breakpoint(address)
        finally:
            self._session.close()

    def identify(self) -> dict[str, Any]:
        return {
            "probe_id": self._session.probe.unique_id,
            "target_type": self._session.board.target_type,
            "core": self._core.name,
        }

    def state(self) -> str:
        names = {Target.State.HALTED: "halted", Target.State.RESET: "unknown"}
        return names.get(self._core.get_state(), "running")

    def read_memory(self, address: int, size: int) -> str:
        return self._read(address, size).hex()

    def write_memory(self, address: int, data: str) -> None:
        self._require_32_bits(address, len(data) // 2)
        MemoryInterface.write_memory_block8(self._core, address, bytes.fromhex(data))
        self._core.flush()

    def reset(self, halt: bool) -> None:
        self._session.context_state.current_flash_algo = None  # so that it is loaded again
        if halt:
            self._target.reset_and_halt()
            self._await_halt()  # pyOCD only logs a core that did not stop
        else:
            self._target.reset()
            self._core.resume()  # on some chips a halt outlasts the reset

    def halt(self) -> None:
        self._core.halt()
        self._await_halt()

    def resume(self) -> None:
        if self._breakpoints and self.state() == "halted":
            here = self._core.read_core_register("pc")
            if here in self._breakpoints:
                self.clear_breakpoint(here)
                self._core.step()
                self.set_breakpoint(here)
        self._core.resume()

    def read_registers(self, names: list[str]) -> dict[str, int]:
        self._require_registers(names)
        return dict(zip(names, self._core.read_core_registers_raw(names), strict=True))

    def write_register(self, name: str, value: int) -> None:
        self._require_registers([name])
        self._core.write_core_register_raw(name, value)

    def set_breakpoint(self, address: int) -> None:
        address &= ~1
        unit = self._core.fpb
        if address in self._breakpoints:
            return
        if not (unit and unit.can_support_address(address)):
            raise Refusal("breakpoint_failed", f"No hardware breakpoint can be at {address:#x}.")
        if not unit.available_breakpoints:
            summary = f"All {len(self._breakpoints)} hardware breakpoints are in use."
            raise Refusal("breakpoint_failed", summary)
        self._breakpoints[address] = unit.set_breakpoint(address)
        self._core.flush()

    def clear_breakpoint(self, address: int) -> None:
        if comparator := self._breakpoints.pop(address & ~1, None):
            self._core.fpb.remove_breakpoint(comparator)
            self._core.flush()

    def flash_map(self) -> list[dict[str, Any]]:
        return describe_banks(self._core.memory_map)

    def program(self, segments: list[tuple[int, str]]) -> None:
        chunks = [(address, bytes.fromhex(data)) for address, data in segments if data]
        total = sum(len(data) for _, data in chunks)
        writing: list[Any] = []
        loader = MemoryLoader(
            self._session,
            progress=lambda fraction: writing and self._report(round(fraction * total)),
            chip_erase="sector",
            smart_flash=False,
            keep_unwritten=False,
        )
        for address, data in chunks:
            self._require_flash(address, address + len(data))
            loader.add_data(address, data)
        # Progress runs from 0 to 1 twice, first for the erase.
        self._session.subscribe(writing.append, Target.Event.PRE_FLASH_PROGRAM)
        try:
            loader.commit()
        finally:
            self._session.unsubscribe(writing.append)

    def flash_matches(self, address: int, data: str) -> bool:
        checksums: dict[Any, dict[tuple[int, int], int]] = {}
        for start, block in _aligned_blocks(address, bytes.fromhex(data)):
            if flash := self._able_to_checksum(start, len(block)):
                checksums.setdefault(flash, {})[start, len(block)] = zlib.crc32(block)
            elif self._read(start, len(block)) != block:
                return False
        for flash, expected in checksums.items():
            # It stays loaded for the next sector, until `reset`.
            try:
                flash.init(flash.Operation.VERIFY)
            except exceptions.FlashFailure:  # not every algorithm knows that purpose
                flash.init(flash.Operation.ERASE)
            if list(flash.compute_crcs(list(expected))) != list(expected.values()):
                return False
        return True

    def _able_to_checksum(self, address: int, size: int) -> Any:
        """pyOCD's on-target CRC takes an address as a 16-bit multiple of the size."""
        region = self._core.memory_map.get_region_for_address(address)
        flash = region.flash if region and region.is_flash else None
        fits = size >= SMALLEST_CHECKSUM and address // size < 1 << 16
        return flash if flash and flash.use_analyzer and fits else None

    def _read(self, address: int, size: int) -> bytes:
        # The probes' own versions may use byte accesses, which peripherals do not take.
        self._require_32_bits(address, size)
        return bytes(MemoryInterface.read_memory_block8(self._core, address, size))

    def _require_32_bits(self, address: int, size: int) -> None:
        if address + size > 1 << 32:
            raise Refusal("invalid_argument", f"{size} bytes at {address:#x} pass 32 bits.")

    def _require_flash(self, address: int, end: int) -> None:
        """pyOCD would write to RAM, or skip what it has no region for, and call that success."""
        while address < end:
            region = self._core.memory_map.get_region_for_address(address)
            if not (region and region.is_flash and region.flash):
                name = self._session.board.target_type
                summary = f"pyOCD's target {name} has no flash at {address:#010x}."
                raise Refusal("flash_failed", f"{summary} Nothing was written.")
            address = region.end + 1

    def _require_registers(self, names: list[str]) -> None:
        for name in names:
            if name not in self._core.core_registers.by_name:
                raise Refusal("register_not_found", f"This core has no register {name!r}.")
        if self.state() != "halted":
            raise Refusal("target_running", "Registers need a halted core, and it is running.")

    def _await_halt(self) -> None:
        give_up_at = time.monotonic() + HALT_WITHIN_S
        while self.state() != "halted":
            if time.monotonic() > give_up_at:
                raise exceptions.DebugError("the core did not halt")


def _aligned_blocks(address: int, data: bytes) -> Iterator[tuple[int, bytes]]:
    """Pieces whose size is a power of two that divides their address."""
    while data:
        size = 1 << len(data).bit_length() - 1
        size = min(size, address & -address or size)
        yield address, data[:size]
        address, data = address + size, data[size:]
