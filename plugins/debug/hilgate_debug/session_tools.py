"""The operations that stop and start the core."""

from __future__ import annotations

from hilgate_debug.arguments import (
    AtLocation,
    Bounded,
    Continue,
    Load,
    OnProbe,
    RunUntil,
    Start,
    Stop,
    WithElf,
)
from hilgate_sdk import Call, Command, Probe, Result, Uses, operation

PROBE = Uses(Probe, "debugger_id")
EXECUTE = "allow_debug_execution"
_TO_START = {"attach": [], "reset_halt": ["allow_reset"], "load": ["allow_flash", "allow_reset"]}


def _check_start(call: Call, arguments: Start) -> None:
    from hilgate_debug import control

    control.check_start(call, arguments)


def _check_location(call: Call, arguments: AtLocation) -> None:
    from hilgate_debug import control

    control.check_location(call, arguments)


@operation(
    Start,
    uses=PROBE,
    permissions=lambda arguments: [EXECUTE, *_TO_START[arguments.mode]],
    effect="destructive",
    action="debug_start",
    session="starts",
    check=_check_start,
)
def debug_start_session(call: Call, arguments: Start) -> Result:
    """Halt the core and start a session, for breakpoints. Reading variables needs none."""
    from hilgate_debug import control

    return control.start(call, arguments)


@operation(
    Stop,
    uses=PROBE,
    permissions=lambda arguments: [EXECUTE] * arguments.resume,
    effect="change",
    action="debug_stop",
    session="ends",
)
def debug_stop_session(call: Call, arguments: Stop) -> Result:
    """End the session and clear its breakpoints. A halted core stays halted unless resumed."""
    from hilgate_debug import control

    return control.stop(call, arguments)


@operation(OnProbe, uses=PROBE, reported=False)
def debug_get_session_status(call: Call, arguments: OnProbe) -> Result:
    """Whether there is a debug session, and where its core is."""
    from hilgate_debug import control

    return control.status(call, arguments)


@operation(AtLocation, uses=PROBE, permissions=[EXECUTE], effect="change", session="needs")
def debug_set_breakpoint(call: Call, arguments: AtLocation) -> Result:
    """Set a breakpoint in the session."""
    from hilgate_debug import control

    return control.set_breakpoint(call, arguments)


@operation(OnProbe, uses=PROBE, reported=False)
def debug_list_breakpoints(call: Call, arguments: OnProbe) -> Result:
    """List the session's breakpoints."""
    from hilgate_debug import control

    return control.list_breakpoints(call, arguments)


@operation(OnProbe, uses=PROBE, effect="change", session="needs")
def debug_clear_breakpoints(call: Call, arguments: OnProbe) -> Result:
    """Clear all of the session's breakpoints."""
    from hilgate_debug import control

    return control.clear_breakpoints(call, arguments)


@operation(Continue, uses=PROBE, permissions=[EXECUTE], effect="change", session="needs")
def debug_continue(call: Call, arguments: Continue) -> Result:
    """Run until a breakpoint or a fault. At the timeout the core is halted."""
    from hilgate_debug import control

    return control.proceed(call, arguments)


@operation(Bounded, uses=PROBE, permissions=[EXECUTE], effect="change", session="needs")
def debug_halt(call: Call, arguments: Bounded) -> Result:
    """Halt the session's core and say where it is."""
    from hilgate_debug import control

    return control.halt(call, arguments)


@operation(OnProbe, uses=PROBE, session="needs")
def debug_get_stop_reason(call: Call, arguments: OnProbe) -> Result:
    """Why and where the session's core stopped."""
    from hilgate_debug import control

    return control.stop_reason(call, arguments)


@operation(
    RunUntil,
    uses=PROBE,
    permissions=lambda arguments: [EXECUTE, *["allow_reset"] * arguments.reset],
    effect="change",
    tool=False,
    action="run_until_breakpoint",
    command=Command("run-until", "hilgate run-until main --reset", ("location",)),
    check=_check_location,
)
def run_until(call: Call, arguments: RunUntil) -> Result:
    """Run to a function or line, and leave the core halted there."""
    from hilgate_debug import control

    return control.run_until(call, arguments)


@operation(
    Load,
    uses=PROBE,
    permissions=["allow_memory_write", EXECUTE],
    effect="destructive",
    tool=False,
    session="excludes",
    command=Command("load", "hilgate load build/ram.elf", ("image_path",)),
)
def load_ram(call: Call, arguments: Load) -> Result:
    """Run an image from RAM, leaving flash as it is."""
    from hilgate_debug import loading

    return loading.load(call, arguments)


@operation(
    WithElf,
    uses=PROBE,
    effect="change",
    hook="diagnose",
    command=Command("diagnose", "hilgate diagnose"),
)
def diagnose_crash(call: Call, arguments: WithElf) -> Result:
    """Tell whether a Cortex-M core has faulted: why, at which line, and the backtrace."""
    from hilgate_debug import crash

    return crash.diagnose(call, arguments)


SESSION_TOOLS = [
    debug_start_session,
    debug_stop_session,
    debug_get_session_status,
    debug_set_breakpoint,
    debug_list_breakpoints,
    debug_clear_breakpoints,
    debug_continue,
    debug_halt,
    debug_get_stop_reason,
    run_until,
    load_ram,
    diagnose_crash,
]
