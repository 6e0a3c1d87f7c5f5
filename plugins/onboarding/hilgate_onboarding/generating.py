"""A new config from the attached hardware, and binding the placeholders of an existing one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from hilgate_onboarding import editing
from hilgate_onboarding.discovery import (
    SELECTORS,
    Board,
    Keys,
    is_placeholder,
    names,
    working_backend,
)
from hilgate_onboarding.hints import EXAMPLE, hint_for
from hilgate_sdk import INTERLOCK, Call, Driver, Found, HilError, Probe, Transport

SIMULATED = {"dut": "sim", "dut_uart": "sim_uart", "dut_can": "sim_can"}


def _all_permissions(driver: type[Driver]) -> dict[str, bool]:
    return {name: name not in INTERLOCK for name in driver.permissions}


def new_devices(call: Call, board: Board | None) -> dict[str, Any]:
    """Entries for this board, with a placeholder for whatever of it was not found."""
    devices, left = {}, []
    for interface, name, plugin in ((Probe, "dut", "openocd"), (Transport, "dut_uart", "serial")):
        hint = hint_for(call, interface, name)
        found = {} if board is None else board.probe if interface is Probe else board.port
        if board and interface is Probe:
            plugin = working_backend(call, board, hint.keys.get("plugin"))
        elif found:
            plugin = next(iter(found))
        driver = call.bench.plugins.backend(plugin)
        entry = {
            "plugin": plugin,
            **hint.taken(driver),
            **(found[plugin].settings if found else {}),
        }
        left += hint.left(entry, driver)
        devices[hint.name] = entry | {"permissions": _all_permissions(driver)}
    if left:
        call.warnings.append(f"Only the operator can copy these from {EXAMPLE}: {', '.join(left)}.")
    return devices


def _simulated(call: Call) -> Iterator[tuple[str, dict[str, Any], type[Driver]]]:
    for name, plugin in SIMULATED.items():
        driver = call.bench.plugins.backend(plugin)
        interface = next(base for base in driver.__mro__ if "kind" in vars(base))
        hint = hint_for(call, interface, name)
        entry = {"plugin": plugin, **hint.taken(driver), "permissions": _all_permissions(driver)}
        yield hint.name, entry, driver


def simulated_devices(call: Call) -> dict[str, Any]:
    return {name: entry for name, entry, _ in _simulated(call)}


def simulate(call: Call) -> editing.Changes:
    """Turn the first entry of each kind into the simulated board's, keeping its restrictions."""
    devices, changes = editing.written(call)["devices"], dict[editing.Key, Any]()
    for name, entry, driver in _simulated(call):
        kinds = {
            other: getattr(call.config.devices[other].driver, "kind", None) for other in devices
        }
        if existing := next((other for other in devices if kinds[other] == driver.kind), None):
            known = {"permissions", *attrs.fields_dict(driver.config_class)}
            changes |= {("devices", existing, k): None for k in devices[existing] if k not in known}
            changes["devices", existing, "plugin"] = entry["plugin"]
        elif name not in devices:
            changes["devices", name] = entry
    return changes


@attrs.define
class Adoption:
    """What binding a board would do to each entry."""

    changes: dict[editing.Key, Any] = attrs.Factory(dict)
    carried: list[str] = attrs.Factory(list)
    already_current: list[str] = attrs.Factory(list)
    kept: list[str] = attrs.Factory(list)  # bound to other hardware
    unavailable: list[str] = attrs.Factory(list)


def adopt(
    call: Call,
    board: Board | None,
    chosen: tuple[str | None, str | None] = (None, None),
    *,
    rebind: bool = False,
) -> Adoption:
    """Bind placeholders to hardware that no other entry names.

    An entry that names hardware keeps it, or its permissions would move to another device. Only
    the operator can `rebind` it.
    """
    devices, adoption = editing.written(call)["devices"], Adoption()
    sightings: list[Mapping[str, Found]] = [board.probe, board.port] if board else [{}, {}]
    for interface, wanted, found in zip((Probe, Transport), chosen, sightings, strict=True):
        ours = [n for n in devices if issubclass(call.config.devices[n].driver, interface)]
        owners = [
            name
            for name, keys in devices.items()
            if (name in ours or not issubclass(call.config.devices[name].driver, Probe | Transport))
            and any(names(keys, each) for each in found.values())
        ]
        if wanted is not None:
            ours = [call.config.select(interface, wanted).name]
        open_ones = [n for n in ours if is_placeholder(call, devices[n])]
        candidates = open_ones or (ours if rebind else [])
        if owners:
            adoption.already_current += [name for name in ours if name in owners]
            adoption.unavailable += open_ones
        elif len(candidates) > 1 and found:
            summary = f"The board could be any of {', '.join(candidates)}."
            raise HilError("ambiguous_hardware", summary, ["Name the entry to bind."])
        elif candidates and (sighting := _fitting(devices[candidates[0]], found)):
            settings = dict.fromkeys(set(SELECTORS) & set(devices[candidates[0]])) | dict(
                sighting.settings
            )
            adoption.changes |= {("devices", candidates[0], k): v for k, v in settings.items()}
            adoption.carried += candidates
        else:
            adoption.unavailable += open_ones
        adoption.kept += [n for n in ours if n not in (*open_ones, *owners, *adoption.carried)]
        if interface is Probe and ours and not {*adoption.carried, *adoption.already_current}:
            # The board is not this project's, so neither is its port.
            sightings[1] = {}
    return adoption


def _fitting(keys: Keys, found: Mapping[str, Found]) -> Found | None:
    """The sighting by this entry's backend, unless the entry describes another kind of adapter."""
    sighting = found.get(keys["plugin"])
    if sighting is None or not any(sighting.settings.get(key) for key in SELECTORS):
        return None
    described = {k: v for k, v in sighting.settings.items() if k in keys and k not in SELECTORS}
    return sighting if all(keys[k] == str(v) for k, v in described.items()) else None
