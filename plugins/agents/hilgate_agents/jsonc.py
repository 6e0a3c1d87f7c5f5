"""JSON with comments and trailing commas, edited so that all other text stays as it is."""

from __future__ import annotations

import json
import re
from typing import Any

import attrs

_GAP = re.compile(r"(?:[ \t\r\n]+|//[^\r\n]*|/\*.*?\*/)*", re.DOTALL)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse)


@attrs.define
class _Node:
    value: Any
    start: int
    end: int = 0
    key_start: int = 0  # of a list's item, its own start
    comma: int | None = None  # the one that follows it
    children: list[_Node] = attrs.Factory(list)


def loads(text: str) -> Any:
    """Raises ValueError, also for a repeated key, which hosts may read either way."""
    return _parse(text).value


def patched(text: str, wanted: Any) -> str:
    """The text, changed only where its value differs from `wanted`."""
    while not _same((root := _parse(text)).value, wanted):
        text = _mend_first_difference(text, root, wanted)
    return text


def _same(one: Any, other: Any) -> bool:
    """Unlike ==, this minds the order of keys, which can be the order of rules."""
    return json.dumps(one) == json.dumps(other)


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _parse(text: str) -> _Node:
    root = _node(text, _skip(text, 0))
    if (end := _skip(text, root.end)) < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return root


def _node(text: str, at: int) -> _Node:
    closer = {"{": "}", "[": "]"}.get(text[at : at + 1])
    if closer is None:
        value, end = _DECODER.raw_decode(text, at)
        return _Node(value, at, end)
    node = _Node({} if closer == "}" else [], at)
    at = _skip(text, at + 1)
    while not text.startswith(closer, at):
        if node.children and node.children[-1].comma is None:
            raise json.JSONDecodeError(f"Expecting ',' or '{closer}'", text, at)
        if closer == "]":
            child = _node(text, at)
            node.value.append(child.value)
        else:
            key, end = _DECODER.raw_decode(text, at)
            colon = _skip(text, end)
            if not isinstance(key, str) or not text.startswith(":", colon):
                raise json.JSONDecodeError("Expecting a key and ':'", text, at)
            if key in node.value:
                raise json.JSONDecodeError(f"The key {key!r} is repeated", text, at)
            child = _node(text, _skip(text, colon + 1))
            node.value[key] = child.value
        node.children.append(child)
        child.key_start, at = at, _skip(text, child.end)
        if text.startswith(",", at):
            child.comma, at = at, _skip(text, at + 1)
    node.end = at + 1
    return node


def _mend_first_difference(text: str, node: _Node, wanted: Any) -> str:
    if isinstance(node.value, dict) and isinstance(wanted, dict):
        keys = list(wanted)
        for index, (key, child) in enumerate(zip(node.value, node.children, strict=True)):
            if keys[index : index + 1] != [key]:
                return _remove(text, node, index)
            if not _same(child.value, wanted[key]):
                return _mend_first_difference(text, child, wanted[key])
        key = keys[len(node.children)]
        return _append(text, node, f"{json.dumps(key)}: ", wanted[key])
    if isinstance(node.value, list) and isinstance(wanted, list):
        for index, child in enumerate(node.children):
            if not _same(wanted[index : index + 1], [child.value]):
                return _remove(text, node, index)
        return _append(text, node, "", wanted[len(node.children)])
    return text[: node.start] + json.dumps(wanted) + text[node.end :]


def _indent(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip())]


def _append(text: str, node: _Node, label: str, value: Any) -> str:
    head = text[: node.end - 1].rstrip(" \t\r\n")
    gap, tail = text[len(head) : node.end - 1], text[node.end - 1 :]
    last = node.children[-1] if node.children else None
    newline, outer = "\r\n" if "\r\n" in text else "\n", _indent(text, node.start)
    if last is None and "\n" not in gap:
        gap = newline + outer
    if "\n" in gap or "\r" in gap:
        inner = _indent(text, last.key_start) if last else outer + "  "
        member = f"\n{label}{json.dumps(value, indent=2)}".replace("\n", newline + inner)
    else:
        member = f" {label}{json.dumps(value)}"
    if last and last.comma is None:
        head = f"{head[: last.end]},{head[last.end :]}"
    elif last:
        member += ","
    return head + member + gap + tail


def _remove(text: str, node: _Node, index: int) -> str:
    child = node.children[index]
    head, tail = text[: child.key_start], text[child.end :]
    if child.comma is not None:
        tail = text[child.end : child.comma] + text[child.comma + 1 :]
    elif index and (comma := node.children[index - 1].comma):
        head = head[:comma] + head[comma + 1 :]
    if head.rstrip().endswith(("{", "[")) and len(head.rstrip()) == node.start + 1:
        closed = tail.lstrip()
        if closed.startswith(("}", "]")):
            return head.rstrip() + closed
    # The line break before it may be what ends a comment.
    return head.rstrip(" \t\r\n" if tail.startswith(("\r", "\n")) else " \t") + tail
