"""A loaded plan, and the two actions that belong to the runner itself."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs

from hilgate_sdk import Invalid, Operation, field

MAX_PROBLEMS = 50  # the search ends there, as each suggestion takes time

KeyPath = tuple[str | int, ...]


@attrs.frozen(kw_only=True)
class PlanKeys:
    version: int = field("The plan format; 2 to 6 are read alike.", minimum=2, maximum=6)
    name: str | None = field("The name in reports; by default the file's.", None, maximum=200)
    values: dict[str, str] | None = field("The default for each ${name}.", None, maximum=1000)
    steps: list[Any] = field("What to do, in order.", minimum=1)


@attrs.frozen(kw_only=True)
class Delay:
    """Wait, while the open sessions are watched."""

    duration_ms: int = field("How long.", minimum=1, maximum=86_400_000)
    device: str | None = field("A device to hold for the run.", None)


@attrs.frozen(kw_only=True)
class Repeat:
    """Run steps again and again, until the first bound is reached."""

    steps: list[Any] = field("The steps of one iteration.", minimum=1)
    count: int | None = field("The number of iterations.", None, minimum=1)
    duration_s: float | None = field("The time after which none starts.", None, minimum=0.001)

    def __attrs_post_init__(self) -> None:
        if self.count is None and self.duration_s is None:
            raise Invalid("a repeat needs count, duration_s or both")


BUILT_IN: Mapping[str, type] = {"delay": Delay, "repeat": Repeat}


@attrs.frozen(kw_only=True, eq=False)
class Step:
    path: KeyPath
    line: int
    action: str
    operation: Operation | None  # None for the runner's own actions
    keys: dict[str, Any]  # as written, with values filled in and the device under its own name
    arguments: Any  # built from the keys; None only in a plan that is then refused
    device: str | None
    steps: tuple[Step, ...] = ()

    @property
    def number(self) -> str:
        return ".".join(str(key + 1) for key in self.path if isinstance(key, int))


@attrs.frozen(kw_only=True)
class Plan:
    name: str
    path: str
    source: bytes
    values: Mapping[str, str]
    steps: tuple[Step, ...]


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from walk(step.steps)


def actions(operations: Mapping[str, Operation]) -> dict[str, Operation]:
    return {each.action: each for each in operations.values() if each.action}


def routing_keys(action: str, operation: Operation | None) -> tuple[str, ...]:
    """The keys that may name a step's device. The last is the argument that takes it."""
    if action == "delay":
        return ("debugger", "port_id", "bus_id", "device")
    if operation is None or operation.uses is None:
        return ()
    argument = operation.uses.argument
    older = ["debugger"] if argument == "debugger_id" else []
    return tuple(dict.fromkeys(["device", *older, argument]))
