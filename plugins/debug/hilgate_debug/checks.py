"""Judging a check file against the board."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import attrs

from hilgate_debug.arguments import Check, register_name
from hilgate_debug.check_file import MAX_BYTES, Condition, read_checks
from hilgate_debug.expressions import parse
from hilgate_debug.judging import judge
from hilgate_debug.places import Place, locate_any, read_place
from hilgate_debug.shapes import Display, integer, untyped
from hilgate_debug.target import Target
from hilgate_sdk import Call, HilError, Invalid, Misuse, Refused, Result, Unmet, now
from hilgate_sdk.notes import halted_causes
from hilgate_sdk.symbols.onboard import unreadable
from hilgate_sdk.variants import read_images_file

WATCH_MS = 1000
POLL_S = 0.01


@attrs.define
class _Outcome:
    condition: Condition
    expected: list[str] = attrs.Factory(list)
    value: Any = None
    fault: str | None = None

    def shown(self) -> dict[str, Any]:
        name = self.condition.name or self.condition.subject
        row = {"name": name, "ok": not self.fault, "value": self.value}
        row["expected"] = " and ".join(self.expected)
        return row | ({"summary": self.fault} if self.fault else {})


def run(call: Call, arguments: Check) -> Result:
    variant, conditions = _conditions(call, arguments)
    target = Target(call, arguments.debugger_id, arguments.image_path, verdict=True)
    for condition in conditions:
        if condition.symbol:
            target.require_allowed(parse(condition.symbol))
        else:
            target.require_unrestricted("Access by address or to a register")
    outcomes = [_Outcome(condition) for condition in conditions]
    for outcome in outcomes:  # a misspelt name is found before the core is halted for it
        with _judging(outcome):
            _place(target, outcome.condition)
    _watch(target, [o for o in outcomes if o.condition.changes is not None])
    must_halt = arguments.halt or any(condition.register for condition in conditions)
    with target.paused(arguments.halt) if must_halt else target.device.exclusive():
        for outcome in outcomes:
            with _judging(outcome):
                _compare(target, outcome)
    rows = [outcome.shown() for outcome in outcomes]
    unmet = [row["name"] for row in rows if not row["ok"]]
    fields = {"checks": rows, "passed": len(rows) - len(unmet), "failed": len(unmet)}
    fields |= {"variant": variant} if variant else {}
    if not unmet:
        return Result(f"All conditions are met ({len(rows)}).", **fields)
    summary = f"{len(unmet)} of {len(rows)} conditions are not met: {', '.join(unmet[:8])}."
    hint = "The firmware is not in the expected state, or not yet: see each condition's value."
    raise Unmet("checks_unmet", summary, [*halted_causes(call, target.device.name), hint], **fields)


def _conditions(call: Call, arguments: Check) -> tuple[str | None, list[Condition]]:
    project = read_images_file(call)
    known = list(project.variants or ()) if project else []
    variant = arguments.variant or (project.default_variant if project else None)
    variant = variant or (known[0] if len(known) == 1 else None)
    try:
        content = call.workspace.read(arguments.checks_path, MAX_BYTES)
        return variant, read_checks(content).conditions(variant, known)
    except Refused as refusal:
        raise Misuse("checks_invalid", refusal.summary, refusal.causes) from None
    except Invalid as error:
        summary = f"{arguments.checks_path}: {'; '.join(map(str, error.problems[:5]))}"
        hint = "Correct the file or --variant. Its conditions count from 0."
        raise Misuse("checks_invalid", summary, [hint], field=error.problems[0].field) from None


@contextlib.contextmanager
def _judging(outcome: _Outcome) -> Iterator[None]:
    """A bad address fails this condition. Any other error ends the whole check."""
    try:
        yield
    except HilError as error:
        if error.error_type != "null_pointer" and not unreadable(error):
            error.summary = f"{outcome.condition.subject}: {error.summary}"
            raise
        outcome.fault = error.summary


def _place(target: Target, condition: Condition) -> Place:
    if condition.register:
        return Place(0, untyped(target.elfs[0].pointer_size if target.elfs else 4), "register")
    return locate_any(target, condition.subject, condition.size or 4)


def _read(target: Target, condition: Condition) -> tuple[Place, bytes]:
    place = _place(target, condition)
    if not condition.register:
        return place, read_place(target, place)
    name = register_name(condition.register)
    return place, target.core.read_registers([name])[name].to_bytes(8, "little")[: place.shape.size]


def _compare(target: Target, outcome: _Outcome) -> None:
    if expected := outcome.condition.expected:
        place, data = _read(target, outcome.condition)
        if not outcome.condition.register:
            target.require_current("It", place.address)
        verdict = judge(expected, place.shape, data, place.order)
        named = Display(place.order).show(place.shape, data) if place.shape.names else None
        outcome.value = named or verdict.value
        outcome.expected.append(verdict.expected)
        if not verdict.passed and not outcome.fault:
            seen = f"{verdict.value:#x}" if expected.mask else repr(outcome.value)
            outcome.fault = f"It is {seen}, not {verdict.expected}."


def _sample(target: Target, outcome: _Outcome) -> object:
    place, data = _read(target, outcome.condition)
    shape, mask = place.shape, outcome.condition.mask
    if shape.is_number or shape.is_text:
        outcome.value = Display(place.order).show(shape, data)
    # A field shares its bytes with others, which must not count as its own change.
    return integer(shape, data, place.order) & (mask or -1)


def _watch(target: Target, outcomes: list[_Outcome]) -> None:
    """Poll them side by side, each until it changes or its time is up."""
    first: dict[int, tuple[object, float]] = {}
    pending = list(enumerate(outcomes))
    while pending:
        halted = target.device.driver.state() == "halted"
        for index, outcome in list(pending):
            condition, asked = outcome.condition, now()
            limit_ms = condition.watch_ms or WATCH_MS
            claim = "a change" if condition.changes else "no change"
            outcome.expected = [f"{claim} in {limit_ms} ms"]
            changed = False
            with _judging(outcome):
                sample = _sample(target, outcome)
                changed = sample != first.setdefault(index, (sample, now()))[0]
            if changed and not condition.changes:
                outcome.fault = "It changed."
            elif halted and not changed:
                outcome.fault = "The core is halted, so watching it shows nothing."
            elif not (outcome.fault or changed):
                if asked - first[index][1] < limit_ms / 1000:
                    continue
                outcome.fault = (
                    f"It did not change in {limit_ms} ms." if condition.changes else None
                )
            pending.remove((index, outcome))
        target.call.deadline.sleep(POLL_S if pending else 0)
