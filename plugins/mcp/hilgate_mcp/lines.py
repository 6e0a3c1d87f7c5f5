"""The host's messages from standard input, none longer than a limit."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import BinaryIO

MAX_MESSAGE_BYTES = 128 << 20  # room for the largest image that can be uploaded, in base64


def claim_stdin() -> BinaryIO:
    """Take it for ourselves: a child or a library that reads it now finds it empty."""
    private = os.fdopen(os.dup(0), "rb")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return private


async def lines(source: BinaryIO, too_long: Callable[[], Awaitable[None]]) -> AsyncIterator[str]:
    loop = asyncio.get_running_loop()
    arrived = asyncio.Queue[bytes | None]()  # None stands for a line that was too long
    room = threading.Semaphore(2)
    read = functools.partial(source.readline, MAX_MESSAGE_BYTES + 1)

    def pump() -> None:
        with contextlib.suppress(OSError, RuntimeError):  # the pipe or the loop has closed
            try:
                while room.acquire() and (line := read()):
                    fits = len(line) <= MAX_MESSAGE_BYTES
                    while not fits and line and not line.endswith(b"\n"):
                        line = source.readline(1 << 20)
                    loop.call_soon_threadsafe(arrived.put_nowait, line if fits else None)
            finally:
                loop.call_soon_threadsafe(arrived.put_nowait, b"")

    # A daemon, as nothing can interrupt its read when we have to leave first.
    threading.Thread(target=pump, name="mcp-input", daemon=True).start()
    while (line := await arrived.get()) != b"":
        room.release()
        if line is None:
            await too_long()
        else:
            yield line.decode("utf-8-sig", "replace")
