"""Reading YAML and JSON files with every scalar kept as typed and every key's line known.

YAML's own typing would make `000123456` octal and `on` a boolean. Here the declared type of the
field decides what a scalar means.
"""

from __future__ import annotations

import io
from typing import Any

import attrs

from hilgate.models import KeyPath, Problem

MAX_BYTES = 1 << 20
MAX_DEPTH = 40
MAX_VALUES = 200_000


class Unreadable(ValueError):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message if line is None else f"line {line}: {message}")
        self.message, self.line = message, line


@attrs.frozen
class Document:
    data: Any
    lines: dict[KeyPath, int]

    def line(self, path: KeyPath) -> int:
        """The line of this key or, for a key that is absent, of the nearest one around it."""
        while path and path not in self.lines:
            path = path[:-1]
        return self.lines.get(path, 1)

    def describe(self, problem: Problem) -> str:
        return f"line {self.line(problem.path)}: {problem}" if self.lines else str(problem)


def read_document(source: bytes) -> Document:
    """Parse into dicts, lists, strings and None. Raises `Unreadable`."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    if len(source) > MAX_BYTES:
        raise Unreadable(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB")
    builder = _Builder()
    try:
        for event in YAML(typ="base", pure=True).parse(io.BytesIO(source)):
            builder.take(event)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        reason = ", ".join(filter(None, (error.context, error.problem)))
        near = b"".join(source.splitlines()[max(0, mark.line - 1) : mark.line + 1])
        if b"\t" in near or "\N{NO-BREAK SPACE}".encode() in near:
            reason += "; there is a tab or a no-break space here, and YAML takes only plain spaces"
        raise Unreadable(reason, mark.line + 1) from None
    except (YAMLError, AssertionError, OverflowError) as error:
        raise Unreadable(f"not readable as UTF-8 YAML: {str(error).splitlines()[0]}") from None
    return Document(builder.root[0] if builder.root else None, builder.lines)


@attrs.define
class _Open:
    """A list or mapping that is still being filled."""

    value: Any
    path: KeyPath
    anchor: str | None
    first_count: int
    key: str | None = None
    depth: int = 1


class _Builder:
    """Works on parser events, so that nesting and aliases are refused before they cost anything."""

    def __init__(self) -> None:
        self.root: list[Any] = []
        self.lines: dict[KeyPath, int] = {}
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._count = 0

    def take(self, event: Any) -> None:
        kind, line = type(event).__name__, event.start_mark.line + 1
        if getattr(event, "ctag", None):
            raise Unreadable("tags are not supported; quote a value that starts with '!'", line)
        if kind == "ScalarEvent":
            empty = not event.style and event.value in ("", "~", "null", "Null", "NULL")
            value = None if empty else event.value
            if event.anchor:
                self._anchors[event.anchor] = (value, 1, 0)
            self._place(value, line, 1, 0)
        elif kind == "AliasEvent":
            if event.anchor not in self._anchors:
                raise Unreadable(f"no anchor '{event.anchor}'; quote a leading '*'", line)
            value, size, depth = self._anchors[event.anchor]
            self._place(value, line, size, depth)
        elif kind in ("MappingStartEvent", "SequenceStartEvent"):
            value = {} if kind == "MappingStartEvent" else []
            path = self._place(value, line, 1, 1)
            self._open.append(_Open(value, path, event.anchor, self._count))
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            self._close(self._open.pop(), line)

    def _place(self, value: Any, line: int, size: int, depth: int) -> KeyPath:
        self._count += size
        if self._count > MAX_VALUES:
            raise Unreadable(f"more than {MAX_VALUES} values, counting repeats by alias", line)
        if len(self._open) + depth > MAX_DEPTH:
            raise Unreadable(f"nested deeper than {MAX_DEPTH} levels", line)
        if not self._open:
            if self.root and value is not None:
                raise Unreadable("a second document starts here; keep one to a file", line)
            self.root.append(value)
            return ()
        parent = self._open[-1]
        parent.depth = max(parent.depth, depth + 1)
        if isinstance(parent.value, list):
            path = (*parent.path, len(parent.value))
            parent.value.append(value)
            self.lines[path] = line
        elif parent.key is None:
            if not isinstance(value, str):
                raise Unreadable("a key must be a name", line)
            path = (*parent.path, value)
            if value in parent.value:
                raise Unreadable(f"duplicate key '{value}', also on line {self.lines[path]}", line)
            parent.key, self.lines[path] = value, line
        else:
            path = (*parent.path, parent.key)
            parent.value[parent.key], parent.key = value, None
        return path

    def _close(self, done: _Open, line: int) -> None:
        if isinstance(done.value, dict) and "<<" in done.value:
            merged = done.value.pop("<<")
            for source in merged if isinstance(merged, list) else [merged]:
                if not isinstance(source, dict):
                    raise Unreadable("'<<' merges mappings only", line)
                done.value.update({k: v for k, v in source.items() if k not in done.value})
        if self._open:
            self._open[-1].depth = max(self._open[-1].depth, done.depth + 1)
        if done.anchor:
            self._anchors[done.anchor] = (
                done.value,
                self._count - done.first_count + 1,
                done.depth,
            )
