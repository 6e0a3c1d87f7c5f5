"""Naming files, and writing them whole or not at all."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

# Opening with these neither waits for a FIFO nor follows a link.
NO_SURPRISES = sum(getattr(os, name, 0) for name in ("O_NONBLOCK", "O_NOFOLLOW", "O_BINARY"))


def unique_name(label: str) -> str:
    """A file name that sorts by time."""
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    return f"{stamp}-{os.urandom(4).hex()}-{label.replace('/', '.')}"


def draft_of(path: Path) -> Path:
    """Where to prepare it. Nothing ever reads a draft."""
    return path.with_name(f".{os.urandom(6).hex()}.draft")


def replace_file(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Write all of it or nothing. A `durable` file survives a power cut, and keeps its mode."""
    with replacing(path, durable=durable) as file:
        file.write(data)


@contextlib.contextmanager
def replacing(path: Path, *, durable: bool) -> Iterator[BinaryIO]:
    draft, mode = draft_of(path), None
    with contextlib.suppress(FileNotFoundError):
        mode = stat.S_IMODE(path.stat().st_mode) if durable else None

    def create(name: str, flags: int) -> int:
        return os.open(name, flags, 0o666 if mode is None else mode)

    try:
        with open(draft, "xb", opener=create) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(mode)  # the umask may have narrowed it
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if durable:
        with contextlib.suppress(OSError):  # Windows cannot open a folder
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
