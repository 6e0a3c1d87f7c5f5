"""Matching the hardware that backends discover to entries of the config."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import attrs

from hilgate_sdk import Bench, Call, Driver, Entry, Found, HilError, Probe, Transport
from hilgate_sdk.ports import real_name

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

    def __str__(self) -> str:
        return f"{self.description} {self.serial_number or ''}".strip()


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
        by_plugin = boards.setdefault((found.serial_number or "").upper(), {})
        by_plugin.setdefault(plugin, []).append(found)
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


def find_board(call: Call, probe_id: str | None) -> Board | None:
    """The one board that is meant, or None if nothing is attached."""
    boards = attached_boards(call)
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


def no_board() -> HilError:
    hints = ["Plug the board in.", "With none, `hilgate init --sim` uses the simulated one."]
    return HilError("adapter_not_found", "No probe is attached, so nothing changed.", hints)


def is_placeholder(entry: Entry) -> bool:
    """Whether this entry is of a backend that discovers hardware, and names none yet."""
    driver, settings = entry.driver, entry.settings
    discovers = any("discover" in vars(base) for base in driver.__mro__ if base is not Driver)
    named = settings.carrier() or any(getattr(settings, key, None) for key in SELECTORS)
    return discovers and issubclass(driver, Probe | Transport) and not named


def names(keys: Keys, found: Found) -> bool:
    """Whether this entry may mean that hardware. A doubt counts as yes."""
    # A serial number overrules a path, which the next board to be plugged in inherits.
    if serial := keys.get("probe_id") or keys.get("serial_number"):
        digits = str(serial).upper().rpartition(":")[2].lstrip("0")
        return digits in (found.serial_number or "").upper()
    if path := keys.get("device") or keys.get("channel"):
        port = found.settings.get("device")
        return bool(port and _same(real_name(str(path).partition("@")[0]), real_name(port)))
    return bool(keys.get("vid") or keys.get("pid"))


def trial_config(call: Call, devices: Mapping[str, Keys]) -> dict[str, Any]:
    return {"version": 1, "workspace_root": str(call.workspace.root), "devices": devices}


def working_backend(call: Call, board: Board, hinted: str | None) -> str:
    """The backend for a new probe entry: the hinted one, else the first whose tool is installed."""
    if hinted and hinted in board.probe:
        return hinted
    for plugin, found in board.probe.items():
        trial = trial_config(call, {"dut": {"plugin": plugin, **found.settings}})
        with contextlib.suppress(HilError), Bench.open(trial, plugins=call.bench.plugins) as bench:
            if bench.call("debugger_info").ok:
                return plugin
    return next(iter(board.probe))
