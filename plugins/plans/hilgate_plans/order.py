"""Whether a plan's steps come in an order that their devices' sessions allow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from hilgate_plans.model import MAX_PROBLEMS, Step, walk
from hilgate_sdk import Problem, Stream, Uses, suggest


def order_problems(steps: Sequence[Step]) -> list[Problem]:
    order = _Order(steps)
    order.follow(steps, again=False)
    return list(order.problems.values())


def _uses(step: Step) -> Uses | None:
    return step.operation.uses if step.operation else None


def _kind(uses: Uses) -> str:
    return getattr(uses.interface, "kind", "device")


class _Order:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.problems: dict[Step, Problem] = {}
        self._open: dict[str, Step] = {}
        self._named: dict[str, set[str]] = defaultdict(set)
        first_uses: dict[str, tuple[str, Step]] = {}
        for step in walk(steps):
            if (uses := _uses(step)) and step.device and _kind(uses) != "device":
                kind, first = first_uses.setdefault(step.device, (_kind(uses), step))
                self._named[kind].add(step.device)
                if kind != _kind(uses):
                    reason = f"line {first.line} uses {step.device} as a {kind} device"
                    self._object(step, f"needs a {_kind(uses)} device, but {reason}")

    def follow(self, steps: Sequence[Step], again: bool) -> None:
        for step in steps:
            if len(self.problems) >= MAX_PROBLEMS:
                return
            if step.steps:
                before = set(self._open)
                self.follow(step.steps, again)
                # A second iteration starts with the sessions that the first one left.
                if not again and set(self._open) != before and step.keys.get("count") != "1":
                    self.follow(step.steps, again=True)
            elif uses := _uses(step):
                self._take(step, uses, again)

    def _take(self, step: Step, uses: Uses, again: bool) -> None:
        named = self._named[_kind(uses)]
        only = next(iter(named)) if len(named) == 1 else f"the {_kind(uses)} device"
        part = step.keys.get(uses.part or "")
        name = (step.device or only) + (f"/{part}" if part else "")
        stance, opened = step.operation and step.operation.session, self._open.get(name)
        when = " in the second iteration" if again else ""
        if step.device is None and len(named) > 1:
            self._object(step, f"needs a device: the plan has {', '.join(sorted(named))}")
        elif stance in ("needs", "ends") and not opened:
            advice = f"; {suggest(name, self._open)}" if self._open else ""
            self._object(step, f"comes while {name} is not open{when}: open it first{advice}")
        elif stance == "excludes" and opened:
            self._object(step, f"would disturb the session from line {opened.line}{when}: end it")
        elif stance == "starts" and opened and not (again and issubclass(uses.interface, Stream)):
            self._object(step, f"comes while {name} is open from line {opened.line}{when}")
        if stance == "starts":
            self._open[name] = step
        elif stance == "ends":
            self._open.pop(name, None)

    def _object(self, step: Step, message: str) -> None:
        self.problems.setdefault(step, Problem(step.path, f"{step.action} {message}"))
