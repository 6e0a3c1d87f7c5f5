"""The calls that led a halted Cortex-M to where it is, across exceptions."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

import attrs

from hilgate_debug.cortex_m import FAULTS, MAIN_REGISTERS
from hilgate_debug.dwarf.code import Source, sources
from hilgate_debug.dwarf.frames import caller_registers
from hilgate_debug.target import Target
from hilgate_debug.thumb import tail_jumps
from hilgate_sdk import HilError
from hilgate_sdk.symbols.onboard import unreadable

MAX_DEPTH = 32
SP, LR, PC = 13, 14, 15
_STACKED = (0, 1, 2, 3, 12, LR, PC)
_ON_PROCESS_STACK, _WITHOUT_FLOATS, _WITHOUT_SECURE_STATE = 1 << 2, 1 << 4, 1 << 5
_PADDED = 1 << 9


def frames_at(target: Target, address: int, returned_to: bool = False) -> list[dict[str, Any]]:
    """The code here as results show it: one entry, and one more for each level of inlining."""
    # A call can be the last instruction of its line, or of its function.
    inside = address - returned_to
    elf = target.elf_with_code_at(inside)
    root = f"{target.call.workspace.root.as_posix()}/"
    frames = []
    for function, file, line in (elf and sources(elf, inside)) or [Source(None)]:
        known = {"function": function, "file": file and file.removeprefix(root), "line": line}
        frames.append({k: v for k, v in known.items() if v} | {"address": f"{address:#010x}"})
    return frames


def spoken(frame: dict[str, Any]) -> str:
    place = f"{frame['file']}:{frame['line']}" if "line" in frame else frame["address"]
    return f"in {frame['function']} at {place}" if "function" in frame else f"at {place}"


@attrs.frozen
class Level:
    registers: dict[int, int]
    exception: int  # that it runs in
    interrupted: bool  # so that pc is exact, and no return address


@attrs.frozen
class Crash:
    backtrace: list[dict[str, Any]]  # from the code that faulted, outwards
    registers: dict[str, str]  # as they were at the fault
    jumped_to: int | None  # where that code sent the core, if there is no code there


def find_crash(target: Target, locked_up: bool) -> Crash | None:
    """None if the fault handler has hidden where it came from."""
    values = target.core.read_registers(MAIN_REGISTERS)
    registers = {number: values[name] for number, name in enumerate(MAIN_REGISTERS[:16])}
    levels = list(_levels(target, Level(registers, values["xpsr"] & 0x1FF, True)))
    entries = (n for n in range(1, len(levels)) if levels[n].interrupted)
    first = next((n for n in entries if levels[n - 1].exception in FAULTS), None)
    if first is None:
        if not locked_up or not target.elf_with_code_at(registers[PC]):
            return None
        first = 0
    levels, at_fault = levels[first:], levels[first].registers
    backtrace, jumped_to = [], None
    if not _in_function(target, at_fault[PC]):
        jumped_to, levels = at_fault[PC], levels[1:]
        elf = target.elf_with_code_at(at_fault[LR] & ~1)
        jumps = tail_jumps(elf, at_fault[LR] & ~1, at_fault, jumped_to) if elf else []
        found = [frames_at(target, jump) for jump in jumps]
        if len(found) == 1:
            backtrace += found[0]
        elif len(names := {frames[-1].get("function") for frames in found}) == 1:
            backtrace.append({"function": names.pop(), "address": found[0][0]["address"]})
    for level in levels:
        backtrace += frames_at(target, level.registers[PC], not level.interrupted)
    shown = {MAIN_REGISTERS[n]: f"{word:#010x}" for n, word in sorted(at_fault.items())}
    return Crash(backtrace[:MAX_DEPTH], shown, jumped_to)


def _in_function(target: Target, address: int) -> bool:
    elf = target.elf_with_code_at(address)
    # The vector table often shares a section with the code.
    return elf is not None and address > 0 and elf.symbol_at(address, "object") is None


def _levels(target: Target, level: Level) -> Iterator[Level]:
    for _ in range(2 * MAX_DEPTH):
        yield level
        try:
            outer = _outer(target, level)
        except HilError as error:
            if not unreadable(error):
                raise
            return
        if outer is None or all(outer.registers[n] == level.registers[n] for n in (SP, PC)):
            return
        level = outer


def _outer(target: Target, level: Level) -> Level | None:
    pc = level.registers[PC] - (not level.interrupted)
    elf = target.elf_with_code_at(pc) if _in_function(target, pc) else None
    registers = caller_registers(elf, pc, level.registers, SP, target.word) if elf else None
    if registers is None and level.interrupted:
        registers = dict(level.registers)  # a bad jump, or assembler that is taken to push nothing
    if registers is None or LR not in registers:
        return None
    link = registers[LR]
    if link >> 8 == 0xFFFFFF and not link & 2 and level.exception:
        return _interrupted(target, registers)
    if not link & 1 or not _in_function(target, link - 2):
        return None
    return Level(registers | {PC: link & ~1}, level.exception, False)


def _interrupted(target: Target, registers: dict[int, int]) -> Level | None:
    """The code that an exception stopped, from what the core pushed."""
    link = registers[LR]
    frame = (
        target.core.read_registers(["psp"])["psp"] if link & _ON_PROCESS_STACK else registers[SP]
    )
    frame += 0 if link & _WITHOUT_SECURE_STATE else 40
    *stacked, xpsr = struct.unpack("<8I", target.read(frame, 32))
    size = (32 if link & _WITHOUT_FLOATS else 104) + (4 if xpsr & _PADDED else 0)
    registers = registers | dict(zip(_STACKED, stacked, strict=True)) | {SP: frame + size}
    # The frame says which mode it came from, as the link does. If they differ, it is no frame.
    plausible = bool(link & 8) == (xpsr & 0x1FF == 0) and not registers[PC] & 1
    return Level(registers, xpsr & 0x1FF, True) if plausible else None
