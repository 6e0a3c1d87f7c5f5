"""Showing a board's text on a terminal, which it may colour and no more."""

from __future__ import annotations

import re

from hilgate_console.transcript import ESCAPE, UNFINISHED_ESCAPE
from hilgate_sdk.text import printable

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PARTS = re.compile(f"({ESCAPE.pattern})")


class Screen:
    def __init__(self, colours: bool) -> None:
        self._colours, self._coloured = colours, False
        self._held, self._after_cr = "", False

    def show(self, text: str) -> str:
        text = self._held + text
        unfinished = UNFINISHED_ESCAPE.search(text)
        self._held = unfinished[0] if unfinished else ""
        parts = _PARTS.split(text.removesuffix(self._held))
        return "".join(self._code(p) if i % 2 else self._plain(p) for i, p in enumerate(parts))

    def finish(self) -> str:
        return printable(self._held) + "\x1b[0m" * self._coloured

    def _code(self, code: str) -> str:
        passes = self._colours and bool(_COLOUR.fullmatch(code))
        self._coloured |= passes
        return code * passes

    def _plain(self, text: str) -> str:
        # A lone CR becomes a new line, or the board could write over what it printed before.
        lines = re.sub(r"\r\n?", "\n", text.removeprefix("\n" * self._after_cr))
        self._after_cr = text.endswith("\r") if text else self._after_cr
        return printable(lines, lines=True)
