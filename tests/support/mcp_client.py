"""`hilgate mcp-stdio` behind the official MCP client, for tests that are not asynchronous."""

import contextlib
import json
import os

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from support.project import HILGATE


class Agent:
    def __init__(self, portal, client, notifications):
        self.portal, self.client, self.notifications = portal, client, notifications

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def start(self, tool, arguments=None, progress=None):
        """A future of the result. Cancelling it cancels the request."""

        async def note(*update):
            progress.append(update)

        async def call():
            callback = None if progress is None else note
            reply = await self.client.call_tool(tool, arguments, progress_callback=callback)
            result = reply.structured_content
            assert json.loads(reply.content[0].text) == result
            assert reply.is_error is not result["ok"]
            return result

        return self.portal.start_task_soon(call)

    def call(self, tool, arguments=None, progress=None):
        return self.start(tool, arguments, progress).result()


@contextlib.contextmanager
def agent(folder, command=(HILGATE,), mode="legacy"):
    """Start the server in `folder`. Mode "auto" speaks the protocol that has no handshake."""
    notifications = []

    async def notice(message):
        notifications.append(getattr(message, "method", message))

    server = StdioServerParameters(
        command=command[0], args=[*command[1:], "mcp-stdio"], cwd=folder, env=dict(os.environ)
    )
    client = Client(server, mode=mode, message_handler=notice, cache=None)
    with start_blocking_portal() as portal:
        connection = portal.wrap_async_context_manager(client)
        connection.__enter__()
        try:
            yield Agent(portal, client, notifications)
        finally:  # a failed assertion would come out of the client's task groups, wrapped twice
            connection.__exit__(None, None, None)
