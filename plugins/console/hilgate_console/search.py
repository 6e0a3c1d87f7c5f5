"""Looking for one comparator in a transcript that grows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import regex

from hilgate_console.comparator import Comparator
from hilgate_console.patterns import UNKNOWN
from hilgate_console.transcript import UNHEARD, Transcript
from hilgate_sdk import HilError
from hilgate_sdk.comparators import PATTERN_TIMEOUT_S, pattern_too_slow

MAX_MATCH = 1 << 18
_LINE_END = re.compile(r"[\r\n]")
_NUMBER_GOES_ON = re.compile(r"[-+.eExXbB]{0,2}")


class Match(NamedTuple):
    start: int
    end: int
    text: str
    value: int | float | None
    incomplete: bool  # the text ends in its number


class Search:
    """With `forbidden`, doubt counts as a match. Otherwise it counts as none."""

    def __init__(
        self,
        comparator: Comparator,
        transcript: Transcript,
        *,
        forbidden: bool = False,
        allow_echo: bool = False,
    ) -> None:
        self.comparator, self.transcript = comparator, transcript
        self.offset = transcript.origin  # all before it is decided
        self.echoed: Match | None = None
        self.nearest: Match | None = None  # of those whose value is out of range
        self._pattern = comparator.prepared(transcript.dialect.prompt)
        self._forbidden, self._allow_echo = forbidden, allow_echo

    def next(self, ended: bool = False) -> Match | None:
        """The next match that no further text can change or, if `ended`, that is there at all."""
        transcript = self.transcript
        try:
            for found in self._found(ended):
                if not ended and self._number_may_go_on(found):
                    break
                match, resume = self._describe(found, ended), self.offset
                echo = self._is_echo(found, ended)
                if echo is None:
                    break
                self.offset = max(match.end, match.start + 1, resume)
                if echo:
                    self.echoed = match
                elif match.incomplete or self._in_range(match):
                    return match
        except TimeoutError:
            raise pattern_too_slow(self._pattern.source) from None
        if transcript.end - self.offset > MAX_MATCH:
            summary = f"A match of {self.comparator} is still open after {MAX_MATCH} characters."
            hint = "The pattern has no bound, or a line never ends: make the pattern tighter."
            raise HilError("match_too_long", summary, [hint])
        return None

    def _found(self, ended: bool) -> Iterator[regex.Match[str]]:
        pattern, text, base = self._pattern, self.transcript.text, self.transcript.base
        exact = pattern.ended if ended else pattern.open
        if self.offset - base > len(text):
            return
        doubtful = pattern.undecided_from(text, self.offset - base)
        probed = text + UNKNOWN
        # A forbidden text need not be complete: a board that has crashed never ends its line.
        eager = self._forbidden and pattern.lasts and not self.comparator.range
        while (at := self.offset - base) <= len(text):
            found = exact.search(text, at, timeout=PATTERN_TIMEOUT_S)
            if not ended and not (found and (eager or found.start() < doubtful)):
                probe = pattern.probe.search(probed, max(at, doubtful), timeout=PATTERN_TIMEOUT_S)
                if probe and probe.end() > len(text):
                    self.offset = base + probe.start()
                    return
            if found is None:
                return
            yield found

    def _is_decimal(self, found: regex.Match[str]) -> bool:
        comparator = self.comparator
        return bool(comparator.range and found[1] and not (comparator.hex or comparator.base))

    def _number_may_go_on(self, found: regex.Match[str]) -> bool:
        return self._is_decimal(found) and self._pattern.group.undecided(
            found.string, found.start(1)
        )

    def _describe(self, found: regex.Match[str], ended: bool) -> Match:
        text, base, comparator = found.string, self.transcript.base, self.comparator
        value, incomplete = None, False
        if comparator.range and found[1]:
            start, end = found.span(1)
            # The rest of a number whose start an earlier step took, or nobody heard, is no value.
            seam = text[start - 1 : start + 1].replace(UNHEARD, "0")
            cut = base + start == self.transcript.origin and seam.isdigit()
            if self._is_decimal(found):
                start, end = self._pattern.group.widened(text, start, end)
                cut |= base + start < self.transcript.origin
            value = None if cut and not comparator.hex else comparator.number(text[start:end])
            incomplete = ended and bool(_NUMBER_GOES_ON.fullmatch(text, end))
        return Match(base + found.start(), base + found.end(), found[0], value, incomplete)

    def _in_range(self, match: Match) -> bool:
        bounds = self.comparator.range
        if bounds is None or (match.value is not None and match.value in bounds):
            return True

        def distance(miss: Match) -> float:
            value = miss.value
            return float("inf") if value is None else bounds.distance(value)

        if self.nearest is None or distance(match) < distance(self.nearest):
            self.nearest = match
        return False

    def _is_echo(self, found: regex.Match[str], ended: bool) -> bool | None:
        """None while the rest of its line has yet to tell."""
        echo, text, base = self.transcript.echo, found.string, self.transcript.base
        start, end = found.span()
        if self._allow_echo or not echo.sent:
            return False
        if self.comparator.equals and any(s.line == found[0].strip() for s in echo.sent):
            return False
        if not echo.may_be(text, base, start, end):
            # A loose pattern may have taken in an unknown prompt along with the echo.
            return not self._forbidden and any(
                self._pattern.ended.search(text, at, end, timeout=PATTERN_TIMEOUT_S)
                for at in echo.starts_within(text, base, start, end)
            )
        if not self._forbidden or echo.surely_is(text, base, start, end):
            return True
        return False if ended or _LINE_END.search(text, max(start, end - 1)) else None

    def needs_line_end(self, match: Match) -> bool:
        """Whether it matches only because the text stops where it does."""
        text, start = self.transcript.text, match.start - self.transcript.base
        return not self._pattern.open.match(text, start, timeout=PATTERN_TIMEOUT_S)
