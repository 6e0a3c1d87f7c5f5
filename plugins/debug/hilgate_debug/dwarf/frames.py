"""One step up the stack, by the call frame information."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from elftools.dwarf.callframe import CallFrameInfo

from hilgate_debug.dwarf.units import units_of
from hilgate_sdk.symbols.elf import KEPT_FILES, Elf

_COMMON_ENTRY = 0xFFFFFFFF


class _Tables:
    def __init__(self, elf: Elf) -> None:
        units, size = units_of(elf), elf.pointer_size
        data, section = units.raw("frame"), units.dwarf.debug_frame_sec
        self._spans = [
            (start, start + units.number(data, offset + 8 + size, size), offset)
            for offset in units.contributions("frame")
            if units.number(data, offset + 4) != _COMMON_ENTRY
            and units.is_linked(start := units.number(data, offset + 8, size))
        ]
        self._info: Any = section and CallFrameInfo(
            section.stream, section.size, section.address, units.dwarf.structs
        )

    def rules(self, address: int) -> dict[Any, Any] | None:
        for start, end, offset in self._spans:
            if start <= address < end:
                # The public way decodes the entry of every function in the program.
                rows = self._info._parse_entry_at(offset).get_decoded().table
                return next((row for row in reversed(rows) if row["pc"] <= address), None)
        return None


_tables = functools.lru_cache(maxsize=KEPT_FILES)(_Tables)


def caller_registers(
    elf: Elf, address: int, registers: Mapping[int, int], sp: int, word: Callable[[int], int]
) -> dict[int, int] | None:
    """The registers, by DWARF number, as the function at `address` will leave them.

    `sp` is the number of the stack pointer. None where the debug data does not say.
    """
    with elf.parsing():
        rules = _tables(elf).rules(address)
    if rules is None or rules["cfa"].reg not in registers:
        return None
    frame = registers[rules["cfa"].reg] + rules["cfa"].offset
    caller = dict(registers)
    for number, rule in rules.items():
        if number in registers and rule.type != "SAME_VALUE":
            if rule.type == "OFFSET":
                caller[number] = word(frame + rule.arg)
            elif rule.type == "REGISTER" and rule.arg in registers:
                caller[number] = registers[rule.arg]
            else:
                del caller[number]
    return caller | {sp: frame}
