"""Writing a project's first config, and fitting one that exists to another board."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from hilgate_onboarding import binding, discovery, editing, generating, importing
from hilgate_onboarding.settings import in_force
from hilgate_sdk import PROJECT_PERMISSIONS, Call, Entry, HilError, Probe, Result
from hilgate_sdk.schema import declared_fields

PLACEHOLDERS = """\
#
# A probe with no probe_id and a port with no device are placeholders. Plug the board in and run
# `hilgate adopt-hardware` to fill them in, or `hilgate init --sim` to use the simulated board.
"""


def described(call: Call, summary: str, *, created: bool, **fields: Any) -> Result:
    config = call.config
    result = Result(summary, created=created, path=str(config.path), **fields)
    result["devices"] = {name: entry.plugin for name, entry in config.devices.items()}
    result["permissions"] = in_force(config)
    if unbound := [e.name for e in config.devices.values() if discovery.is_placeholder(e)]:
        result["placeholders"] = unbound
        result["next_step"] = (
            f"No hardware is named for {', '.join(unbound)}. Plug the board in and run `hilgate "
            "adopt-hardware` (project_config_adopt_hardware), or use the simulated board with "
            "`hilgate init --sim` (project_config_create with sim)."
        )
    elif any(map(generating.is_simulated, config.devices.values())):
        result["next_step"] = (
            "Tests run on the simulated board. For a real one, the operator plugs it in and runs "
            "`hilgate init --force`."
        )
    return result


def create(call: Call, probe_id: str | None, sim: bool) -> Result:
    if sim:
        _write(call, generating.simulated_devices(call))
        return described(call, "Created a config for the simulated board.", created=True)
    board = discovery.find_board(call, probe_id)
    _write(call, generating.real_devices(call, board), "" if board and board.port else PLACEHOLDERS)
    _warn_of_an_assumed_chip(call)
    summary = f"Created a config for {board}." if board else "Created a config, but found no probe."
    return described(call, summary, created=True)


def _write(call: Call, devices: generating.Devices, header: str = "") -> None:
    permissions = dict.fromkeys(PROJECT_PERMISSIONS, True)
    editing.create(call, {"devices": devices, "permissions": permissions}, header)


def _warn_of_an_assumed_chip(call: Call) -> None:
    for entry in call.config.devices.values():
        if script := getattr(entry.settings, "target_cfg", None):
            call.warnings.append(
                f"The chip was not identified: {entry.name}.target_cfg is {script}. "
                "For another chip, the operator must set it in the config."
            )


def import_from(call: Call, source: Path) -> Result:
    converted = importing.convert(call, source)
    editing.create(call, converted.keys)
    summary = f"Imported {source}, with {len(converted.not_carried)} key(s) not carried."
    return described(call, summary, created=True, not_carried=converted.not_carried)


def regenerate(call: Call, probe_id: str | None, sim: bool, *, force: bool) -> Result:
    """Without `force`, which is the operator's alone, it only fills in placeholders."""
    editing.refuse_in_open_run(call)
    before = list(call.config.devices)
    if sim:
        summary = _use_the_simulated_board(call, force)
    elif board := discovery.find_board(call, probe_id):
        summary = _use_board(call, board, force)
    elif force:  # a success would leave the operator testing the simulated board, or the old one
        raise discovery.no_board()
    else:
        summary = "No probe is attached, so nothing changed."
    dropped = [name for name in before if name not in call.config.devices]
    return described(call, summary, created=False, dropped_entries=dropped)


def _entries(call: Call) -> list[Entry]:
    return [entry for entry in call.config.devices.values() if "/" not in entry.name]


def _use_board(call: Call, board: discovery.Board, force: bool) -> str:
    probes = [entry for entry in _entries(call) if issubclass(entry.driver, Probe)]
    if force and probes and all(map(generating.is_simulated, probes)):
        return _leave_the_simulated_board(call, board)
    adoption = binding.adopt(call, board, rebind=force)
    if force and not adoption.on_the_board:
        summary = f"No entry has a backend and settings that fit the attached {board}."
        raise HilError("hardware_mismatch", summary, [f"Edit {call.config.path}."])
    if not adoption.on_the_board:
        raise binding.mismatch(board)
    editing.change(call, adoption.changes)
    return f"Bound {', '.join(adoption.carried) or 'nothing new'}. Permissions are as they were."


def _leave_the_simulated_board(call: Call, board: discovery.Board) -> str:
    simulated = list(filter(generating.is_simulated, _entries(call)))
    devices = generating.real_devices(call, board)
    changes = generating.turn_into(call, devices, simulated)
    # New entries get no permissions here, and a simulated one that stayed would pass real plans.
    changes = {key: value for key, value in changes.items() if len(key) > 2}
    turned = {key[1] for key in changes}
    changes |= {("devices", e.name): None for e in simulated if e.name not in turned}
    _change_with_a_copy(call, changes)
    _warn_of_an_assumed_chip(call)
    return f"The config uses {board}. Permissions are as they were."


def _use_the_simulated_board(call: Call, force: bool) -> str:
    entries = _entries(call)
    real = [entry for entry in entries if not generating.is_simulated(entry)]
    if real or not entries:
        changes = generating.turn_into(call, generating.simulated_devices(call), entries)
        if not force and (in_use := [e.name for e in real if _is_set_up(call, e, changes)]):
            summary = f"The config is set up for real hardware ({', '.join(in_use)}), which stays."
            hint = "The operator can replace it with `hilgate init --sim --force`."
            raise HilError("hardware_mismatch", summary, [hint])
        _change_with_a_copy(call, changes)
    return "The config uses the simulated board."


def _is_set_up(call: Call, entry: Entry, changes: editing.Changes) -> bool:
    """Whether it means real hardware now, or these changes would lose what the operator set."""
    if not discovery.is_placeholder(entry):
        return True
    if issubclass(entry.driver, Probe) and discovery.attached_boards(call):
        return True  # with no probe_id, it is the attached probe
    return any(
        ("devices", entry.name, name) in changes
        and not setting.metadata.get("editable")
        and getattr(entry.settings, name) != setting.default
        for name, setting in declared_fields(type(entry.settings)).items()
    )


def _change_with_a_copy(call: Call, changes: editing.Changes) -> None:
    copy = editing.set_aside(call)
    editing.change(call, changes)
    call.warnings.append(f"The earlier config is kept as {copy}.")
