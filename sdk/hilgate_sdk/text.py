"""Showing text from a board or a user without letting it control the terminal."""

from __future__ import annotations

import re

# Controls, line separators, overrides of the writing direction, and surrogates, which no encoding
# can write.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str, *, lines: bool = False) -> str:
    """`text` with each control character spelt out, as in `\\x1b`. Tabs stay.

    With `lines`, LF and CRLF stay line breaks. A lone CR never does: it would overwrite the line.
    """
    parts = text.replace("\r\n", "\n").split("\n") if lines else [text]
    return "\n".join(_UNSAFE.sub(lambda found: ascii(found[0])[1:-1], part) for part in parts)
