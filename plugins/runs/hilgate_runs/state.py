"""The state of the bench, found without changing it."""

from __future__ import annotations

from typing import Any

from hilgate_sdk import (
    Call,
    Command,
    Driver,
    HilError,
    NoArguments,
    Probe,
    Result,
    holder,
    operation,
)


def _holder(call: Call, name: str) -> dict[str, Any] | None:
    try:
        device = call.device(Driver, name)
    except HilError as error:
        return error.fields.get("holder")  # a plan in this process has it
    resource = device.config.resource_id
    try:
        return holder(device.identity) or (holder(f"resource:{resource}") if resource else None)
    except HilError:
        return None  # what is not attached is not held


def _leases(call: Call) -> dict[str, dict[str, Any]]:
    found = {name: _holder(call, name) for name in call.config.devices}
    return {name: record for name, record in found.items() if record is not None}


@operation(command=Command("lease-status", "hilgate lease-status"))
def hardware_lease_status(call: Call, _arguments: NoArguments) -> Result:
    """Who holds this project's devices, and whether a quarantine blocks them."""
    leases, incident = _leases(call), call.chain.incident() or {}
    held = [name for name, record in leases.items() if record.get("purpose")]
    summary = f"Held: {', '.join(held)}." if held else "No device is held."
    return Result(
        f"Quarantined: {incident['reason']}. {summary}" if incident else summary,
        bench_held=bool(held),
        held_devices=held,
        holders=leases,
        blocked=bool(incident),
        incident_stands=bool(incident),
        quarantine_id=incident.get("quarantine_id"),
        cleanup_reasons=[incident["reason"]] if incident else [],
    )


@operation(tool=False, command=Command("status", "hilgate status"))
def status(call: Call, _arguments: NoArguments) -> Result:
    """Show the config, each device and its holder, and each core's state. Changes nothing."""
    config, leases = call.config, _leases(call)
    devices, faults = [], []
    for name, entry in config.devices.items():
        row: dict[str, Any] = {"device": name, "backend": entry.plugin}
        if (record := leases.get(name, {})).get("purpose"):
            row["held_by"] = f"process {record.get('pid')}, for {record['purpose']}"
        try:
            if call.device(Driver, name).supports(Probe):
                probe = call.device(Probe, name)
                row["probe"] = probe.identity.removeprefix("probe:")
                row["core"] = probe.driver.state()
        except HilError as error:
            if error.error_type != "device_busy":
                row["problem"] = error.error_type
                faults.append(error)
        devices.append(row)
    facts: dict[str, Any] = {
        "config": str(config.path),
        "workspace": str(config.workspace),
        "devices": devices,
    }
    facts |= {"leases": leases, **(call.chain.incident() or {})}
    if faults:
        raise HilError(faults[0].error_type, faults[0].summary, faults[0].causes, **facts)
    cores = [f"{row['device']} is {row['core']}" for row in devices if "core" in row]
    return Result(f"{'; '.join([f'{len(devices)} device(s)', *cores])}.", **facts)
