"""The whole of a printed number, where a loose pattern's group has taken only part of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

_REACH = 64

# These are about the pattern: what may take part of a number, and what may be left out beside it.
_WILD = r"(?:\[\^(?:\\.|[^\]\\])+\][*+?]\??|\\[SWwD](?:[*+?]\??)?)"
_OPTIONAL = r"(?:\\b|(?:\\[s ]|[^-+.\d\\\]()|*?])[*?]|\(\?:(?:[^\W\d]|\\ |[=:])*\)\?)"
_LOOSE_BEFORE = re.compile(rf"(?:^|(?<!\\){_WILD}){_OPTIONAL}*\Z")
_LOOSE_AFTER = re.compile(rf"{_OPTIONAL}*(?:\Z|{_WILD})")

# A hyphen after a word is no sign, and a number with several dots is a version or an address.
_START = re.compile(
    r"""(?:(?<!\w)-)?
    (?: \b0[xXb][\da-fA-F]*
      | (?: (?<![\d.])\d+\. | (?<![\w.])\. )? \d* (?:(?<=\d)[eE][-+]?\d*)? ) \Z""",
    re.VERBOSE,
)
_WHOLE = re.compile(
    r"""[-+]?
    (?: 0[xX][\da-fA-F]+ | 0b[01]+ | (?<=\.)\d+
      | (?=\.?\d) \d* (?:\.\d+(?!\.?\d))? (?:[eE][-+]?\d+)? )""",
    re.VERBOSE,
)
_UNDECIDED = re.compile(r"[-+]?(?:0[xXb][\da-fA-F]*|\d*(?:\.(?:\d+\.?)?)?(?:[eE][-+]?\d*)?)\Z")
_DIGITS = re.compile(r"[-+]?\.?\d")


class Group(NamedTuple):
    """On which sides the pattern leaves open what stands next to its one group."""

    loose_before: bool
    loose_after: bool

    @classmethod
    def among(cls, tokens: Sequence[tuple[str, str]]) -> Group:
        texts, depth = [text for _, text in tokens], 0
        first = next(n for n, text in enumerate(texts) if re.fullmatch(r"\(|\(\?P?<\w+>", text))
        for last in range(first, len(tokens)):
            depth += tokens[last][0] in ("group", "ahead", "behind")
            if not (depth := depth - (tokens[last][0] == "close")):
                break
        return cls(
            bool(_LOOSE_BEFORE.search("".join(texts[:first]))),
            bool(_LOOSE_AFTER.match("".join(texts[last + 1 :]))),
        )

    def widened(self, text: str, start: int, end: int) -> tuple[int, int]:
        """`25` may be part of `-25`, `125`, `99.25`, `25.9`, `25e-3` or `0x25`."""
        start = self._start(text, start)
        if self.loose_after and (whole := _WHOLE.match(text, start)):
            end = max(end, whole.end())
        return start, end

    def undecided(self, text: str, start: int) -> bool:
        return self.loose_after and bool(_UNDECIDED.match(text, self._start(text, start)))

    def _start(self, text: str, start: int) -> int:
        if self.loose_before and _DIGITS.match(text, start):
            first_digit = start + (text[start] in "-+")
            if before := _START.search(text, max(0, start - _REACH), first_digit):
                return min(start, before.start())
        return start
