"""The declared operations as MCP tools, on standard input and output."""

from __future__ import annotations

import gc

from hilgate_sdk import Bench, Command, Frontend


def _serve(bench: Bench, _arguments: object) -> int:
    gc.disable()  # importing the MCP library makes many objects and little garbage
    try:
        from hilgate_mcp.server import serve
    finally:
        gc.freeze()
        gc.enable()
    serve(bench)
    return 0


FRONTEND = Frontend(
    Command("mcp-stdio", "hilgate mcp-stdio"),
    "Serve the tools to an agent host, over MCP on standard input and output.",
    _serve,
)
