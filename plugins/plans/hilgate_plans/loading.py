"""From a file to a plan, or to every problem in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import attrs

from hilgate_plans.model import (
    BUILT_IN,
    MAX_PROBLEMS,
    KeyPath,
    Plan,
    PlanKeys,
    Step,
    actions,
    routing_keys,
)
from hilgate_plans.order import order_problems
from hilgate_plans.values import Values
from hilgate_sdk import (
    Document,
    Invalid,
    Misuse,
    Operation,
    Problem,
    Refused,
    Unreadable,
    Workspace,
    read_document,
    structure,
    suggest,
)

MAX_BYTES = 1 << 20
MAX_STEPS = 10_000
DEFAULT_PATHS = (".agentic-hil/testconfig.yaml", "testconfig.yaml")


def default_path(workspace: Workspace) -> str:
    present = (path for path in DEFAULT_PATHS if (workspace.root / path).exists())
    return next(present, DEFAULT_PATHS[-1])


def read_plan(workspace: Workspace, name: str) -> bytes:
    try:
        return workspace.read(name, MAX_BYTES)
    except Refused as refusal:
        if refusal.reason == "missing":
            hint = "The path is wrong: name the plan's file."
            raise Misuse("test_config_not_found", refusal.summary, [hint]) from None
        raise Misuse("test_config_unreadable", refusal.summary, refusal.causes) from None


def load_plan(
    source: bytes, path: str, given: Mapping[str, str], operations: Mapping[str, Operation]
) -> Plan:
    """Raises `test_config_invalid`, with all that is wrong."""
    try:
        document = read_document(source)
    except Unreadable as error:
        raise _refusal(path, [(error.line or 1, Problem((), error.message))]) from None
    if not isinstance(document.data, dict):
        raise _refusal(path, [(1, Problem((), "a plan is a mapping with version and steps"))])
    try:
        loader = _Loader(document, given, actions(operations))
    except Invalid as past_a_limit:
        raise _refusal(path, [(1, past_a_limit.problems[0])]) from None
    if loader.problems:
        problems = [(document.line(each.path), each) for each in dict.fromkeys(loader.problems)]
        raise _refusal(path, sorted(problems, key=lambda pair: pair[0]))
    name = document.data.get("name") or PurePath(path).stem
    return Plan(name=name, path=path, source=source, values=given, steps=loader.steps)


def _refusal(path: str, problems: Sequence[tuple[int, Problem]]) -> Misuse:
    lines = [f"{path}:{line}: {problem!s:.500}" for line, problem in problems[:MAX_PROBLEMS]]
    line, first = problems[0]
    place = {"field": first.field, "line": line, "summary": first.message[:500]}
    if len(first.path) > 1 and isinstance(index := first.path[1], int):
        place["step"] = index + 1
    more = f" (and {len(lines) - 1} more)" if len(problems) > 1 else ""
    hint = "Correct the plan; nothing was run. `hilgate test-schema` lists every action and key."
    return Misuse(
        "test_config_invalid", lines[0] + more, [hint], problems=lines, validation_error=place
    )


class _Loader:
    def __init__(
        self, document: Document, given: Mapping[str, str], actions: Mapping[str, Operation]
    ) -> None:
        self._document, self._actions = document, actions
        self._count = 0
        self.problems: list[Problem] = []
        top = {key: value for key, value in document.data.items() if key != "$schema"}
        self._build(top, PlanKeys, ())
        defaults = top["values"] if isinstance(top.get("values"), dict) else {}
        self._values = Values({k: v for k, v in defaults.items() if isinstance(v, str)} | {**given})
        self.steps = self._steps(top.get("steps"), ("steps",))
        if len(self.problems) >= MAX_PROBLEMS:
            return
        self.problems += order_problems(self.steps)
        for name in given:  # a misspelt name would leave the default in force
            if name not in self._values.used:
                advice = suggest(name, self._values.used)
                self.problems.append(Problem((), f"--set {name}: no step uses it; {advice}"))

    def _steps(self, written: object, path: KeyPath) -> tuple[Step, ...]:
        if isinstance(written, str):
            self.problems.append(Problem(path, "must be a list of steps"))
        if not isinstance(written, list):
            return ()
        self._count += len(written)
        if self._count > MAX_STEPS:
            raise Invalid(f"has more than the limit of {MAX_STEPS} steps", "steps")
        return tuple(filter(None, (self._step(w, (*path, i)) for i, w in enumerate(written))))

    def _step(self, written: object, path: KeyPath) -> Step | None:
        if len(self.problems) >= MAX_PROBLEMS:
            return None
        if not isinstance(written, dict) or not isinstance(action := written.get("action"), str):
            self.problems.append(Problem(path, "needs an action, as in {action: reset}"))
            return None
        name, known = action.lower(), [*self._actions, *BUILT_IN]
        if name not in known:
            message = f"unknown action '{action}'; {suggest(action, known)}"
            self.problems.append(Problem((*path, "action"), message))
            return None
        operation = None if name in BUILT_IN else self._actions[name]
        unfilled: list[Problem] = []
        own = ("action", "steps") if name == "repeat" else ("action",)
        keys = self._values.fill({k: v for k, v in written.items() if k not in own}, path, unfilled)
        routing = routing_keys(name, operation)
        spelling = self._route(keys, routing, path)
        body = {key: written[key] for key in own[1:] if key in written}
        model = operation.arguments if operation else BUILT_IN[name]
        arguments = None if unfilled else self._build(keys | body, model, path, spelling)
        self.problems += unfilled
        device = keys.get(routing[-1]) if routing else None
        return Step(
            path=path,
            line=self._document.line(path),
            action=name,
            operation=operation,
            keys=keys,
            arguments=arguments,
            device=device if isinstance(device, str) else None,
            steps=self._steps(body.get("steps"), (*path, "steps")),
        )

    def _route(self, keys: dict[str, Any], routing: Sequence[str], path: KeyPath) -> dict[str, str]:
        """Move the device to the argument that takes it. Returns how the plan spells that."""
        named = {key: keys.pop(key) for key in list(keys) if key in routing}
        first, *others = named or ["device"]
        for other in others:
            self.problems.append(Problem((*path, other), f"{first} names the device already"))
        if named:
            keys[routing[-1]] = named[first]
        return {routing[-1]: first} if routing else {}

    def _build(
        self, keys: object, model: type, path: KeyPath, spelling: Mapping[str, str] | None = None
    ) -> Any:
        try:
            return structure(keys, model)
        except Invalid as error:
            for problem in error.problems:
                inner, message = problem.path, problem.message
                for argument, written in (spelling or {}).items():
                    inner = (written, *inner[1:]) if inner[:1] == (argument,) else inner
                    if len(inner) == 1 and message.startswith("unknown key"):
                        choices = {*attrs.fields_dict(model)} - {argument} | {"device"}
                        message = f"unknown key; {suggest(str(inner[0]), choices)}"
                self.problems.append(Problem((*path, *inner), message))
            return None
