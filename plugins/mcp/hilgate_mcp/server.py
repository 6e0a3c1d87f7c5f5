"""The MCP server: each request for a tool becomes one `Bench` call, on a thread of its own."""

from __future__ import annotations

import asyncio
import threading
from concurrent import futures
from typing import Any, cast

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.message import SessionMessage
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from hilgate_mcp import tools
from hilgate_mcp.lines import MAX_MESSAGE_BYTES, Replies, lines
from hilgate_mcp.progress import Notifier
from hilgate_sdk import Bench, Misuse, __version__, suggest
from hilgate_sdk.stdio import claim_stdin, claim_stdout

CONFIG_POLL_S = 0.5
MAX_PARALLEL_CALLS = 64


def serve(bench: Bench) -> None:
    """Until the input ends. The main thread only waits, so a signal can end it at any moment."""
    outcome = futures.Future[None]()

    def run() -> None:
        try:
            outcome.set_result(asyncio.run(_Service(bench).run()))
        except BaseException as error:
            while len(inner := getattr(error, "exceptions", [])) == 1:
                error = inner[0]  # out of its task groups, so that a closed pipe is known as one
            outcome.set_exception(error)

    threading.Thread(target=run, name="mcp", daemon=True).start()
    while not futures.wait([outcome], 0.5).done:  # on Windows, Ctrl-C cannot end an endless wait
        pass
    outcome.result()


class _Service:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._tools = {name for name, operation in bench.operations.items() if operation.tool}
        self._listed: list[tools.Offer] | None = None
        self._subscribers = InMemorySubscriptionBus()
        self._handshaken: ServerSession | None = None  # such a host does not subscribe

    async def run(self) -> None:
        workers = futures.ThreadPoolExecutor(MAX_PARALLEL_CALLS, "mcp-call")
        asyncio.get_running_loop().set_default_executor(workers)
        server = Server[Any](
            "hilgate",
            version=__version__,
            instructions=tools.instructions(self._bench),
            on_list_tools=self._list,
            on_call_tool=self._call,
            on_subscriptions_listen=ListenHandler(self._subscribers),
        )
        server.middleware.clear()  # tracing, which costs each call time and has no exporter here
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))

        async def too_long() -> None:
            text = f"A message may have {MAX_MESSAGE_BYTES} bytes; nothing was done."
            error = types.ErrorData(code=types.INVALID_REQUEST, message=text)
            reply = types.JSONRPCError(jsonrpc="2.0", id=None, error=error)
            await writer.send(SessionMessage(reply))

        requests = cast("anyio.AsyncFile[str]", lines(claim_stdin(), too_long))
        replies = cast("anyio.AsyncFile[str]", Replies(claim_stdout()))
        async with (
            stdio_server(requests, replies) as (reader, writer),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(self._announce_changes)
            await server.run(reader, writer, options)
            tasks.cancel_scope.cancel()
            self._bench.close()  # which ends the calls that are under way

    async def _list(self, context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        self._listed = offered = await asyncio.to_thread(tools.offered, self._bench)
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            self._handshaken = context.session
        return types.ListToolsResult(tools=list(tools.described(offered)))

    async def _announce_changes(self) -> None:
        while True:
            await anyio.sleep(CONFIG_POLL_S)
            if self._listed is None:
                continue
            offered = await asyncio.to_thread(tools.offered, self._bench)
            if offered != self._listed:
                self._listed = offered
                await self._subscribers.publish(ToolsListChanged())
                if self._handshaken:
                    await self._handshaken.send_tool_list_changed()

    async def _call(
        self, context: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        name = request.name
        if name not in self._tools:
            name = name[:100]
            summary = f"There is no tool '{name}'; {suggest(name, self._tools)}"
            result = Misuse("unknown_tool", summary, ["Correct the name."]).result()
        elif (context.meta or {}).get("progress_token") is None:
            result = await self._bench.acall(name, request.arguments)
        else:
            notifier = Notifier(context)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(notifier.run)
                result = await self._bench.acall(name, request.arguments, progress=notifier.report)
                tasks.cancel_scope.cancel()
        return tools.answer(name, result)
