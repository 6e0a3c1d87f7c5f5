"""Matching the hardware that backends discover to entries of the config."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Any

import attrs

from hilgate_sdk import Bench, Call, Driver, Found, HilError, Probe, Transport

Keys = Mapping[str, Any]

SELECTORS = ("probe_id", "device", "serial_number", "vid", "pid")
PREFERRED = ("openocd", "pyocd", "cubeprog", "serial")


@attrs.frozen
class Board:
    """One probe, and the serial port on the same USB device, as each backend would name them."""

    serial_number: str | None
    description: str
    probe: Mapping[str, Found]
    port: Mapping[str, Found]


def _sightings(call: Call, interface: type[Driver]) -> list[tuple[str, Found]]:
    backends = call.bench.plugins.backends()
    sightings = []
    for plugin in [*PREFERRED, *sorted(set(backends) - set(PREFERRED))]:
        if plugin in backends and issubclass(backends[plugin], interface):
            with contextlib.suppress(Exception):  # a broken backend fails only its own devices
                sightings += [(plugin, found) for found in backends[plugin].discover()]
    return sightings


def _same(first: object, second: object) -> bool:
    return str(first).upper() == str(second).upper()


def attached_boards(call: Call) -> list[Board]:
    ports, boards = _sightings(call, Transport), dict[str, dict[str, list[Found]]]()
    for plugin, found in _sightings(call, Probe):
        boards.setdefault((found.serial_number or "").upper(), {}).setdefault(plugin, []).append(
            found
        )
    attached = []
    for serial, by_plugin in boards.items():
        own = [(p, found) for p, found in ports if serial and _same(found.serial_number, serial)]
        probe = {plugin: found[0] for plugin, found in by_plugin.items()}
        first = next(iter(probe.values()))
        # Of two ports on one probe, either may be the console.
        board = Board(
            first.serial_number, first.description, probe, dict(own) if len(own) == 1 else {}
        )
        attached += [board] * max(map(len, by_plugin.values()))
    return attached


def choose(boards: list[Board], probe_id: str | None) -> Board | None:
    """The one board that is meant, or None if nothing is attached."""
    serials = [board.serial_number for board in boards]
    listed = ", ".join(serial or "one with no serial number" for serial in serials) or "none"
    fitting = [b for b in boards if probe_id is None or _same(b.serial_number, probe_id)]
    if probe_id is not None and not fitting:
        summary = f"No probe {probe_id} is attached. Attached: {listed}."
        raise HilError(
            "adapter_not_found", summary, ["Plug it in, or name another."], probe_ids=serials
        )
    if len(fitting) > 1:
        summary = f"{len(fitting)} probes are attached, and nothing is guessed: {listed}."
        hint = "Ask the operator which is this project's, and give it as probe_id (--probe-id)."
        raise HilError("ambiguous_hardware", summary, [hint], probe_ids=serials)
    return fitting[0] if fitting else None


def is_placeholder(call: Call, keys: Keys) -> bool:
    """Whether this entry is of a backend that discovers hardware, and names none yet."""
    driver = call.bench.plugins.backends().get(keys["plugin"])
    discovers = driver and any("discover" in vars(b) for b in driver.__mro__ if b is not Driver)
    if not (driver and discovers and issubclass(driver, Probe | Transport)):
        return False
    return not any(keys.get(selector) for selector in SELECTORS)


def names(keys: Keys, found: Found) -> bool:
    """Whether this entry may mean that hardware. A doubt counts as yes."""
    serial = (found.serial_number or "").upper()
    for value in (keys.get("probe_id"), keys.get("serial_number")):
        if value and serial and str(value).upper().rpartition(":")[2].lstrip("0") in serial:
            return True
    paths = keys.get("device"), found.settings.get("device")
    if all(paths) and _same(*map(os.path.realpath, paths)):
        return True
    return bool(keys.get("vid") or keys.get("pid")) and not keys.get("serial_number")


def working_backend(call: Call, board: Board, hinted: str | None) -> str:
    """The backend for a new probe entry: the hinted one, else the first whose tool is installed."""
    if hinted and hinted in board.probe:
        return hinted
    for plugin, found in board.probe.items():
        devices = {"dut": {"plugin": plugin, **found.settings}}
        trial = {"version": 1, "workspace_root": str(call.workspace.root), "devices": devices}
        with contextlib.suppress(HilError), Bench.open(trial, plugins=call.bench.plugins) as bench:
            if bench.call("debugger_info").ok:
                return plugin
    return next(iter(board.probe))
