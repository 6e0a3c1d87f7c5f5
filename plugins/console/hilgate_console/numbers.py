"""The whole of a printed number, where a loose pattern's group has taken only part of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

_REACH = 64
_WILD = r"(?:\.|\\[SWwD]|\[\^(?:\\.|[^\]\\])+\])[*+]\??"
_LOOSE_BEFORE = re.compile(rf"(?:^|(?<!\\){_WILD})(?:\\s\*|\\b)*\Z")
_LOOSE_AFTER = re.compile(rf"(?:\\b)?(?:\Z|{_WILD})")
# A hyphen after a word is no sign, and a number with several dots is a version or an address.
_START = re.compile(r"(?:(?<!\w)-)?(?:(?<![\d.])\d+\.)?\d*\Z")
_REST = re.compile(r"\.\d+(?!\.?\d)|(?<=\b0)[xX][0-9a-fA-F]+")
_REST_UNDECIDED = re.compile(r"(?:\.(?:\d+\.?)?|(?<=\b0)[xX][0-9a-fA-F]*)?\Z")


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
        # A count, as in \d{2}, asks for just that many digits of a packed field.
        uncounted = "+" in texts[first:last] or "*" in texts[first:last]
        return cls(
            uncounted and bool(_LOOSE_BEFORE.search("".join(texts[:first]))),
            uncounted and bool(_LOOSE_AFTER.match("".join(texts[last + 1 :]))),
        )

    def widened(self, text: str, start: int, end: int) -> tuple[int, int]:
        """`25` may be part of `-25`, `125`, `99.25` or `25.9`, and `0` of `0x1f`."""
        leads = self.loose_before and text[start].isdigit()
        if leads and (before := _START.search(text, max(0, start - _REACH), start)):
            start = before.start()
        if self._may_go_on(text, start, end) and (rest := _REST.match(text, end)):
            end = rest.end()
        return start, end

    def undecided(self, text: str, start: int, end: int) -> bool:
        return self._may_go_on(text, start, end) and bool(_REST_UNDECIDED.match(text, end))

    def _may_go_on(self, text: str, start: int, end: int) -> bool:
        return self.loose_after and text[start:end].lstrip("-+").isdigit()
