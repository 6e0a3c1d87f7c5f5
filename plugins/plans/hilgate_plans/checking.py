"""Looking at plans without running them. The files may be anywhere: no bench is involved."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hilgate_plans.loading import load_plan, read_plan
from hilgate_plans.model import Plan, walk
from hilgate_plans.operations import CheckArguments, OutlineArguments
from hilgate_sdk import Call, HilError, Misuse, Result, Workspace, suggest


def _load(call: Call, name: str, values: Mapping[str, str] | None) -> Plan:
    path = Path(os.path.realpath(name))
    source = read_plan(Workspace(path.parent), path.name)
    return load_plan(source, name, values or {}, call.bench.operations)


def check_plans(call: Call, arguments: CheckArguments) -> Result:
    try:
        declared = set(call.config.devices)
    except HilError:
        if arguments.strict:
            raise
        declared = None
    entries: list[dict[str, Any]] = []
    problems: list[str] = []
    for name in arguments.plans:
        entry: dict[str, Any] = {"plan": name, "ok": True}
        entries.append(entry)
        try:
            plan = _load(call, name, arguments.values)
        except Misuse as error:
            entry |= {"ok": False, "error_type": error.error_type}
            problems += error.fields.get("problems", [error.summary])
            continue
        if declared is not None and (unknown := _undeclared(plan, declared)):
            entry["unconfigured_devices"] = list(unknown)
            (problems if arguments.strict else call.warnings).extend(unknown.values())
            if arguments.strict:
                entry |= {"ok": False, "error_type": "unknown_device"}
    if failed := [entry for entry in entries if not entry["ok"]]:
        summary = f"{len(failed)} of {len(entries)} test plan(s) do not load."
        hint = "Correct each problem. `hilgate test-schema` lists every action and key."
        raise Misuse(failed[0]["error_type"], summary, [hint], problems=problems, plans=entries)
    summary = f"All {len(entries)} test plan(s) load through the reactor's loader."
    return Result(summary, plans=entries)


def _undeclared(plan: Plan, declared: set[str]) -> dict[str, str]:
    unknown: dict[str, str] = {}
    for step in walk(plan.steps):
        if (name := step.device) and name not in declared and name not in unknown:
            advice = suggest(name, declared)
            unknown[name] = f"{plan.path}:{step.line}: the config has no device {name}; {advice}"
    return unknown


def outline(call: Call, arguments: OutlineArguments) -> Result:
    steps = [
        {"number": step.number, "action": step.action, "arguments": step.keys}
        for step in walk(_load(call, arguments.plan, arguments.values).steps)
    ]
    return Result(f"The plan has {len(steps)} step(s).", steps=steps)
