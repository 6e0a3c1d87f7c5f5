"""A step's captured values and limits, and numbers as a reader wants them."""

from __future__ import annotations

import contextlib

import attrs

from hilgate_sdk import Invalid, structure
from hilgate_sdk.comparators import Range
from hilgate_sdk.run_report import MAX_VALUE, StepReport


@attrs.frozen
class Measured:
    count: int
    min: float
    max: float
    mean: float
    limits: Range | None

    def __str__(self) -> str:
        if self.min == self.max:
            return number(self.min)
        return f"{number(self.min)} to {number(self.max)}"


def measured(step: StepReport) -> Measured | None:
    spans = step.values
    if (count := sum(span.count for span in spans)) < 1:
        return None
    mean = sum(span.mean * (span.count / count) for span in spans)
    lowest, highest = min(span.min for span in spans), max(span.max for span in spans)
    return Measured(count, lowest, highest, mean, _limits(step.arguments))


def _limits(arguments: object) -> Range | None:
    """The first range among a step's keys, whatever its action calls it."""
    if not isinstance(arguments, dict):
        return None
    with contextlib.suppress(Invalid):
        limits = structure(arguments, Range)
        return limits if max(-limits.min, limits.max) < MAX_VALUE else None
    return next(filter(None, map(_limits, arguments.values())), None)


def number(value: float) -> str:
    """Exact, so that a value just past a limit never reads as the limit."""
    return repr(value).removesuffix(".0")


def duration(milliseconds: float) -> str:
    if milliseconds >= 120_000:
        return f"{milliseconds / 60_000:.1f} min"
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:.2f} s"
    return f"{milliseconds:.0f} ms" if milliseconds >= 100 else f"{milliseconds:.1f} ms"
