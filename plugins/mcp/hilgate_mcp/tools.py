"""Which operations an agent is offered, and how they and their results look in MCP."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator

import mcp_types as types

from hilgate_sdk import Bench, Operation, Result
from hilgate_sdk.schema import tool_schema
from hilgate_sdk.text import json_ready


def offered(bench: Bench) -> list[Operation]:
    """The tools for this bench's kinds of device or, while those are not known, all of them."""
    tools = [operation for operation in bench.operations.values() if operation.tool]
    try:
        entries = bench.source.usable().devices.values()
    except Exception:  # each call will say what is wrong
        return tools
    if not entries or any(entry.problem for entry in entries):
        return tools
    kinds = {None, *(entry.driver.kind for entry in entries)}
    return [t for t in tools if not t.uses or getattr(t.uses.interface, "kind", None) in kinds]


def described(operations: Iterable[Operation]) -> Iterator[types.Tool]:
    for operation in operations:
        try:
            yield _tool(operation)
        except Exception as error:  # one plugin's faulty declaration must not hide the rest
            print(f"hilgate: {operation.name} is left out: {error}", file=sys.stderr)


def _tool(operation: Operation) -> types.Tool:
    return types.Tool(
        name=operation.name,
        description=" ".join(operation.description.split()),
        input_schema=tool_schema(operation.arguments),
        annotations=types.ToolAnnotations(
            read_only_hint=operation.effect == "none",
            destructive_hint=operation.effect == "destructive",
            open_world_hint=False,
        ),
    )


def answer(name: str, result: Result) -> types.CallToolResult:
    """Whole in both forms: some hosts show the model only one, and some only the other."""
    fields = json_ready({"ok": result.ok, "tool": name, **result})
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
    return types.CallToolResult(
        content=[types.TextContent(text=text)], structured_content=fields, is_error=not result.ok
    )
