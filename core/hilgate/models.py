"""Declaring arguments and settings as attrs classes, and building them from untrusted values."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeVar

import attrs

T = TypeVar("T")
KeyPath = tuple[str | int, ...]


@attrs.frozen
class Problem:
    path: KeyPath
    message: str

    @property
    def field(self) -> str:
        return "".join(f"[{k}]" if isinstance(k, int) else f".{k}" for k in self.path).lstrip(".")

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.path else self.message


class Invalid(ValueError):
    """A value is wrong. Raise it from a validator or `__attrs_post_init__`, naming the field."""

    def __init__(self, message: str, *path: str | int, others: Sequence[Problem] = ()) -> None:
        self.problems = [Problem(path, message), *others]
        super().__init__(str(self.problems[0]))


def field(
    doc: str,
    default: Any = attrs.NOTHING,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    path: bool = False,
    editable: bool = False,
) -> Any:
    """An argument or a setting, with the sentence that every front-end shows for it.

    The bounds apply to a number, or to the length of a string or a list. `path` marks a file in
    the workspace. `editable` marks a setting that an agent may change, so it must never be one
    that selects hardware, names a program or a script, or holds a restriction.
    """

    def in_bounds(_owner: object, attribute: attrs.Attribute[Any], value: Any) -> None:
        if value is None:
            return
        sized = isinstance(value, Collection)
        amount, must = (len(value), "must have a length of") if sized else (value, "must be")
        if minimum is not None and amount < minimum:
            raise Invalid(f"{must} at least {minimum}, not {amount}", attribute.name)
        if maximum is not None and amount > maximum:
            raise Invalid(f"{must} at most {maximum}, not {amount}", attribute.name)

    return attrs.field(
        default=default,
        validator=None if minimum is None and maximum is None else in_bounds,
        metadata={
            "doc": doc,
            "minimum": minimum,
            "maximum": maximum,
            "path": path,
            "editable": editable,
        },
    )


def structure(value: object, model: type[T]) -> T:
    """Build `model` from JSON values or from text as it was typed. Raises `Invalid`."""
    from hilgate.conversion import convert  # cattrs is slow to import, and --help needs none

    return convert(value, model)


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint to end a message with: the nearest choice, or else all of them."""
    choices = sorted(choices)
    if near := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"did you mean '{near[0]}'?"
    return f"choose from: {', '.join(choices)}" if choices else "there are none"
