"""A call's progress as notifications, which also keep a host from giving up on a quiet call."""

from __future__ import annotations

import asyncio
from typing import Any

import anyio
from mcp.server.context import ServerRequestContext

from hilgate_sdk.text import printable

KEEP_ALIVE_S = 3.0
AT_MOST_EVERY_S = 0.1


class Notifier:
    def __init__(self, context: ServerRequestContext[Any]) -> None:
        self._session = context.session
        self._loop = asyncio.get_running_loop()
        self._news = asyncio.Event()
        self._latest: tuple[float, float | None, str] = (0, None, "Working")

    def report(self, done: float, total: float | None, what: str) -> None:
        """From the call's own thread, which never waits for the host."""
        self._latest = done, total, what
        if not self._news.is_set() and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._news.set)

    async def run(self) -> None:
        sent = -1.0
        while True:
            with anyio.move_on_after(KEEP_ALIVE_S):
                await self._news.wait()
            self._news.clear()
            done, total, what = self._latest
            # The protocol wants a number that grows, but a call's phases each count from zero.
            sent = done if done > sent else round(sent + 0.001, 3)
            of = total if total and done <= sent < done + 1 and sent <= total else None
            await self._session.report_progress(sent, of, printable(what))
            await anyio.sleep(AT_MOST_EVERY_S)
