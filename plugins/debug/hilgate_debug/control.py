"""The debug session: starting it, its breakpoints, running and halting."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from hilgate_debug import stops
from hilgate_debug.arguments import AtLocation, Bounded, Continue, OnProbe, RunUntil, Start, Stop
from hilgate_debug.breakpoints import addresses_of, require_allowed
from hilgate_debug.session import DebugSession
from hilgate_debug.target import Target
from hilgate_sdk import INTERLOCK, Call, HilError, Result, Unmet
from hilgate_sdk.images import read_image
from hilgate_sdk.symbols.elf import Elf

_FAILURES = {
    "timeout": (
        "timeout",
        "That code is not reached, or was already passed: check the way there, or reset first.",
    ),
    "exception": ("target_exception", "The firmware faulted: correct it where the stop says."),
    "unexpected_breakpoint": (
        "unexpected_breakpoint",
        "The firmware has a BKPT there, as an assertion or semihosting does: look at that line.",
    ),
}


def _within(call: Call, seconds: float | None) -> Call:
    limited = copy.copy(call)
    limited.deadline = call.deadline.within(seconds) if seconds else call.deadline
    return limited


def _in_session(call: Call, arguments: OnProbe) -> tuple[Target, DebugSession]:
    target = Target(call, arguments.debugger_id)
    return target, target.device.require_session(DebugSession, "debug_start_session")


def _require_control(target: Target) -> None:
    target.core  # noqa: B018 - refuses a backend that cannot debug
    written = target.call.config.devices.get(target.device.name)
    if written and INTERLOCK[0] in written.granted:
        key = f"{target.device.name}.{INTERLOCK[0]}"
        summary = f"The interlock is open: debugging is refused while {key} is true."
        hint = f"Ask the operator to run `hilgate revoke {key}`."
        raise HilError("permission_denied", summary, [hint], permission=key)


def check_start(call: Call, arguments: Start) -> None:
    target = Target(call, arguments.debugger_id)
    _require_control(target)
    _named_elf(target, arguments, about_to_flash=True)  # an earlier step may be what flashes it


def _named_elf(target: Target, arguments: Start, about_to_flash: bool) -> list[Elf]:
    if not (arguments.image_path or arguments.artifact_id):
        return []
    image = read_image(target.call, target.config, arguments.image_path, arguments.artifact_id)
    return [target.elf_of(image, about_to_flash=about_to_flash)]


def check_location(call: Call, arguments: AtLocation) -> None:
    target = Target(call, arguments.debugger_id)
    _require_control(target)
    require_allowed(target, arguments.place)


def start(call: Call, arguments: Start) -> Result:
    call = _within(call, arguments.timeout_s)
    target = Target(call, arguments.debugger_id)
    device = target.device
    _require_control(target)
    with device.exclusive():
        if target.session:
            summary = f"{device.name} already has a debug session."
            raise HilError("session_already_active", summary, ["Use it, or stop it first."])
        if arguments.mode == "load":
            _named_elf(target, arguments, about_to_flash=True)
            image = {"image_path": arguments.image_path, "artifact_id": arguments.artifact_id}
            call.run("flash_firmware", {"debugger_id": device.name, **image})
        elfs = _named_elf(target, arguments, about_to_flash=False) or list(target.require_elfs())
        target.prove(elfs[0])
        session = DebugSession(arguments.mode, elfs)
        with _begun(target, session, reset=arguments.mode != "attach") as stop:
            shown = _shown(session, stop)
    return Result(f"Session started. {stops.in_words(stop)}", mode=session.mode, session=shown)


@contextlib.contextmanager
def _begun(target: Target, session: DebugSession, reset: bool) -> Iterator[stops.Stop]:
    """Start the session with a halted core. It ends again if anything inside this fails."""
    target.device.start_session(session)
    try:
        target.elfs = session.elfs
        if reset:
            target.core.restart("halt")
        else:
            target.core.halt()
        yield stops.record_stop(target, session, "reset" if reset else "halted")
    except BaseException:
        target.device.end_session()
        raise


def _shown(session: DebugSession, stop: stops.Stop | None) -> dict[str, Any]:
    return {
        "session_id": session.id,
        "status": "halted" if stop else "running",
        "mode": session.mode,
        "artifact": {"path": session.elfs[0].path, "sha256": session.elfs[0].sha256},
        "breakpoints": [each.shown() for each in session.breakpoints],
        "stop_reason": stop,
    }


def stop(call: Call, arguments: Stop) -> Result:
    target = Target(call, arguments.debugger_id)
    device = target.device
    with device.exclusive():
        if not target.session:
            return Result("There was no debug session.", active=False, status="stopped")
        device.end_session()
        if arguments.resume:
            device.driver.resume()
            target.left_halted(None)
        state = device.driver.state()
    return Result(
        f"Session ended. The core is {state}.",
        active=False,
        status="stopped",
        core=state,
        safe_state_confirmed=state != "unknown",
    )


def status(call: Call, arguments: OnProbe) -> Result:
    target = Target(call, arguments.debugger_id)
    if (session := target.session) is None:
        return Result("There is no debug session.", active=False, status="stopped")
    shown = _shown(session, stop := stops.current_stop(target, session))
    summary = stops.in_words(stop) if stop else "The core is running."
    return Result(summary, active=True, status=shown["status"], session=shown)


def set_breakpoint(call: Call, arguments: AtLocation) -> Result:
    target, session = _in_session(call, arguments)
    addresses = addresses_of(target, arguments.place)
    with target.device.exclusive():
        added = session.add(target.device, str(arguments.place), addresses)
    return Result(f"Breakpoint {added.id} is at {added.location}.", breakpoint=added.shown())


def list_breakpoints(call: Call, arguments: OnProbe) -> Result:
    session = Target(call, arguments.debugger_id).session
    shown = [each.shown() for each in session.breakpoints] if session else []
    return Result(f"Breakpoints: {len(shown)}.", active=bool(session), breakpoints=shown)


def clear_breakpoints(call: Call, arguments: OnProbe) -> Result:
    target, session = _in_session(call, arguments)
    with target.device.exclusive():
        stops.current_stop(target, session)  # while its breakpoint can still explain it
        count = len(session.breakpoints)
        session.remove(target.device, session.breakpoints)
    return Result(f"Breakpoints cleared: {count}.", cleared=count)


def _stopped(stop: stops.Stop, **fields: Any) -> Result:
    return Result(stops.in_words(stop), stop_reason=stop["stop_reason"], stop=stop, **fields)


def _failure(stop: stops.Stop, error_type: str | None = None, lead: str = "") -> Unmet:
    reason = stop["stop_reason"]
    usual, hint = _FAILURES.get(reason, ("unexpected_stop", "It stopped earlier: continue it."))
    summary = lead + stops.in_words(stop)
    fields = {"stop_reason": reason, "stop": stop, "halt_confirmed": True}
    return Unmet(error_type or usual, summary, [hint], **fields)


def proceed(call: Call, arguments: Continue) -> Result:
    target, session = _in_session(call, arguments)
    with target.device.exclusive():
        # A stop that nobody has seen yet is the answer, and running on would lose it.
        seen = session.stop
        if (stop := stops.current_stop(target, session)) is seen:
            stop = None
            stops.resume(target, session)
    if stop is None and not arguments.wait:
        return Result("The core is running. Call debug_continue to wait.", status="running")
    stop = stop or stops.wait(target, session, arguments.timeout_s)
    if stop["stop_reason"] in _FAILURES:
        raise _failure(stop)
    return _stopped(stop)


def halt(call: Call, arguments: Bounded) -> Result:
    target, session = _in_session(_within(call, arguments.timeout_s), arguments)
    return _stopped(stops.halt(target, session, "halted"))


def stop_reason(call: Call, arguments: OnProbe) -> Result:
    target, session = _in_session(call, arguments)
    if (stop := stops.current_stop(target, session)) is None:
        summary = "The core is running, so it has no stop reason."
        raise HilError("stop_reason_not_available", summary, ["Halt it, or wait for a stop."])
    if stop["stop_reason"] in ("exception", "unexpected_breakpoint"):
        return _stopped(stop, target_ok=False, target_error_type=_failure(stop).error_type)
    return _stopped(stop, target_ok=True)


def run_until(call: Call, arguments: RunUntil) -> Result:
    target = Target(call, arguments.debugger_id, arguments.image_path)
    _require_control(target)
    location, device = str(arguments.place), target.device
    addresses = addresses_of(target, arguments.place)
    tidy = Target(call.cleanup(), device.name).device
    with contextlib.ExitStack() as afterwards:
        with device.exclusive():
            if (session := target.session) is None:
                session = DebugSession("attach", list(target.elfs))
                afterwards.enter_context(_begun(target, session, arguments.reset))
                afterwards.callback(tidy.end_session)
            elif arguments.reset:
                target.core.restart("halt")
            stops.current_stop(target, session)
            # After a reset the core is at the start already, and would only run off it.
            arrived = arguments.reset and target.pc() in addresses
            wanted = session.add(device, location, addresses)
            afterwards.callback(session.remove, tidy, [wanted])
            if arrived:
                stops.record_stop(target, session, "reset")
            else:
                stops.resume(target, session)
        stop = stops.wait(target, session, arguments.timeout_s)
    if stop.get("breakpoint_id") != wanted.id:
        kept = stop["stop_reason"] in ("timeout", "exception")
        raise _failure(stop, None if kept else "unexpected_stop", f"{location} was not reached. ")
    return _stopped(stop, location=location)
