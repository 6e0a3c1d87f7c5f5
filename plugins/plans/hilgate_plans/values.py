"""Filling `${name}` into a step. It happens after parsing, so a value is only ever text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from hilgate_plans.model import MAX_PROBLEMS, KeyPath
from hilgate_sdk import Invalid, Problem, suggest

MAX_CHARACTERS = 16 << 20
MAX_SUGGESTED = 200
_PLACEHOLDER = re.compile(r"\$(\$?)\{([A-Za-z_][\w.-]{0,63})\}")
_PATTERN_KEYS = ("pattern", "fail_on")


class Values:
    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values
        self._characters = 0
        self.used: set[str] = set()

    def fill(self, value: Any, path: KeyPath, problems: list[Problem]) -> Any:
        if isinstance(value, dict):
            return {key: self.fill(item, (*path, key), problems) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item, (*path, i), problems) for i, item in enumerate(value)]
        if value is None:  # read as absent, an empty `comparator:` would pass whatever came
            problems.append(Problem(path, "is empty; give it a value, in quotes if it is null"))
            return None
        self._count(value)
        return _PLACEHOLDER.sub(lambda found: self._text(found, path, problems), value)

    def _text(self, found: re.Match[str], path: KeyPath, problems: list[Problem]) -> str:
        escaped, name = found.groups()
        if escaped:
            return found[0][1:]
        self.used.add(name)
        if len(problems) >= MAX_PROBLEMS:
            return found[0]
        if name not in self._values:
            known = f"; {suggest(name, list(self._values)[:MAX_SUGGESTED])}" if self._values else ""
            advice = f"give it under values or with --set, or write ${found[0]} for that very text"
            problems.append(Problem(path, f"{found[0]} has no value: {advice}{known}"))
            return found[0]
        text = self._values[name]
        self._count(text)
        key = next(key for key in reversed(path) if isinstance(key, str))
        return re.escape(text) if key in _PATTERN_KEYS else text

    def _count(self, text: str) -> None:
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            limit = f"{MAX_CHARACTERS >> 20} MiB"
            raise Invalid(
                f"with values and aliases filled in, they exceed the limit of {limit}", "steps"
            )
