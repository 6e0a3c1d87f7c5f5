"""Which operations an agent is offered, and how they and their results look in MCP."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterable, Iterator

import attrs
import mcp_types as types

from hilgate_sdk import Bench, HilError, Operation, Result
from hilgate_sdk.schema import tool_schema
from hilgate_sdk.text import json_ready, printable


@attrs.frozen
class Offer:
    operation: Operation
    needless: frozenset[str] = frozenset()  # arguments that choose where this bench has no choice


def instructions(bench: Bench) -> str:
    """With the root, which need not be the host's folder, and the names that plans need."""
    text = (
        "Use these tools for all work on the board, not a debugger or serial port from a shell. "
        f"Paths start at {bench.workspace.root}. A failure's likely_causes say what to do next. "
        "If side_effect_status is unknown or partial, look at the board before repeating anything. "
        "Only the operator can grant a permission."
    )
    with contextlib.suppress(HilError):
        devices = [f"{e.name} ({e.plugin})" for e in bench.source.current().devices.values()]
        text += f" Devices at start-up: {', '.join(devices) or 'none'}."
    return printable(text)


def offered(bench: Bench) -> list[Offer]:
    """The tools for this bench's kinds of device or, while those are not known, all of them."""
    tools = [operation for operation in bench.operations.values() if operation.tool]
    try:
        entries = bench.source.usable().devices.values()
    except Exception:  # each call will say what is wrong
        return list(map(Offer, tools))
    if not entries or any(entry.problem for entry in entries):
        return list(map(Offer, tools))
    offers = []
    for tool in tools:
        if tool.uses is None or not hasattr(tool.uses.interface, "kind"):
            offers.append(Offer(tool))
        elif names := [e.name for e in entries if e.driver.kind == tool.uses.interface.kind]:
            choosing = filter(None, (tool.uses.argument, tool.uses.part))
            offers.append(Offer(tool, frozenset(choosing if len(names) == 1 else ())))
    return offers


def described(offers: Iterable[Offer]) -> Iterator[types.Tool]:
    for offer in offers:
        try:
            yield _tool(offer.operation, offer.needless)
        except Exception as error:  # one plugin's faulty declaration must not hide the rest
            print(f"hilgate: {offer.operation.name} is left out: {error}", file=sys.stderr)


def _tool(operation: Operation, needless: frozenset[str]) -> types.Tool:
    schema = tool_schema(operation.arguments)
    for name in needless.difference(schema.get("required", ())):
        del schema["properties"][name]
    return types.Tool(
        name=operation.name,
        description=" ".join(operation.description.split()),
        input_schema=schema,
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
