"""Operations that look at probes and change nothing."""

from __future__ import annotations

from typing import Any

from hilgate_firmware.arguments import PROBE, OnProbe
from hilgate_sdk import Call, Command, HilError, Probe, Result, now, operation


@operation(OnProbe, uses=PROBE, command=Command("debugger-info", "hilgate debugger-info"))
def debugger_info(call: Call, arguments: OnProbe) -> Result:
    """Report the debugger's backend, program and version, without opening the probe."""
    device = call.device(Probe, arguments.debugger_id)
    facts = {
        "backend": device.plugin,
        "probe_id": getattr(device.config, "probe_id", None),
        **device.driver.describe(),
    }
    return Result(f"{device.name} uses {device.plugin}.", **facts)


@operation(OnProbe, command=Command("debugger-probes", "hilgate debugger-probes"))
def debugger_probes_list(call: Call, arguments: OnProbe) -> Result:
    """List the debug probes attached to this machine, without opening any."""
    from hilgate_sdk import usb

    probes: dict[object, dict[str, Any]] = {}
    try:
        for index, probe in enumerate(usb.attached_probes()):
            probes[probe.serial_number.upper() or index] = {
                "probe_id": probe.serial_number or None,
                "description": probe.family,
                "ports": list(probe.ports),
            }
        for backend in _configured_backends(call, arguments.debugger_id):
            for found in backend.discover():
                if probe_id := found.settings.get("probe_id"):
                    entry = {"probe_id": probe_id, "description": found.description}
                    probes.setdefault(str(probe_id).upper(), entry)
    except OSError as error:
        hint = "The list of USB devices cannot be read: check this user's access to it."
        raise HilError("probe_discovery_failed", f"Listing probes: {error}", [hint]) from None
    summary = f"{len(probes)} probe(s) found."
    return Result(summary, probes=list(probes.values()), complete=usb.sees_all())


def _configured_backends(call: Call, name: str | None) -> list[type[Probe]]:
    if name:
        entries = [call.config.select(Probe, name)]
    else:
        try:
            entries = list(call.config.devices.values())
        except HilError:  # listing probes is the step before writing a config
            return []
    return list(dict.fromkeys(e.driver for e in entries if issubclass(e.driver, Probe)))


@operation(OnProbe, uses=PROBE, session="excludes", command=Command("probe", "hilgate probe"))
def probe_target(call: Call, arguments: OnProbe) -> Result:
    """Check that the chip answers, without halting or resetting it."""
    device, started = call.device(Probe, arguments.debugger_id), now()
    state = device.driver.state()
    facts = {
        **device.driver.identify(),
        "target_detected": True,
        "backend": device.plugin,
        "state": state,
        "elapsed_ms": round((now() - started) * 1000, 1),
    }
    return Result(f"{device.name} answers; its core's state is {state}.", **facts)
