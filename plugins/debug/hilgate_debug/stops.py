"""Waiting for the core to stop, and telling why it did."""

from __future__ import annotations

from typing import Any

from hilgate_debug.backtrace import frames_at, spoken
from hilgate_debug.cortex_m import system_state
from hilgate_debug.crash import describe
from hilgate_debug.session import DebugSession
from hilgate_debug.target import Target
from hilgate_sdk import HilError, LinkLost, now
from hilgate_sdk.sessions import BY_A_DEBUGGER

Stop = dict[str, Any]
FIRST_POLL_S = 0.001
LONGEST_POLL_S = 0.02
# A handler that deals with its fault and returns has done so by then.
FAULT_LASTS_S = 0.05


def record_stop(target: Target, session: DebugSession, otherwise: str) -> Stop:
    """Note why the halted core is where it is: for a breakpoint, a fault, or `otherwise`."""
    pc, state = target.pc(), system_state(target)
    stop: Stop = {"stop_reason": otherwise}
    if hit := session.breakpoint_at(pc):
        stop = {"stop_reason": "breakpoint_hit", "breakpoint_id": hit.id}
    elif state and state.fault:
        stop = {"stop_reason": "exception", "exception_type": state.fault.lower()}
    try:
        if hit or not target.restricted:
            frames = frames_at(target, pc)
            # A function can start with the inlined code of another.
            named = (f for f in frames if hit and f.get("function") == hit.location.split(":")[-1])
            stop["frame"] = next(named, frames[0])
    except HilError as error:
        if isinstance(error, LinkLost):
            raise
        target.call.warnings.append(error.summary)
        stop["frame"] = {"address": f"{pc:#010x}"}
    if state and "exception_type" in stop and not target.restricted:
        crash = describe(target, state)
        stop["crash"] = {
            key: part for key, part in crash.items() if key not in ("ok", "faulted", "found")
        }
    session.stop, session.stopped_at = stop, pc
    target.left_halted(BY_A_DEBUGGER)
    return stop


def current_stop(target: Target, session: DebugSession) -> Stop | None:
    """None while the core runs."""
    with target.device.exclusive():
        if target.device.driver.state() != "halted":
            session.stop = None
            return None
        return session.stop or record_stop(target, session, "unexpected_breakpoint")


def halt(target: Target, session: DebugSession, reason: str) -> Stop:
    with target.device.exclusive():
        if stop := current_stop(target, session):
            return stop
        target.core.halt()
        return record_stop(target, session, reason)


def resume(target: Target, session: DebugSession) -> None:
    """Only from a stop that was seen: a core that ran just now may be at a breakpoint already."""
    with target.device.exclusive():
        if session.stop:
            target.core.resume()
        session.stop = None
        target.left_halted(None)


def wait(target: Target, session: DebugSession, seconds: float | None) -> Stop:
    """Until it stops, faults or the time is up. Between polls the probe is free for other calls."""
    deadline = target.call.deadline
    # A poll that a cancellation cut off would cost the link, and so the session.
    steady = Target(target.call.cleanup(), target.device.name)
    give_up_at = now() + (target.config.timeout_s if seconds is None else seconds)
    pause, look_at, was_faulted = FIRST_POLL_S, now(), False
    while True:
        with steady.device.exclusive():
            if steady.session is not session:
                summary = "The session ended while the core ran."
                raise HilError("session_not_active", summary, ["Start another session."])
            if stop := current_stop(steady, session):
                return stop
            if now() >= give_up_at:
                return halt(steady, session, "timeout")
            if now() >= look_at:
                faulted = bool((state := system_state(steady)) and state.fault)
                if faulted and was_faulted:
                    return halt(steady, session, "halted")
                look_at, was_faulted = now() + FAULT_LASTS_S, faulted
        deadline.sleep(min(pause, max(0.0, give_up_at - now())))
        pause = min(2 * pause, LONGEST_POLL_S)


def in_words(stop: Stop) -> str:
    where = f" {spoken(stop['frame'])}" if "frame" in stop else ""
    if stop["stop_reason"] == "exception":
        return str(stop.get("crash", {}).get("summary", "The core has faulted."))
    lead = {
        "breakpoint_hit": f"Stopped at breakpoint {stop.get('breakpoint_id')}",
        "unexpected_breakpoint": "The core stopped, on none of our breakpoints,",
        "timeout": "No breakpoint was reached in time; halted",
        "reset": "Halted after a reset",
    }.get(stop["stop_reason"], "Halted")
    return f"{lead if where else lead.rstrip(',')}{where}."
