"""After a run's last step: saving what a failure left, closing sessions, recovering the board."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from hilgate_plans.stepping import as_result
from hilgate_sdk import Call, Device, HilError, Probe, Result, Session, Stream


def run_hooks(call: Call, hook: str, devices: Mapping[str, Device[Any]]) -> list[dict[str, Any]]:
    outcomes = []
    for operation in call.bench.operations.values():
        if operation.hook == hook and (uses := operation.uses):
            for name in (name for name, each in devices.items() if each.supports(uses.interface)):
                later = call.cleanup()
                later.detail, later.progress = {}, lambda _done, _total, _what: None
                result = later.attempt(operation.name, {uses.argument: name})
                outcome = {"action": operation.name, "device": name, "result": result}
                outcomes.append(outcome | ({"detail": later.detail} if later.detail else {}))
    return outcomes


def close_sessions(
    call: Call, devices: Mapping[str, Device[Any]], callers_own: Mapping[str, Session]
) -> list[dict[str, Any]]:
    """Debug sessions go first, so that what the board says meanwhile is still captured."""
    outcomes = []
    for device in sorted(devices.values(), key=lambda each: not each.supports(Probe)):
        if device.session(Session) not in (None, callers_own.get(device.name)):
            try:
                device.end_session()
                result = Result("Closed.")
            except Exception as error:
                result = as_result(error, device.name)
            action = _closing_action(call, device)
            outcomes.append({"action": action, "device": device.name, "result": result})
        elif device.supports(Stream) and device.is_open:
            with contextlib.suppress(HilError):  # the caller's session needs it
                device.disconnect()  # a step opened it with no session, and its log ends here
    return outcomes


def _closing_action(call: Call, device: Device[Any]) -> str:
    for each in call.bench.operations.values():
        if each.session == "ends" and each.uses and device.supports(each.uses.interface):
            return each.action or each.name
    return "close"


def recover(call: Call, devices: Mapping[str, Device[Any]]) -> dict[str, Any]:
    """A reset would end a debug session that the caller still has, so that probe is left alone."""
    free = {name: device for name, device in devices.items() if not device.session(Session)}
    actions = run_hooks(call, "recover", free)
    tried = [each["result"] for each in actions if each["result"].get("attempted", True)]
    outcome = "recovered" if all(result.ok for result in tried) else "failed"
    return {
        "attempted": bool(tried),
        "actions": actions,
        "outcome": outcome if tried else "skipped",
    }
