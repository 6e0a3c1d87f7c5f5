"""After a run's last step: saving what a failure left, closing sessions, recovering the board."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from hilgate_plans.model import actions
from hilgate_plans.stepping import as_result
from hilgate_sdk import Call, Device, HilError, Probe, Result, Session, Stream
from hilgate_sdk.run_report import Chore, Recovery

Devices = Mapping[str, Device[Any]]


def run_hooks(call: Call, hook: str, devices: Devices) -> list[Chore]:
    chores = []
    for operation in call.bench.operations.values():
        if operation.hook == hook and (uses := operation.uses):
            for name in (name for name, each in devices.items() if each.supports(uses.interface)):
                later = call.cleanup()
                later.detail, later.progress = {}, lambda _done, _total, _what: None
                result = later.attempt(operation.name, {uses.argument: name})
                chores.append(
                    Chore(action=operation.name, device=name, result=result, detail=later.detail)
                )
    return chores


def close_sessions(call: Call, devices: Devices, callers_own: Mapping[str, Session]) -> list[Chore]:
    """Debug sessions go first, so that what the board says meanwhile is still captured."""
    chores = []
    for device in sorted(devices.values(), key=lambda each: not each.supports(Probe)):
        if device.session(Session) not in (None, callers_own.get(device.name)):
            chores.append(_close(call, device))
        elif device.supports(Stream) and device.is_open:
            with contextlib.suppress(HilError):  # the caller's session needs it
                device.disconnect()  # a step opened it with no session, and its log ends here
    return chores


def _close(call: Call, device: Device[Any]) -> Chore:
    action, result = "close", Result("Closed.")
    for each in actions(call.bench.operations).values():
        if each.session == "ends" and each.uses and device.supports(each.uses.interface):
            action = each.action or action
            break
    try:
        device.end_session()
    except Exception as error:
        result = as_result(error, device.name)
    return Chore(action=action, device=device.name, result=result)


def recover(call: Call, devices: Devices) -> Recovery:
    """A reset would end a debug session that the caller still has, so that probe is left alone."""
    free = {name: device for name, device in devices.items() if not device.session(Session)}
    chores = run_hooks(call, "recover", free)
    tried = [chore.result["ok"] for chore in chores if chore.result.get("attempted", True)]
    if not tried:
        return Recovery(outcome="skipped", actions=chores)
    return Recovery(outcome="recovered" if all(tried) else "failed", actions=chores)
