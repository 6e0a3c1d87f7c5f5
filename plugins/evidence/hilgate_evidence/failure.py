"""The part of the page that tells why a run did not pass."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from hilgate_evidence.events import frame_text
from hilgate_evidence.markup import MAX_BLOCK, Markup, bullets, facts, json_block, shortened, tag
from hilgate_sdk import Frame
from hilgate_sdk.run_report import Chore, Report, walk

_FIRST = ("expected", "comparator", "captured_value", "nearest_miss")
_TOLD_ELSEWHERE = ("ok", "summary", "likely_causes", "judged", "log_path", "side_effect_status")


def failure(report: Report, error: Mapping[str, Any]) -> list[object]:
    of_steps = (step.failure for step in walk(report.steps) if step.failure and not step.steps)
    fields, causes = next(of_steps, error), error.get("likely_causes")
    told = {
        key.replace("_", " "): shortened(_plain(fields[key]), MAX_BLOCK)
        for key in dict.fromkeys((*_FIRST, *fields))
        if key not in _TOLD_ELSEWHERE and fields.get(key) not in (None, [], "")
    }
    chores = [*report.diagnosis, *(report.recovery.actions if report.recovery else ())]
    return [
        tag("p.summary", report.summary),
        facts(told),
        bullets(causes) if isinstance(causes, list) else None,
        map(_chore, chores),
    ]


def _chore(chore: Chore) -> Markup:
    title = tag("summary", f"{chore.action}: {chore.result.get('summary')}")
    return tag("details", title, json_block(chore.result | chore.detail))


def _plain(value: object, nested: bool = False) -> str:
    """A result's field as a reader wants it: bytes as text, and frames as in the log."""
    if isinstance(value, list):
        return (", " if nested else "\n").join(_plain(item) for item in value)
    if not isinstance(value, dict):
        return str(value)
    if value.keys() >= {"hex", "text"}:
        return str(value["text"])
    with contextlib.suppress(KeyError, TypeError, ValueError):
        flags = (bool(value["extended"]), bool(value["rtr"]), bool(value.get("fd")))
        return frame_text(Frame(value["id"], bytes.fromhex(value["data_hex"]), *flags))
    text = ", ".join(f"{key}: {_plain(item, nested=True)}" for key, item in value.items())
    return f"{{{text}}}" if nested else text
