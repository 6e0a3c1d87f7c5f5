"""The host's messages from standard input, none longer than a limit."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import BinaryIO

from hilgate_sdk.stdio import bounded_lines

MAX_MESSAGE_BYTES = 128 << 20  # room for the largest image that can be uploaded, in base64


async def lines(source: BinaryIO, too_long: Callable[[], Awaitable[None]]) -> AsyncIterator[str]:
    loop = asyncio.get_running_loop()
    arrived = asyncio.Queue[bytes | None]()
    room = threading.Semaphore(2)

    def pump() -> None:
        with contextlib.suppress(OSError, RuntimeError):  # the pipe or the loop has closed
            try:
                for line in bounded_lines(source, MAX_MESSAGE_BYTES):
                    room.acquire()
                    loop.call_soon_threadsafe(arrived.put_nowait, line)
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
