"""A fault in words, with the line that caused it."""

from __future__ import annotations

from typing import Any

from hilgate_debug.arguments import WithElf
from hilgate_debug.cortex_m import FaultStatus, SystemState, fault_status, system_state
from hilgate_debug.target import Target
from hilgate_sdk import Call, HilError, LinkLost, Result


def diagnose(call: Call, arguments: WithElf) -> Result:
    target = Target(call, arguments.debugger_id, arguments.image_path)
    target.require_unrestricted("Reading the crash state")
    with target.device.exclusive():
        if (state := system_state(target)) is None:
            summary = "The core is not a Cortex-M, and only those faults can be decoded."
            raise HilError("not_supported", summary, ["Halt it, and read its trap registers."])
        if state.fault:
            return describe(target, state)
        causes = fault_status(target).causes if state.has_status else {}
    if causes:
        summary = f"The core is in no fault now. Since its reset, {'; '.join(causes.values())}."
        return Result(summary, faulted=False, earlier_faults=list(causes))
    # A core that stays in one has met an interrupt with no handler, or one that never ends.
    interrupt = f" It is handling IRQ {state.exception - 16}." if state.exception >= 16 else ""
    return Result(f"The core has not faulted.{interrupt}", faulted=False)


def describe(target: Target, state: SystemState) -> Result:
    """All that the permissions, the backend and the ELF let us tell of a faulted core."""
    status = fault_status(target) if state.has_status else FaultStatus()
    fields: dict[str, Any] = {"faulted": True, "found": True, "fault": state.fault}
    reasons, where = list(status.causes.values()), ""
    if state.has_status:
        fields |= {"flags": list(status.causes), "cfsr": f"{status.cfsr:#010x}"}
        fields["hfsr"] = f"{status.hfsr:#010x}"
    if status.address is not None:
        fields["fault_address"] = f"{status.address:#010x}"
    try:
        if status.lost_its_frame:
            summary = "The core could not save where it was."
            raise HilError("no_backtrace", summary, ["Give the stack more room."])
        where, jumped_to = _locate(target, state, fields)
        if jumped_to is not None:
            fields["jumped_to"] = f"{jumped_to:#010x}"
            wild = f"it had gone to {jumped_to:#010x}, which is not code of the ELF"
            reasons = [wild, *reasons] if jumped_to else ["it called a null function pointer"]
    except HilError as error:
        if isinstance(error, LinkLost):
            raise
        fields["no_backtrace"] = " ".join([error.summary, *error.causes[:1]])
    summary = f"{state.fault}{where}: {'; '.join(reasons) or 'the core does not say why'}"
    address = f" ({fields['fault_address']})" if status.address is not None else ""
    return Result(f"{summary}{address}.", **fields)


def _locate(target: Target, state: SystemState, fields: dict[str, Any]) -> tuple[str, int | None]:
    from hilgate_debug.backtrace import find_crash, spoken

    target.require_elfs()
    target.core  # noqa: B018 - a backend that cannot halt says so here
    with target.paused(may_halt=True):
        crash = find_crash(target, state.locked_up)
    if crash is None:
        summary = "The stack does not show where the fault came from."
        hint = "It overflowed or is corrupt, or the handler has no debug data: compile with -g."
        raise HilError("no_backtrace", summary, [hint])
    target.call.detail["registers_at_fault"] = crash.registers
    fields["backtrace"] = crash.backtrace
    if not crash.backtrace:
        return "", crash.jumped_to
    top = crash.backtrace[0]
    fields |= {key: top[key] for key in ("function", "file", "line") if key in top}
    return f" {spoken(top)}", crash.jumped_to
