"""Passing on what a board or a user wrote, so that it breaks no terminal and no JSON parser."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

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


def json_ready(value: Any) -> Any:
    """`value` as strict JSON can carry it: NaN, undecodable bytes and other objects become text."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if value is None or isinstance(value, int) or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, Mapping):
        return {json_ready(str(key)): json_ready(item) for key, item in value.items()}
    return json_ready(str(value))
