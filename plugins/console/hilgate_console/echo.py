"""Telling the echo of what was sent from an answer to it. Offsets are those of a transcript."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

import attrs

BLANK = " \t\r\n"
MAX_LINES = 1024
REMEMBER_S = 1.0  # how long a send that was never echoed outlasts the next one
_LINE = re.compile(r"[^\r\n]+")
_GAP = re.compile(r"\W")
_LINE_END = re.compile(r"[ \t]{0,64}[\r\n]")


@attrs.define
class Sent:
    """One line that was sent, or the start of one."""

    raw: str  # as it was written
    line: str  # as the transcript would show it
    ended: bool
    time: float
    since: int  # its echo cannot start before this
    joined: bool = False  # put together from several writes
    searched: int = 0
    span: range | None = None  # its echo, once that has come in one piece


class Echo:
    def __init__(self, prompt: str | None, view: Callable[[str], str]) -> None:
        self.sent: list[Sent] = []
        self._prompt, self._view = (prompt or "").strip(BLANK), view

    def remember(self, raw: str, ended: bool, time: float, at: int, joined: bool = False) -> None:
        if line := self._view(raw).strip(BLANK):
            self.sent.append(Sent(raw, line, ended, time, at, joined))

    def expect(self, written: str, time: float, at: int) -> None:
        self.sent = [s for s in self.sent if s.span or time - s.time < REMEMBER_S]
        last = self.sent[-1] if self.sent else None
        lines = re.split(r"[\r\n]", written)
        for number, raw in enumerate(lines, 1):
            ended = number < len(lines)
            self.remember(raw, ended, time, at)
            if number == 1 and last and not last.ended and len(last.raw) < 4096:
                self.remember(last.raw + raw, ended, time, last.since, joined=True)
        del self.sent[:-MAX_LINES]

    def look(self, text: str, base: int) -> None:
        """Find the echoes that are now complete in `text`, which starts at offset `base`."""
        taken = {each.span.stop for each in self.sent if each.span and not each.joined}
        for each in (each for each in self.sent if not each.span):
            line, at = each.line, max(each.since, each.searched, base) - base - 1
            while (at := text.find(line, at + 1)) >= 0:
                end = at + len(line)
                free = each.joined or base + end not in taken
                if free and (not each.ended or _LINE_END.match(text, end)):
                    each.span = range(base + at, base + end)
                    taken.update(() if each.joined else [base + end])
                    break
            each.searched = base + len(text) - len(line) - 64
        self.sent = [each for each in self.sent if not each.span or each.span.stop > base]

    def may_be(self, text: str, base: int, start: int, end: int) -> bool:
        """Whether all of `text[start:end]` may be echo, going only by the text up to `end`."""
        pieces = list(self._pieces(text, start, end)) if self.sent else []
        return bool(pieces) and all(
            any(self._continues(each, text, base, at, piece) for each in self.sent)
            for at, piece in pieces
        )

    def surely_is(self, text: str, base: int, start: int, end: int) -> bool:
        """Whether it lies in a whole echo that no other words lead up to."""

        def holds(each: Sent, at: int, piece: str) -> bool:
            if (
                not each.span
                or base + at not in each.span
                or base + at + len(piece) > each.span.stop
            ):
                return False
            lead = text[max(0, each.since - base) : max(0, each.span.start - base)]
            return not re.search(r"\w", self._unprompted(re.split(r"[\r\n]", lead)[-1]))

        return all(
            any(holds(each, at, piece) for each in self.sent)
            for at, piece in self._pieces(text, start, end)
        )

    def starts_within(self, text: str, base: int, start: int, end: int) -> Iterator[int]:
        """Where, after `start`, an echo may begin that goes on to `end`."""
        found = text[start:end].rstrip(BLANK)
        for each in self.sent:
            for gap in _GAP.finditer(found, max(0, len(found) - len(each.line) - 1)):
                at = gap.end()
                if each.line.startswith(found[at:]) and self.may_be(text, base, start + at, end):
                    yield start + at

    def _pieces(self, text: str, start: int, end: int) -> Iterator[tuple[int, str]]:
        for line in _LINE.finditer(text, start, end):
            rest = self._unprompted(line[0]).lstrip(BLANK)
            if piece := rest.rstrip(BLANK):
                yield line.end() - len(rest), piece

    def _unprompted(self, line: str) -> str:
        while self._prompt and line.startswith(self._prompt):
            line = line.removeprefix(self._prompt).lstrip(BLANK)
        return line

    def _continues(self, sent: Sent, text: str, base: int, at: int, piece: str) -> bool:
        line, index = sent.line, -1
        if base + at < sent.since or (sent.span and base + at >= sent.span.stop):
            return False
        while (index := line.find(piece, index + 1)) >= 0:
            before = text[max(0, sent.since - base, at - len(line) - 4096) : at]
            if before.endswith(line[:index]) or self._interrupted(line, index, before):
                return True
        return False

    def _interrupted(self, line: str, index: int, before: str) -> bool:
        """Whether `before` holds `line[:index]`, broken up by whole lines of other output."""
        *earlier, head = re.split(r"[\r\n]+", before)
        heads = {head, self._unprompted(head)}
        missing = {index - len(each) for each in heads if line.endswith(each, 0, index)}
        for other in reversed(earlier):
            for count in tuple(missing):
                if line[:count] in other and line not in other:
                    return True
                # A part that ran on to the end of the line would have finished the echo.
                missing.update(
                    cut
                    for cut in range(max(1, count - len(other)), count)
                    if other.startswith(line[cut:count]) and not other.startswith(line[cut:])
                )
        return 0 in missing
