"""The type of a variable."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator

import attrs
from elftools.dwarf.dwarf_expr import DWARFExprParser

from hilgate_debug.dwarf.units import (
    Die,
    Unit,
    children_of,
    descendants,
    name_of,
    owner,
    units_of,
    value,
)
from hilgate_debug.shapes import Bits, Kind, Member, Shape
from hilgate_sdk import HilError
from hilgate_sdk.symbols.elf import Elf, Symbol

_SCOPES = ("DW_TAG_namespace", "DW_TAG_subprogram", "DW_TAG_lexical_block")
_RECORDS = {"DW_TAG_structure_type": "struct", "DW_TAG_class_type": "class"}
_RECORDS["DW_TAG_union_type"] = "union"
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_ALIASES = tuple(
    f"DW_TAG_{tag}"
    for tag in ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
)
_ENCODINGS: dict[int, Kind] = {
    2: "bool",
    4: "float",
    5: "signed",
    6: "signed",
    7: "unsigned",
    8: "unsigned",
    16: "unsigned",
}


@functools.lru_cache(maxsize=1024)
def shape_of(elf: Elf, symbol: Symbol) -> Shape | None:
    """None where the debug data does not describe it."""
    with elf.parsing():
        units = units_of(elf)
        # A compiler that merges variables places each at an offset from the first.
        for unit in itertools.chain(units.placing(symbol.address), units.naming(symbol.name)):
            for die in descendants(unit.get_top_DIE(), _SCOPES):
                if die.tag != "DW_TAG_variable" or (name_of(die) or "?") not in symbol.name:
                    continue
                addresses, is_plain = _location(unit, die)
                if symbol.address in addresses and (typed := owner(die, "DW_AT_type")):
                    shape = _Reader(elf).target(typed)
                    if not is_plain or shape.size > symbol.size > 0:
                        summary = f"The compiler has split or recoded {name_of(die)}."
                        hint = "Its memory does not hold its value: make it volatile."
                        raise HilError("symbol_not_found", summary, [hint])
                    return shape
    return None


def _location(unit: Unit, die: Die) -> tuple[list[int], bool]:
    """The addresses that a variable's value comes from, and whether it simply lies at one."""
    if not isinstance(expression := value(die, "DW_AT_location"), list):
        return [], False
    addresses: list[int] = []
    steps = _parser(unit.structs).parse_expr(expression)
    is_plain = True
    for step in steps:
        if step.op_name == "DW_OP_addr":
            addresses.append(step.args[0])
        elif step.op_name == "DW_OP_addrx":
            addresses.append(unit.dwarfinfo.get_addr(unit, step.args[0]))
        elif step.op_name == "DW_OP_plus_uconst" and addresses:
            addresses[-1] += step.args[0]
        else:
            is_plain = False
    # A pointer that is known to hold this address is not what lies there.
    is_pointer = [step.op_name for step in steps[1:]] == ["DW_OP_stack_value"]
    return [] if is_pointer else addresses, is_plain


_parser = functools.cache(DWARFExprParser)


@attrs.frozen
class _Reader:
    elf: Elf

    def target(self, die: Die) -> Shape:
        if "DW_AT_type" not in die.attributes:
            return Shape("bytes", "void", 0)
        return self._shape(die.get_DIE_from_attribute("DW_AT_type"))

    def _shape(self, die: Die) -> Shape:
        if "DW_AT_signature" in die.attributes:
            die = die.get_DIE_from_attribute("DW_AT_signature")
        name, size = name_of(die), value(die, "DW_AT_byte_size") or 0
        if die.tag in _ALIASES:
            inner = self.target(die)
            return attrs.evolve(inner, name=name or inner.name)
        if die.tag == "DW_TAG_base_type":
            kind = _ENCODINGS.get(value(die, "DW_AT_encoding"), "bytes")
            kind = "bytes" if kind == "float" and size not in (4, 8) else kind
            return Shape(kind, name or "?", size, is_char=name == "char")
        if die.tag in _POINTERS:
            target = self.target(die)
            return Shape("pointer", f"{target.name} *", size or self.elf.pointer_size, target)
        if die.tag == "DW_TAG_array_type":
            return self._array(die)
        if die.tag == "DW_TAG_enumeration_type":
            return self._enumeration(die, f"enum {name or ''}".strip(), size)
        if die.tag in _RECORDS:
            # Members are read on demand: they can lead to every type of the program, and back.
            members = functools.cache(lambda: self._members(die))
            return Shape("record", f"{_RECORDS[die.tag]} {name or ''}".strip(), size, None, members)
        return Shape("bytes", name or ("function" if "subroutine" in die.tag else "?"), size)

    def _array(self, die: Die) -> Shape:
        shape = self.target(die)
        counts = [_count(each) for each in children_of(die) if each.tag == "DW_TAG_subrange_type"]
        for count in reversed(counts):
            base, bracket, rest = shape.name.partition("[")
            name = f"{base}[{count or ''}]{bracket}{rest}"
            shape = Shape("array", name, shape.size * count, shape)
        return shape

    def _enumeration(self, die: Die, name: str, size: int) -> Shape:
        names: dict[str, int] = {}
        for each in children_of(die):
            if each.tag == "DW_TAG_enumerator":
                names[name_of(each) or "?"] = value(each, "DW_AT_const_value")
        base = self.target(die)
        signed = base.kind == "signed" or min(names.values(), default=0) < 0
        return Shape("signed" if signed else "unsigned", name, size or base.size, names=names)

    def _members(self, die: Die) -> dict[str, Member]:
        with self.elf.parsing():
            members: dict[str, Member] = {}
            for name, member in self._each_member(die):
                members.setdefault(name, member)
            return members

    def _each_member(self, record: Die) -> Iterator[tuple[str, Member]]:
        # Its own members come first, as they hide those of a base class.
        for die in sorted(children_of(record), key=lambda die: die.tag == "DW_TAG_inheritance"):
            if die.tag not in ("DW_TAG_member", "DW_TAG_inheritance"):
                continue
            if "DW_AT_declaration" in die.attributes or (offset := _offset(die)) is None:
                continue
            shape = self.target(die)
            if name := name_of(die):
                yield name, self._placed(die, offset, shape)
            elif shape.kind == "record":
                for name, inner in shape.members().items():
                    yield name, attrs.evolve(inner, offset=offset + inner.offset)

    def _placed(self, die: Die, offset: int, shape: Shape) -> Member:
        if not (width := value(die, "DW_AT_bit_size")):
            return Member(offset, shape)
        little = self.elf.byte_order == "little"
        if (first := value(die, "DW_AT_data_bit_offset")) is None:
            # Before DWARF 4 it is counted from the top bit of a whole storage unit.
            unit_bits = 8 * (value(die, "DW_AT_byte_size") or shape.size)
            top = _signed(die.attributes["DW_AT_bit_offset"].value)
            first = 8 * offset + (unit_bits - top - width if little else top)
        size = math.ceil((first % 8 + width) / 8)
        shift = first % 8 if little else 8 * size - first % 8 - width
        return Member(first // 8, attrs.evolve(shape, size=size, bits=Bits(shift, width)))


def _signed(number: int) -> int:
    return number - (1 << 64) if number >> 63 > 0 else number


def _offset(member: Die) -> int | None:
    """None for a virtual base class, whose place only the running program knows."""
    place = value(member, "DW_AT_data_member_location") or 0
    if isinstance(place, int):
        return place
    steps = _parser(member.cu.structs).parse_expr(place)
    return steps[0].args[0] if [s.op_name for s in steps] == ["DW_OP_plus_uconst"] else None


def _count(subrange: Die) -> int:
    """0 for an array that does not say."""
    for attribute, extra in (("DW_AT_count", 0), ("DW_AT_upper_bound", 1)):
        found = subrange.attributes.get(attribute)
        if found and isinstance(found.value, int) and "ref" not in found.form:
            count = found.value + extra
            return 0 if count in (1 << 32, 1 << 64) else max(0, count)
    return 0
