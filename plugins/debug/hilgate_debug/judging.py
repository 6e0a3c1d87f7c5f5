"""Whether a value is as expected, and what typed text means for a variable of some type."""

from __future__ import annotations

import math
from typing import NamedTuple

from hilgate_debug.arguments import Expected
from hilgate_debug.names import hint_for
from hilgate_debug.shapes import ByteOrder, Shape, integer, number, text
from hilgate_sdk import HilError, Invalid, Misuse, structure
from hilgate_sdk.arguments import wrong_argument
from hilgate_sdk.comparators import NumberComparator


class Verdict(NamedTuple):
    passed: bool
    value: int | float | str  # what was compared
    expected: str


def as_number(shape: Shape, typed: str | float, field: str) -> int | float:
    if not isinstance(typed, str):
        return int(typed) if isinstance(typed, bool) else typed
    if typed in shape.names:
        return shape.names[typed]
    if typed.lower() in ("true", "false"):
        return int(typed.lower() == "true")
    try:
        return structure(typed, int | float)  # type: ignore[arg-type]
    except Invalid as error:
        fault = error.problems[0].message
        if shape.names:
            fault = f"{shape.name} has no value {typed}; {hint_for(typed, shape.names)}"
        raise wrong_argument(field, fault) from None


def judge(expected: Expected, shape: Shape, data: bytes, order: ByteOrder) -> Verdict:
    as_integer = expected.signed is not None or expected.mask is not None
    if shape.is_text and expected.equals is not None and not as_integer:
        return Verdict(text(data) == str(expected.equals), text(data), repr(str(expected.equals)))
    if not shape.is_number and not (as_integer and shape.size in (1, 2, 4, 8)):
        summary = f"It is {shape.name or 'untyped'}, of {shape.size} bytes, and not one number."
        raise HilError("symbol_width_not_numeric", summary, ["Name one member or element of it."])
    equals = None if expected.equals is None else as_number(shape, expected.equals, "equals")
    try:
        comparator = NumberComparator(equals=equals, range=expected.range, mask=expected.mask)
    except Invalid as error:
        raise Misuse("invalid_argument", str(error), ["Correct the comparator."]) from None
    # 0xFFFFFFFF is a usual way to write the bits of a signed -1.
    as_integer |= shape.kind == "signed" and (equals or 0) >= 1 << shape.width - 1
    value = (
        integer(shape, data, order, bool(expected.signed))
        if as_integer
        else number(shape, data, order)
    )
    wanted = expected.equals if expected.equals in shape.names else comparator
    return Verdict(
        comparator.passes(value), value if math.isfinite(value) else str(value), str(wanted)
    )
