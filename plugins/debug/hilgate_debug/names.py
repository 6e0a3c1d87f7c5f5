"""Matching a typed name against the names that a program or a chip has."""

from __future__ import annotations

import difflib
from collections.abc import Collection

MAX_LISTED = 24


def pick(name: str, choices: Collection[str]) -> str | None:
    """The choice that is this name or, as vendors differ in case, the only one like it."""
    if name in choices:
        return name
    alike = [choice for choice in choices if choice.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else None


def hint_for(name: str, choices: Collection[str], *, or_all: bool = True) -> str:
    """As the SDK's `suggest`, for names that have capitals and come in thousands."""
    by_lower = {choice.lower(): choice for choice in choices}
    if near := difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.7):
        return f"did you mean '{by_lower[near[0]]}'?"
    if not or_all:
        return ""
    listed = [*list(choices)[:MAX_LISTED], *["..."] * (len(choices) > MAX_LISTED)]
    return f"choose from: {', '.join(listed)}" if listed else "there are none"
