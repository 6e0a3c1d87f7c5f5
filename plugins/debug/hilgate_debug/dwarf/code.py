"""From an address to the source, and back."""

from __future__ import annotations

import bisect
import functools
import itertools
import posixpath
from collections.abc import Iterator
from typing import Any, NamedTuple

from hilgate_debug.dwarf.units import (
    Die,
    Units,
    children_of,
    descendants,
    name_of,
    units_of,
    value,
)
from hilgate_sdk.symbols.elf import Elf

_INLINED = "DW_TAG_inlined_subroutine"
_FUNCTIONS = ("DW_TAG_subprogram", _INLINED)
_SCOPES = (*_FUNCTIONS, "DW_TAG_lexical_block", "DW_TAG_namespace")


class Source(NamedTuple):
    function: str | None
    file: str | None = None
    line: int | None = None


class Row(NamedTuple):
    address: int
    end: int
    file: str
    line: int
    is_statement: bool


class Lines:
    """One unit's line table."""

    def __init__(self, units: Units, offset: int) -> None:
        # The public way to a table leads through its unit, which costs more than the table.
        program = units.dwarf._parse_line_program_at_offset(offset, units.dwarf.structs)
        self._header, self._units, self._program = program.header, units, program

    @functools.cached_property
    def files(self) -> dict[int, str]:
        """By number, relative to the folder that the compiler ran in where the table says so."""
        first = 0 if self._header.version >= 5 else 1
        folders = [b""] * first + list(self._header.include_directory or ())
        folders[:1] = [b""]
        return {
            number: _path(folders[entry.dir_index or 0], entry.name)
            for number, entry in enumerate(self._header.file_entry or (), first)
        }

    @functools.cached_property
    def rows(self) -> list[Row]:
        rows: list[Row] = []
        sequence: list[Any] = []
        for state in (entry.state for entry in self._program.get_entries() if entry.state):
            sequence.append(state)
            if state.end_sequence:
                if self._units.is_linked(sequence[0].address):
                    rows += (
                        Row(s.address, end.address, self.files[s.file], s.line, bool(s.is_stmt))
                        for s, end in itertools.pairwise(sequence)
                    )
                sequence = []
        return sorted(rows, key=lambda row: (row.address, row.end))

    def at(self, address: int) -> Row | None:
        index = bisect.bisect_right(self.rows, address, key=lambda row: row.address)
        return self.rows[index - 1] if index and address < self.rows[index - 1].end else None


_lines = functools.lru_cache(maxsize=256)(Lines)


def _path(folder: bytes, name: bytes) -> str:
    parts = [part.decode(errors="replace").replace("\\", "/") for part in (folder, name)]
    return posixpath.normpath(parts[1] if parts[1][1:2] == ":" else posixpath.join(*parts))


def _scopes(units: Units, address: int) -> list[Die]:
    """The function at this address, then each that is inlined into it there."""

    def inside(parent: Die) -> list[Die]:
        for die in (child for child in children_of(parent) if child.tag in _SCOPES):
            spans = units.ranges(die)
            if any(start <= address < end for start, end in spans):
                return [die] * (die.tag in _FUNCTIONS) + inside(die)
            if not spans and die.tag not in _FUNCTIONS and (found := inside(die)):
                return found
        return []

    unit = units.at(address)
    return inside(unit.get_top_DIE()) if unit else []


@functools.lru_cache(maxsize=1024)
def sources(elf: Elf, address: int) -> tuple[Source, ...]:
    """Where this code comes from: the innermost inlined function first. Empty if unknown."""
    symbol = elf.symbol_at(address, "function")
    plain = symbol.name if symbol else None
    if not elf.has_code_at(address):
        return ()
    with elf.parsing():
        units = units_of(elf)
        unit = units.at(address)
        if unit is None or (table := value(unit.get_top_DIE(), "DW_AT_stmt_list")) is None:
            return (Source(plain),) if plain else ()
        lines = _lines(units, table)
        row = lines.at(address)
        file, line = (row.file, row.line or None) if row else (None, None)
        found = []
        for scope in reversed(_scopes(units, address)):
            found.append(Source(name_of(scope) or plain, file, line))
            file = lines.files.get(value(scope, "DW_AT_call_file"))
            line = value(scope, "DW_AT_call_line")
        return tuple(found) or (Source(plain, file, line),)


def inlined_entries(elf: Elf, name: str) -> list[int]:
    """Where each copy of this function starts that the compiler put inside another."""
    *outer, last = name.split("::")
    entries = set()
    with elf.parsing():
        units = units_of(elf)
        # Link-time optimisation puts the code into units of its own, which name nothing.
        for unit in itertools.chain(units.naming(last), units.naming("<artificial>")):
            for die in descendants(unit.get_top_DIE(), _SCOPES):
                is_copy = die.tag == _INLINED and name_of(die) == last
                if is_copy and _namespaces(die) == outer and (spans := units.ranges(die)):
                    entry = die.attributes.get("DW_AT_entry_pc")
                    entries.add(entry.value if entry and "addr" in entry.form else spans[0][0])
    return sorted(entries)


def _namespaces(die: Die) -> list[str]:
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        while link in die.attributes:
            die, before = die.get_DIE_from_attribute(link), die
            if die is before:
                raise ValueError("an entry is its own origin")
    names = []
    while (die := die.get_parent()) and die.get_parent():
        names += [name] if (name := name_of(die)) else []
    return names[::-1]


def statements(elf: Elf, file: str) -> list[Row]:
    """The statements of every source file whose path ends with `file`."""
    wanted = posixpath.normpath(file.replace("\\", "/"))
    base = posixpath.basename(wanted)
    with elf.parsing():
        units = units_of(elf)
        needles = [base.encode() + b"\0", *_path_references(units, base)]
        tables = units.holding("line", units.contributions("line"), needles)
        return [
            row
            for lines in (_lines(units, table) for table in tables)
            if (paths := {path for path in lines.files.values() if _same_file(path, wanted)})
            for row in lines.rows
            if row.is_statement and row.file in paths
        ]


def _path_references(units: Units, base: str) -> Iterator[bytes]:
    table, order = units.raw("line_str"), units.elf.byte_order
    for reference in units.references_to(base, "line_str")[1:]:
        offset = int.from_bytes(reference, order)
        # The linker lets a string be the tail of a longer one, so it may start at any slash.
        for start in range(table.rfind(b"\0", 0, offset) + 1, offset + 1):
            if start in (0, offset) or table[start - 1] in b"\0/\\":
                yield start.to_bytes(4, order)


def _same_file(recorded: str, wanted: str) -> bool:
    recorded, wanted = (
        f"/{path}".replace("/..", "").replace("//", "/") for path in (recorded, wanted)
    )
    return recorded.endswith(wanted) or wanted.endswith(recorded)


def first_of_each_copy(elf: Elf, rows: list[Row]) -> list[int]:
    """Of a line's statements, the first in each function or inlined copy that has any."""
    firsts: dict[object, int] = {}
    with elf.parsing():
        for row in sorted(rows):
            scopes = _scopes(units_of(elf), row.address)
            copy = scopes[-1].offset if scopes else elf.symbol_at(row.address, "function")
            firsts.setdefault(copy, row.address)
    return sorted(set(firsts.values()))
