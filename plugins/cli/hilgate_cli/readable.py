"""Any result as text for a person: the summary, what to do next, then tables and fields."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from hilgate_sdk import LAST_REPORT
from hilgate_sdk.text import printable

MAX_ROWS = 200
_SAID_ALREADY = ("ok", "summary", "error_type", "likely_causes", "warnings")
_REPEATS = ("validation_error", "canonical_report_path")  # for Agentic HIL's scripts
_UNREMARKABLE = {
    "side_effect_status": "committed",
    "cleanup_ok": True,
    "audit_ok": True,
    "report_path": LAST_REPORT,
}
_DATA_KEYS = {"text", "hex", "encoding"}
_MARKS = {True: click.style("ok", fg="green"), False: click.style("FAIL", fg="red", bold=True)}


def readable(result: Mapping[str, Any]) -> str:
    """With colour codes, which are ours alone: whatever the result holds is made printable."""
    if result["ok"] and "document" in result:
        document = result["document"]
        text = document if isinstance(document, str) else json.dumps(document, indent=2)
        return printable(text, lines=True).removesuffix("\n")
    summary = printable(result["summary"], lines=True)
    if result["ok"]:
        lines = [click.style(summary, bold=True)]
    else:
        kind = click.style(f"{printable(str(result.get('error_type')))}:", fg="red", bold=True)
        lines = [f"{kind} {click.style(summary, bold=True)}"]
    lines += [f"  - {printable(cause)}" for cause in result.get("likely_causes", ())]
    label = click.style("warning:", fg="yellow")
    lines += [f"{label} {printable(str(warning))}" for warning in result.get("warnings", ())]
    fields = {
        key: value
        for key, value in result.items()
        if key not in _SAID_ALREADY + _REPEATS and value != [result["summary"]]
    }
    return "\n".join([*lines, *_fields(fields, "  ")])


def _is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _is_flat(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return not any(isinstance(item, dict | list) for item in items)


def _text_of(value: Any) -> Any:
    """Bytes come as `{text, hex, ...}`, of which a person wants the text."""
    is_data = isinstance(value, dict) and "text" in value and set(value) <= _DATA_KEYS
    return value["text"] if is_data else value


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return "" if value is None else printable(str(value))


def _fields(fields: Mapping[str, Any], indent: str) -> Iterator[str]:
    shown = {
        key: value
        for key, value in zip(fields, map(_text_of, fields.values()), strict=True)
        if not _is_empty(value) and _UNREMARKABLE.get(key) != value
    }
    for key, value in shown.items():
        label = indent + click.style(f"{printable(key)}:", dim=True)
        if isinstance(value, str) and "\n" in value:
            yield label
            block = printable(value, lines=True).removesuffix("\n")
            yield from (f"{indent}  | {line}" for line in block.split("\n"))
        elif _is_record_list(value):
            yield label
            yield from _table(value, indent + "  ")
        elif isinstance(value, dict):
            if inner := list(_named(value, indent + "  ")):
                yield from (label, *inner)
        elif isinstance(value, list) and len(_cell(value)) > 100 and isinstance(value[0], str):
            yield from (label, *(f"{indent}  {_cell(item)}" for item in value))
        else:
            yield f"{label} {_cell(value)}"


def _named(mapping: Mapping[str, Any], indent: str) -> Iterator[str]:
    records = list(mapping.values())
    if _is_record_list(records) and all(_is_flat(v) for record in records for v in record.values()):
        return _table([{"name": name, **record} for name, record in mapping.items()], indent)
    return _fields(mapping, indent)


def _row(record: Mapping[str, Any]) -> dict[str, Any]:
    """A record that holds a result, as a step does, is shown by that result's verdict."""
    inner = record.get("result")
    if isinstance(inner, dict) and "summary" in inner:
        record = {"ok": inner.get("ok"), **record, "summary": inner["summary"]}
    spare = ("likely_causes", "error_type") if "summary" in record else ()
    cells = {key: _text_of(value) for key, value in record.items() if key not in spare}
    return {key: value for key, value in cells.items() if _is_flat(value) and not _is_empty(value)}


def _table(records: Sequence[Mapping[str, Any]], indent: str) -> Iterator[str]:
    rows = list(map(_row, records))
    rows = [row for n, row in enumerate(rows) if n < MAX_ROWS or row.get("ok") is False]
    columns = list(dict.fromkeys(key for row in rows for key in row))
    columns.sort(key=lambda key: (key != "ok", key == "summary"))
    header = ["" if key == "ok" else printable(key) for key in columns]
    lines = [[click.style(title, dim=True) for title in header]]
    for row in rows:
        marked = {"ok": _MARKS[row["ok"]]} if isinstance(row.get("ok"), bool) else {}
        lines.append([marked.get(key) or _cell(row.get(key)) for key in columns])
    widths = [
        max(len(click.unstyle(cell)) for cell in column) for column in zip(*lines, strict=True)
    ]
    for line in lines:
        pairs = zip(line, widths, strict=True)
        padded = (cell + " " * (width - len(click.unstyle(cell))) for cell, width in pairs)
        yield (indent + "  ".join(padded)).rstrip()
    if len(rows) < len(records):
        yield f"{indent}and {len(records) - len(rows)} more, which --json gives"
