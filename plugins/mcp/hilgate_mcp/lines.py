"""The host's messages from standard input, none longer than a limit, and ours to it."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent import futures
from typing import BinaryIO, TextIO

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


class Replies:
    """Writes and flushes in one trip to a thread, where the MCP library's own file takes two."""

    def __init__(self, sink: TextIO) -> None:
        self._sink = sink
        self._thread = futures.ThreadPoolExecutor(1, "mcp-output")  # calls can fill the shared pool

    async def write(self, line: str) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._send, line)

    async def flush(self) -> None:
        pass

    def _send(self, line: str) -> None:
        self._sink.write(line)
        self._sink.flush()
