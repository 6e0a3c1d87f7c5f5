"""The layout of a variable or a peripheral register, and what its bytes mean."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import attrs

Kind = Literal["signed", "unsigned", "float", "bool", "pointer", "array", "record", "bytes"]
ByteOrder = Literal["little", "big"]
MAX_SHOWN = 256
MORE = "..."


class Bits(NamedTuple):
    shift: int
    width: int


@attrs.frozen(eq=False)
class Shape:
    kind: Kind
    name: str
    size: int
    element: Shape | None = None  # of an array, or what a pointer points to
    members: Callable[[], Mapping[str, Member]] = dict
    names: Mapping[str, int] = attrs.Factory(dict)  # of an enum's values
    bits: Bits | None = None
    is_char: bool = False

    @property
    def width(self) -> int:
        return self.bits.width if self.bits else 8 * self.size

    @property
    def is_number(self) -> bool:
        return self.kind not in ("array", "record", "bytes")

    @property
    def is_text(self) -> bool:
        return self.kind == "array" and self.element is not None and self.element.is_char


@attrs.frozen
class Member:
    offset: int
    shape: Shape


def untyped(size: int) -> Shape:
    return Shape("unsigned" if size in (1, 2, 4, 8) else "bytes", "", size)


def integer(shape: Shape, data: bytes, order: ByteOrder, signed: bool = False) -> int:
    number = int.from_bytes(data, order)
    if shape.bits:
        number = number >> shape.bits.shift & (1 << shape.bits.width) - 1
    return number - (1 << shape.width) if signed and number >> shape.width - 1 else number


def number(shape: Shape, data: bytes, order: ByteOrder) -> int | float:
    if shape.kind != "float":
        return integer(shape, data, order, shape.kind == "signed")
    layout = ("<" if order == "little" else ">") + ("f" if shape.size == 4 else "d")
    exact: float = struct.unpack(layout, data)[0]
    if shape.size == 4 and abs(exact) < 3.4e38:
        # The shortest decimal that is this float: 21.7, as in the source, not 21.700000762939453.
        short = (float(f"{exact:.{digits}g}") for digits in range(1, 10))
        return next(each for each in short if struct.pack(layout, each) == data)
    return exact


def text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="backslashreplace")


class Display:
    """Bytes as JSON values. Past `MAX_SHOWN` of them, the rest is `MORE`."""

    def __init__(self, order: ByteOrder) -> None:
        self._order, self._left = order, MAX_SHOWN
        self.truncated = False

    def show(self, shape: Shape, data: bytes) -> Any:
        self._left -= 1
        if shape.is_text:
            return text(data)
        if shape.kind == "array" and (element := shape.element) and element.size:
            items = []
            for offset in range(0, shape.size, element.size):
                items.append(self._part(Member(offset, element), data))
                if items[-1] is MORE:
                    break
            return items
        if shape.kind == "record":
            return {name: self._part(member, data) for name, member in shape.members().items()}
        if not shape.is_number:
            return data.hex()
        value = number(shape, data, self._order)
        if shape.kind == "pointer":
            return f"{value:#010x}"
        if shape.kind == "bool" and value in (0, 1):
            return bool(value)
        if not math.isfinite(value):
            return str(value)
        return next((name for name, named in shape.names.items() if named == value), value)

    def _part(self, member: Member, data: bytes) -> Any:
        part = data[member.offset : member.offset + member.shape.size]
        cut = len(part) < member.shape.size and (member.shape.is_number or not part)
        if self._left <= 0 or cut:
            self.truncated = True
            return MORE
        return self.show(member.shape, part)
