"""New entries for a real or the simulated board, and turning one kind into the other."""

from __future__ import annotations

from typing import Any

from hilgate_onboarding import editing
from hilgate_onboarding.discovery import Board, working_backend
from hilgate_onboarding.hints import EXAMPLE, example_devices, hint_for
from hilgate_sdk import INTERLOCK, Bus, Call, Driver, Entry, Probe, Transport
from hilgate_sdk.schema import declared_fields

Devices = dict[str, dict[str, Any]]

_SIMULATED = (
    (Probe, "dut", "sim"),
    (Transport, "dut_uart", "sim_uart"),
    (Bus, "dut_can", "sim_can"),
)


def is_simulated(entry: Entry) -> bool:
    return entry.plugin in ("sim", "sim_uart", "sim_can", "sim_power")


def _permissions(driver: type[Driver]) -> dict[str, Any]:
    return {"permissions": {name: name not in INTERLOCK for name in driver.permissions}}


def real_devices(call: Call, board: Board | None) -> Devices:
    """Entries for this board, with a placeholder for whatever of it was not found."""
    probe, port = hint_for(call, Probe, "dut"), hint_for(call, Transport, "dut_uart")
    probe_plugin = working_backend(call, board, probe.keys.get("plugin")) if board else "openocd"
    probes, ports = (board.probe, board.port) if board else ({}, {})
    devices, left = {}, []
    for hint, plugin, sightings in (
        (probe, probe_plugin, probes),
        (port, next(iter(ports), "serial"), ports),
    ):
        driver = call.bench.plugins.backend(plugin)
        found = sightings[plugin].settings if sightings else {}
        entry = {"plugin": plugin, **hint.taken(call, plugin), **found}
        left += hint.left(entry, driver)
        devices[hint.name] = entry | _permissions(driver)
    _tell_what_is_left(call, devices, left)
    return devices


def simulated_devices(call: Call) -> Devices:
    devices = {}
    for interface, name, plugin in _SIMULATED:
        hint, driver = hint_for(call, interface, name), call.bench.plugins.backend(plugin)
        devices[hint.name] = {"plugin": plugin, **hint.taken(call, plugin), **_permissions(driver)}
    _tell_what_is_left(call, devices, [])
    return devices


def _tell_what_is_left(call: Call, devices: Devices, keys: list[str]) -> None:
    if left := keys + [name for name in example_devices(call) if name not in devices]:
        call.warnings.append(f"Only the operator can copy these from {EXAMPLE}: {', '.join(left)}.")


def turn_into(call: Call, devices: Devices, replaceable: list[Entry]) -> dict[editing.Key, Any]:
    """Give each new backend to the first old entry of its kind, which keeps its restrictions."""
    written, changes = editing.written(call)["devices"], dict[editing.Key, Any]()
    for name, new in devices.items():
        driver = call.bench.plugins.backend(new["plugin"])
        old = next((e for e in replaceable if getattr(e.driver, "kind", "") == driver.kind), None)
        if old is None:
            changes |= {} if name in written else {("devices", name): new}
            continue
        known = {"plugin", "permissions", *declared_fields(driver.config_class)}
        keys: dict[str, Any] = {key: None for key in written[old.name] if key not in known}
        keys |= {k: v for k, v in new.items() if k not in (*written[old.name], "permissions")}
        keys["plugin"] = new["plugin"]
        changes |= {("devices", old.name, key): value for key, value in keys.items()}
    return changes
