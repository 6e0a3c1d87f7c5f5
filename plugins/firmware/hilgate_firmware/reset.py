"""Resetting a board: on request, and to recover after a failed run."""

from __future__ import annotations

import contextlib
from typing import Any

import attrs

from hilgate_firmware.arguments import PROBE, OnProbe
from hilgate_sdk import (
    Call,
    Command,
    Device,
    HilError,
    LinkLost,
    Probe,
    ResetMode,
    Result,
    field,
    operation,
)
from hilgate_sdk.notes import note_halt


@attrs.frozen(kw_only=True)
class Reset(OnProbe):
    mode: ResetMode = field("init halts, and runs the debugger's chip set-up.", "run")


@operation(
    Reset,
    uses=PROBE,
    permissions=["allow_reset"],
    effect="change",
    session="excludes",
    action="reset",
    command=Command("reset", "hilgate reset --mode halt"),
)
def reset_target(call: Call, arguments: Reset) -> Result:
    """Reset the board. Output from before the reset meets no later expectation."""
    device, mode = call.device(Probe, arguments.debugger_id), arguments.mode
    mark = restart(call, device, mode, "reset_target")
    outcome = "runs" if mode == "run" else "is halted"
    return Result(f"{device.name} was reset and {outcome}.", mode=mode, **mark)


def restart(call: Call, device: Device[Probe], mode: ResetMode, by: str) -> dict[str, Any]:
    """Reset, and return the result's field for a mark that is not exact."""
    exact = device.driver.restart(mode)
    note_halt(call, device.name, None if mode == "run" else by)
    return {} if exact else {"mark": "approximate"}


@operation(OnProbe, uses=PROBE, effect="change", tool=False, hook="recover", reported=False)
def recover_target(call: Call, arguments: OnProbe) -> Result:
    """Bring a board to a known state after a failed run, as its auto_recover says."""
    device = call.device(Probe, arguments.debugger_id)
    policy = device.config.auto_recover
    if policy == "off" or not device.allows("allow_reset"):
        reason = "auto_recover is off" if policy == "off" else "it may not be reset"
        summary = f"{device.name} was left as it is: {reason}."
        return Result(summary, attempted=False, actions=[], outcome="skipped")
    actions: list[str] = []
    try:
        state = _recover(call, device, "halt" if policy == "reset_halt" else "run", actions)
    except HilError as error:
        error.fields.update(attempted=True, actions=actions, outcome="failed")
        raise
    summary = f"{device.name} was reset and runs."
    if policy == "reset_halt":
        summary = f"{device.name} was reset and is halted; reset_target starts it."
    return Result(summary, attempted=True, actions=actions, outcome="recovered", state=state)


def _recover(call: Call, device: Device[Probe], mode: ResetMode, actions: list[str]) -> str:
    with contextlib.suppress(HilError):
        device.end_session()
    with device.exclusive():
        if device.is_open:
            with contextlib.suppress(LinkLost):  # the kernel then ends the backend's processes
                device.driver.state()
        actions.append("reap")
        restart(call, device, mode, "a failed run")
        actions.append(f"reset_{mode}")
        state = device.driver.state()
        actions.append("probe")
    if state != ("halted" if mode == "halt" else "running"):
        summary = f"{device.name} was reset to {mode}, but its core's state is {state}."
        raise HilError("reset_failed", summary, ["Check the board's power and reset line."])
    return state
