"""A run holds its devices from its start to its stop."""

from __future__ import annotations

from typing import Any

import attrs

from hilgate_sdk import (
    Call,
    Command,
    Device,
    Driver,
    HilError,
    NoArguments,
    Result,
    field,
    operation,
    suggest,
)


@attrs.frozen(kw_only=True)
class Wanted:
    kind: str = field("debugger, uart, can or power_supply.")
    id: str | None = field("Its name, if there are several of the kind.", None)
    participant: str | None = field("On a shared bus.", None)


@attrs.frozen(kw_only=True)
class RunStart:
    devices: tuple[Wanted, ...] = field("All that the run will use.", minimum=1, maximum=256)
    label: str = field("Shown to others who want the devices.", "unnamed", maximum=200)
    wait_s: float = field("How long to queue for them.", 0.0, minimum=0, maximum=900)


def _device(call: Call, wanted: Wanted) -> Device[Any]:
    drivers = [entry.driver for entry in call.config.devices.values() if not entry.problem]
    bases = {base for driver in drivers for base in driver.__mro__ if "kind" in vars(base)}
    interfaces = {vars(base)["kind"]: base for base in bases}
    if wanted.kind not in interfaces:
        summary = (
            f"No device of the kind '{wanted.kind}' is declared; {suggest(wanted.kind, interfaces)}"
        )
        raise HilError("unknown_device", summary, ["Name a kind that the config has."])
    return call.device(interfaces[wanted.kind], wanted.id, wanted.participant)


@operation(RunStart, effect="change")
def bench_run_start(call: Call, arguments: RunStart) -> Result:
    """Hold all of these devices, or none, until bench_run_stop. Others are refused meanwhile."""
    devices = [_device(call, wanted) for wanted in arguments.devices]
    call.wait_s = max(call.wait_s, arguments.wait_s)
    run = call.reserve([device.name for device in devices], arguments.label, lasting=True)
    return Result(
        f"Holding {', '.join(run.devices)}.",
        run_label=run.label,
        declared_devices=run.devices,
        devices=[{"kind": d.kind, "id": d.name, "lock_key": d.identity} for d in devices],
    )


@operation(effect="change")
def bench_run_stop(call: Call, _arguments: NoArguments) -> Result:
    """End the open run and release its devices. Open sessions keep theirs."""
    if (run := call.open_run) is None:
        return Result("No run was open.", run_was_active=False, released_devices=[])
    run.release()
    kept = [name for name in run.devices if call.held().get(name)]
    released = [name for name in run.devices if name not in kept]
    result = Result(f"The run {run.label} is over.", run_was_active=True, released_devices=released)
    if kept:
        result["still_held_devices"] = kept
    return result


@operation()
def bench_run_status(call: Call, _arguments: NoArguments) -> Result:
    """Whether a run is open here, and what it holds."""
    run = call.open_run
    return Result(
        f"The run {run.label} is open." if run else "No run is open.",
        run_active=run is not None,
        run_label=run and run.label,
        declared_devices=run.devices if run else [],
        held_devices=[name for name, purpose in call.held().items() if purpose],
    )


@attrs.frozen(kw_only=True)
class Release:
    devices: tuple[str, ...] = field("The devices; by default, all that are kept warm.", ())


@operation(Release, tool=False, command=Command("release", "hilgate release", ("devices",)))
def release(call: Call, arguments: Release) -> Result:
    """Make every hilgate process close the devices that it only keeps warm, as for an IDE."""
    entries = call.config.devices.values()
    names = arguments.devices or [e.name for e in entries if e.settings.keep_warm_s]
    for name in names:
        call.device(Driver, name).disconnect()
    return Result(f"Free: {', '.join(names) or 'nothing is kept warm'}.", released=list(names))
