"""The claims that plans and checks make about numbers, patterns and times."""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING

import attrs

from hilgate_sdk import HilError, Invalid, Unmet, field

if TYPE_CHECKING:
    import regex

MAX_PATTERN_LENGTH = 4096
MAX_PATTERN_ITEMS = 20_000
PATTERN_TIMEOUT_S = 1.0
TIMING_HINT = "The firmware's timing is off, or the bound leaves no room for the adapter's delay."


@attrs.frozen(kw_only=True)
class Range:
    min: int | float = field("The lowest value that passes.")
    max: int | float = field("The highest value that passes.")

    def __attrs_post_init__(self) -> None:
        if self.min > self.max:
            raise Invalid(f"is above max ({self.max}), so nothing can pass", "min")

    def __contains__(self, value: float) -> bool:
        return self.min <= value <= self.max

    def distance(self, value: float) -> float:
        return max(self.min - value, value - self.max, 0)

    def __str__(self) -> str:
        return f"{self.min} to {self.max}"


@attrs.frozen(kw_only=True)
class NumberComparator:
    equals: int | float | None = field("The value that passes.", None)
    range: Range | None = field("The values that pass, ends included.", None)
    mask: int | None = field("The bits that equals compares.", None, minimum=1)

    def __attrs_post_init__(self) -> None:
        if (self.equals is None) == (self.range is None):
            raise Invalid("needs either equals or range")
        if self.mask is not None:
            if not isinstance(self.equals, int):
                raise Invalid("goes with an integer in equals", "mask")
            if self.equals & ~self.mask:
                raise Invalid("has bits outside mask, so nothing can pass", "equals")

    def passes(self, value: float) -> bool:
        if self.range is not None:
            return value in self.range
        if self.mask is not None:
            return isinstance(value, int) and value & self.mask == self.equals
        return value == self.equals

    def __str__(self) -> str:
        if self.mask is not None:
            return f"{self.equals:#x} under mask {self.mask:#x}"
        return str(self.range or self.equals)


def _unrolled_length(pattern: str) -> int:
    """Compiling writes out each counted repeat, so a short pattern can fill the memory."""
    totals, last = [0], 0
    for token in re.finditer(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(\d+)(?:,\d*)?\}|\S", pattern):
        if token[0] == "(":
            totals.append(0)
        elif token[1]:
            totals[-1] += last * max(0, int(token[1]) - 1)
            last *= max(1, int(token[1]))
        else:
            last = totals.pop() if token[0] == ")" and len(totals) > 1 else 1
            totals[-1] += last
    return sum(totals)


@functools.lru_cache(maxsize=256)
def compile_pattern(pattern: str, *path: str | int) -> regex.Pattern[str]:
    """Raises `Invalid` for the field at `path`. Search with `timeout=PATTERN_TIMEOUT_S`."""
    import regex

    if len(pattern) > MAX_PATTERN_LENGTH:
        raise Invalid(f"is longer than {MAX_PATTERN_LENGTH} characters", *path)
    if "\b" in pattern:
        problem = r"has a backspace, which is what \b means in double quotes: use single quotes"
        raise Invalid(rf"{problem}, a raw string in Python, or \\b in JSON", *path)
    if _unrolled_length(pattern) > MAX_PATTERN_ITEMS:
        raise Invalid(f"repeats to more than {MAX_PATTERN_ITEMS} characters", *path)
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        raise Invalid(f"is no regular expression: {error}", *path) from None


def pattern_too_slow(pattern: str) -> HilError:
    """What a search's TimeoutError becomes."""
    summary = f"The pattern {pattern!r} ran for more than {PATTERN_TIMEOUT_S:g} s."
    return HilError("pattern_timeout", summary, ["It backtracks: avoid nested repeats."])


@attrs.frozen(kw_only=True)
class Timed:
    """Arguments that bound when an answer comes, from the last reset, write or send."""

    within_ms: float | None = field("The latest that the answer may come.", None, minimum=0.001)
    not_before_ms: float | None = field("The earliest that it may come.", None, minimum=0)

    def __attrs_post_init__(self) -> None:
        if self.within_ms is not None and (self.not_before_ms or 0) > self.within_ms:
            raise Invalid("is above within_ms, so nothing can pass", "not_before_ms")

    def require_room(self, wait_s: float) -> None:
        """For a step whose wait starts at its own stimulus."""
        if (self.not_before_ms or 0) >= wait_s * 1000:
            raise Invalid(f"is past the wait of {wait_s:g} s, so nothing can pass", "not_before_ms")

    @property
    def timed(self) -> bool:
        """If so, what came before the stimulus is no answer to it."""
        return self.within_ms is not None or self.not_before_ms is not None

    def judge_time(self, arrived: float, stimulus: float | None) -> float | None:
        """The answer's delay in ms, if there was a stimulus. Raises if it is out of bounds."""
        if stimulus is None:
            if not self.timed:
                return None
            summary = "within_ms and not_before_ms have no reset, write or send to count from."
            raise HilError("no_stimulus", summary, ["Put such a step before this one."])
        delay = round((arrived - stimulus) * 1000, 3)
        if self.within_ms is not None and delay < 0:
            summary = f"The match came {-delay:g} ms before the reset, write or send."
        elif self.within_ms is not None and delay > self.within_ms:
            summary = f"The match came after {delay:g} ms, not within {self.within_ms:g} ms."
        elif self.not_before_ms is not None and delay < self.not_before_ms:
            summary = f"The match came after {delay:g} ms, before {self.not_before_ms:g} ms."
        else:
            return delay
        raise Unmet("timing_unmet", summary, [TIMING_HINT], delay_ms=delay)
