"""Screening the lines of an slcan adapter, whose protocol has no checksum."""

from __future__ import annotations

import re
from collections.abc import Callable

from hilgate_sdk.can import FD_LENGTHS
from hilgate_sdk.can_adapters import BATCH

ReadLine = Callable[[float | None], str | None]

_REPLIES = ("\r", "z\r", "Z\r", "\a")
_STAMP_DIGITS = 4  # some adapters append their clock
_FRAME = re.compile(
    r"(?:[trdb][0-7][\dA-Fa-f]{2}|[TRDBx][01][\dA-Fa-f]{7})([\dA-Fa-f])([\dA-Fa-f]*)\r", re.ASCII
)


def _is_whole_frame(line: str) -> bool:
    match = _FRAME.fullmatch(line)
    if match is None:
        return False
    kind, code = line[0].lower(), int(match[1], 16)
    if code > 8 and kind not in "db":
        return False
    data_digits = 0 if kind == "r" else 2 * FD_LENGTHS[code]
    return len(match[2]) - data_digits in (0, _STAMP_DIGITS)


def frames_only(read: ReadLine, missed: Callable[[str], None]) -> ReadLine:
    """python-can drops or misreads a damaged line, and after a reply it claims to have nothing
    though frames wait in its buffer. Either would pass for silence."""

    def read_frame(timeout: float | None) -> str | None:
        for _ in range(BATCH):
            line = read(timeout)
            if line is None or _is_whole_frame(line):
                return line
            if line not in _REPLIES:
                missed("a line from the slcan adapter was damaged")
            timeout = 0
        missed("the slcan adapter sends lines that are no frames without a pause")
        return None

    return read_frame
