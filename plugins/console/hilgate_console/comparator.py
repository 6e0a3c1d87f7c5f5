"""What a step claims about a port's output."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Literal

import attrs

from hilgate_sdk import Invalid, field
from hilgate_sdk.comparators import Range

if TYPE_CHECKING:
    from hilgate_console.patterns import Pattern

MAX_TEXT = 900  # so that the pattern made of it is within the limit for patterns
_COLOUR_CODE = re.compile(r"(?:\x1b|\\x1b|\\033|\\u001b)\\\[", re.IGNORECASE)
_HEX_ITEM = re.compile(r"(?:0x)?([0-9a-f]{2})|(\?\?)|([()])|[\s,:]+|(.)", re.IGNORECASE)


@attrs.frozen(kw_only=True)
class Comparator:
    equals: str | None = field("A whole line.", None, maximum=MAX_TEXT)
    text: str | None = field("Text anywhere.", None, maximum=MAX_TEXT)
    pattern: str | None = field("A regular expression.", None)
    hex: str | None = field("Bytes; ?? is any, and ( ) marks the value.", None, maximum=MAX_TEXT)
    range: Range | None = field("For the number in the one group.", None)
    base: int | None = field("That number's base, if it has no 0x.", None, minimum=2, maximum=16)
    byte_order: Literal["little", "big"] | None = field("Of the value in hex.", None)
    signed: bool = field("The value in hex is two's complement.", False)

    def __attrs_post_init__(self) -> None:
        given = [k for k in ("equals", "text", "pattern", "hex") if getattr(self, k) is not None]
        if len(given) != 1:
            raise Invalid("needs exactly one of equals, text, pattern and hex")
        if self.range and self.key not in ("pattern", "hex"):
            raise Invalid("goes with pattern or hex", "range")
        if self.base and not (self.range and self.pattern):
            raise Invalid("goes with pattern and range", "base")
        if (self.byte_order or self.signed) and not (self.range and self.hex):
            raise Invalid("goes with hex and range", "signed" if self.signed else "byte_order")
        try:
            self._check(self.prepared(None))
        except Invalid as error:
            raise Invalid(error.problems[0].message, self.key) from None
        if self.range and self.hex and not self.byte_order and self._value_bytes() > 1:
            raise Invalid("is required for a value of several bytes", "byte_order")

    def _check(self, pattern: Pattern) -> None:
        if self.range and pattern.open.groups != 1:
            raise Invalid(f"needs exactly one group beside range, not {pattern.open.groups}")
        if self.equals is not None and not self.equals.strip():
            raise Invalid("is empty; for an empty line, use the pattern ^$")
        if not self.range and pattern.matches_empty_text():
            raise Invalid("matches empty text, so its verdict would not depend on the board")
        if self.range and self.hex:
            count = 1 << 8 * self._value_bytes()
            lowest = -count // 2 if self.signed else 0
            if lowest in self.range and lowest + count - 1 in self.range:
                raise Invalid("has no value outside range, so the range cannot fail")

    def require_visible(self, *path: str | int) -> None:
        """For one that must not come, and so would pass unnoticed."""
        if _COLOUR_CODE.search(self.pattern or ""):
            problem = "looks for a colour code, which only hex sees: match the text beside it"
            raise Invalid(problem, *path)

    def _value_bytes(self) -> int:
        return _hex_pattern(self.hex or "").partition("(")[2].partition(")")[0].count("[")

    @property
    def key(self) -> str:
        return next(k for k in ("equals", "text", "pattern", "hex") if getattr(self, k) is not None)

    def prepared(self, prompt: str | None) -> Pattern:
        from hilgate_console import patterns
        from hilgate_console.transcript import ESCAPE

        if self.pattern is not None:
            return patterns.prepared(self.pattern, prompt)
        if self.hex is not None:
            return patterns.prepared(_hex_pattern(self.hex))
        if self.equals is not None:
            line = ESCAPE.sub("", self.equals).strip()
            return patterns.prepared(patterns.whole_line(line, prompt))
        return patterns.prepared(patterns.literal(ESCAPE.sub("", self.text or "")))

    def number(self, captured: str) -> int | float | None:
        """The value of what the group took, if that is a number."""
        if self.hex is not None:
            data = captured.encode("latin-1")
            return int.from_bytes(data, self.byte_order or "big", signed=self.signed)
        prefixed = re.match(r"\s*[-+]?0[xb]", captured, re.IGNORECASE)
        try:
            value = int(captured, self.base or (0 if prefixed else 10))
            return value if value.bit_length() < 1024 else None
        except ValueError:
            pass
        try:
            return real if not self.base and math.isfinite(real := float(captured)) else None
        except ValueError:
            return None

    def __str__(self) -> str:
        name = {"equals": "the line", "text": "the text", "hex": "the bytes"}.get(self.key)
        claim = f"{name} {getattr(self, self.key)!r}" if name else f"the pattern /{self.pattern}/"
        return f"{claim} with a value of {self.range}" if self.range else claim


def _hex_pattern(written: str) -> str:
    source = ""
    for byte, anything, bracket, stray in _HEX_ITEM.findall(written):
        if stray:
            raise Invalid(f"must be pairs of hex digits or ??, and has a stray {stray!r}")
        source += rf"[\x{byte}]" if byte else r"[\s\S]" if anything else bracket
    return source
