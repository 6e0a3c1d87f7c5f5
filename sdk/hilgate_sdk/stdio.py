"""Speaking a protocol on the standard streams, where no library or child can get in between."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import BinaryIO, TextIO


def claim_stdin() -> BinaryIO:
    """Standard input. Whatever else reads it from now on finds it empty."""
    private = os.fdopen(os.dup(0), "rb")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return private


def claim_stdout() -> TextIO:
    """Standard output. Whatever else is printed from now on goes to standard error."""
    private = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    return private


def bounded_lines(source: BinaryIO, limit: int) -> Iterator[bytes | None]:
    """Each line, or None in place of one that is longer than `limit`."""
    while line := source.readline(limit + 1):
        fits = len(line) <= limit
        while not fits and line and not line.endswith(b"\n"):
            line = source.readline(1 << 16)
        yield line if fits else None
