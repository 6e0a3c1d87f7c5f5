"""Finding the few compile units that matter, by searching the raw sections."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Iterable, Iterator
from typing import Any

from hilgate_sdk.symbols.elf import KEPT_FILES, Elf

Die = Any
Unit = Any
MAX_SECTION_BYTES = 1 << 30
_DW_OP_ADDR = b"\x03"
_ORIGINS = ("DW_AT_abstract_origin", "DW_AT_specification")


class Units:
    """Use it inside `elf.parsing()`."""

    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        for section in elf.file.iter_sections():
            if section.name.startswith(".zdebug") or section.data_size > MAX_SECTION_BYTES:
                raise ValueError(f"{section.name} is too large, or compressed the old way")
        self.dwarf = elf.file.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
        self._starts = self.contributions("info")

    def raw(self, section: str) -> bytes:
        found = getattr(self.dwarf, f"debug_{section}_sec")
        return found.stream.getvalue() if found else b""

    def number(self, data: bytes, offset: int, size: int = 4) -> int:
        return int.from_bytes(data[offset : offset + size], self.elf.byte_order)

    def contributions(self, section: str) -> list[int]:
        """Where each length-prefixed part of a section starts."""
        data, starts, offset = self.raw(section), [], 0
        while offset < len(data):
            starts.append(offset)
            length = self.number(data, offset)
            offset += 4 + (8 + self.number(data, offset + 4, 8) if length == 0xFFFFFFFF else length)
        return starts

    def holding(self, section: str, starts: list[int], needles: Iterable[bytes]) -> list[int]:
        """The starts of the contributions in which any of these occurs."""
        data = self.raw(section)
        hits = (hit for needle in needles for hit in _occurrences(data, needle))
        return sorted({starts[bisect.bisect_right(starts, hit) - 1] for hit in hits})

    def references_to(self, text: str, table: str) -> list[bytes]:
        """How `text` looks where it is used: in full, or as its offset in a string table."""
        ended = text.encode() + b"\0"
        offsets = _occurrences(self.raw(table), ended)
        return [ended, *(offset.to_bytes(4, self.elf.byte_order) for offset in offsets)]

    def naming(self, name: str) -> Iterator[Unit]:
        """The units that may mention this name."""
        needles = self.references_to(name, "str")
        yield from self._with(needles)
        yield from self._through("str_offsets", needles[1:])

    def placing(self, address: int) -> Iterator[Unit]:
        """The units that may define a variable at this address."""
        packed = address.to_bytes(self.elf.pointer_size, self.elf.byte_order)
        yield from self._with([_DW_OP_ADDR + packed])
        yield from self._through("addr", [packed])

    def _with(self, needles: list[bytes]) -> Iterator[Unit]:
        return map(self.dwarf.get_CU_at, self.holding("info", self._starts, needles))

    def _through(self, table: str, needles: list[bytes]) -> Iterator[Unit]:
        """Some compilers refer to names and addresses by their index in a table."""
        starts = self.contributions(table)
        if wanted := set(self.holding(table, starts, needles)):
            for unit in self.dwarf.iter_CUs():
                base = value(unit.get_top_DIE(), f"DW_AT_{table}_base")
                if base and starts[bisect.bisect_left(starts, base) - 1] in wanted:
                    yield unit

    @functools.cached_property
    def _code(self) -> list[tuple[int, int, int]]:
        table = self.dwarf.get_aranges()
        spans = [
            (entry.begin_addr, entry.begin_addr + entry.length, entry.info_offset)
            for entry in (table.entries if table else ())
        ]
        return [span for span in spans if self.is_linked(span[0])]

    @functools.cached_property
    def _unlisted_code(self) -> list[tuple[int, int, int]]:
        listed = {offset for _, _, offset in self._code}
        return [
            (start, end, offset)
            for offset in self._starts
            if offset not in listed
            for start, end in self.ranges(self.dwarf.get_CU_at(offset).get_top_DIE())
        ]

    def at(self, address: int) -> Unit | None:
        """The unit whose code is at this address."""
        for table in ("_code", "_unlisted_code"):
            for start, end, offset in getattr(self, table):
                if start <= address < end:
                    return self.dwarf.get_CU_at(offset)
        return None

    def is_linked(self, address: int) -> bool:
        """Code that the linker dropped keeps its debug data, at address 0 or 1."""
        return address > 1 or self.elf.symbol_at(address, "function") is not None

    def ranges(self, die: Die) -> list[tuple[int, int]]:
        spans = []
        if (high := die.attributes.get("DW_AT_high_pc")) is not None:
            low = value(die, "DW_AT_low_pc")
            spans.append((low, high.value if "addr" in high.form else low + high.value))
        elif (offset := value(die, "DW_AT_ranges")) is not None:
            base = value(die.cu.get_top_DIE(), "DW_AT_low_pc") or 0
            for entry in self.dwarf.range_lists().get_range_list_at_offset(offset, die.cu):
                if hasattr(entry, "base_address"):
                    base = entry.base_address
                elif entry.is_absolute:
                    spans.append((entry.begin_offset, entry.end_offset))
                elif not base or self.is_linked(base):
                    spans.append((base + entry.begin_offset, base + entry.end_offset))
        return [(start, end) for start, end in spans if self.is_linked(start)]


@functools.lru_cache(maxsize=KEPT_FILES)
def units_of(elf: Elf) -> Units:
    return Units(elf)


def _occurrences(data: bytes, needle: bytes) -> Iterator[int]:
    at = data.find(needle)
    while at >= 0:
        yield at
        at = data.find(needle, at + 1)


def value(die: Die, attribute: str) -> Any:
    found = die.attributes.get(attribute)
    return None if found is None else found.value


def owner(die: Die, attribute: str) -> Die | None:
    """The entry that has this attribute: this one, or the declaration that it completes."""
    for _ in range(8):
        if attribute in die.attributes:
            return die
        if not (link := next((name for name in _ORIGINS if name in die.attributes), None)):
            break
        die = die.get_DIE_from_attribute(link)
    return None


def name_of(die: Die) -> str | None:
    named = owner(die, "DW_AT_name")
    return named and value(named, "DW_AT_name").decode(errors="replace")


def descendants(die: Die, through: tuple[str, ...]) -> Iterator[Die]:
    """Its children, then those inside children with these tags."""
    level = [die]
    while level:
        children = [child for parent in level for child in children_of(parent)]
        yield from children
        level = [child for child in children if child.tag in through]


def children_of(die: Die) -> Iterator[Die]:
    last = die.offset
    for child in die.iter_children():
        if child.offset <= last:
            raise ValueError("an entry's sibling lies before it")
        last = child.offset
        yield child
