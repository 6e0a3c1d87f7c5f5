"""Creating the config, for the operator and for an agent."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import attrs

from hilgate_onboarding import editing
from hilgate_onboarding.settings import in_force
from hilgate_onboarding.terminal import confirmed
from hilgate_sdk import PROJECT_PERMISSIONS, Call, Command, HilError, Result, field, operation

PLACEHOLDERS = """\
#
# A probe with no probe_id and a port with no device are placeholders. Plug the board in and run
# `hilgate adopt-hardware` to fill them in, or `hilgate init --sim` to use the simulated board.
"""


@attrs.frozen(kw_only=True)
class Create:
    probe_id: str | None = field("The board's probe, if several are attached.", None)
    sim: bool = field("Use the simulated board. It proves nothing about a real one.", False)


@attrs.frozen(kw_only=True)
class Init(Create):
    force: bool = field(
        "Bind an existing config to the attached board, keeping permissions.", False
    )
    agent: str | None = field("Also stop this agent from editing the config.", None)


def _described(call: Call, summary: str, created: bool, **fields: Any) -> Result:
    from hilgate_onboarding.discovery import is_placeholder

    config, devices = call.config, editing.written(call)["devices"]
    result = Result(summary, created=created, path=str(config.path), **fields)
    result["devices"] = {name: entry.plugin for name, entry in config.devices.items()}
    result["permissions"] = in_force(config)
    if unbound := [name for name, keys in devices.items() if is_placeholder(call, keys)]:
        result["placeholders"] = unbound
        result["next_step"] = (
            f"No hardware is named for {', '.join(unbound)}. Plug the board in and run `hilgate "
            "adopt-hardware` (project_config_adopt_hardware), or use the simulated board with "
            "`hilgate init --sim` (project_config_create with sim)."
        )
    return result


def _create(call: Call, arguments: Create) -> Result:
    from hilgate_onboarding import discovery, generating

    if arguments.sim:
        devices, what = generating.simulated_devices(call), "the simulated board"
    else:
        board = discovery.choose(discovery.attached_boards(call), arguments.probe_id)
        devices = generating.new_devices(call, board)
        what = (
            f"{board.description} {board.serial_number or ''}".strip() if board else "no board yet"
        )
    keys = {"devices": devices, "permissions": dict.fromkeys(PROJECT_PERMISSIONS, True)}
    unbound = any(discovery.is_placeholder(call, entry) for entry in devices.values())
    editing.create(call, _new_workspace(call), keys, PLACEHOLDERS if unbound else "")
    return _described(call, f"Created a config for {what}.", created=True)


def _new_workspace(call: Call) -> Path:
    root = call.workspace.root
    if editing.config_path(call).resolve().is_relative_to(root):
        summary = f"{root} is no project: it contains the folder where configs are kept."
        hint = "Start hilgate, or the agent that starts it, in the firmware project's folder."
        raise HilError("config_invalid", summary, [hint])
    return root


def _regenerate(call: Call, arguments: Create, rebind: bool) -> Result:
    from hilgate_onboarding import discovery, generating

    editing.refuse_in_open_run(call)
    devices = editing.written(call)["devices"]
    if not arguments.sim:
        board = discovery.choose(discovery.attached_boards(call), arguments.probe_id)
        adoption = generating.adopt(call, board, rebind=rebind)
        editing.change(call, adoption.changes)
        summary = (
            f"Bound {', '.join(adoption.carried) or 'nothing new'}. Permissions are as they were."
        )
        return _described(call, summary, created=False, dropped_entries=[])
    real = [n for n, keys in devices.items() if not keys["plugin"].startswith("sim")]
    if not rebind and (
        bound := [n for n in real if not discovery.is_placeholder(call, devices[n])]
    ):
        summary = f"The config names real hardware ({', '.join(bound)}), which stays."
        raise HilError(
            "hardware_mismatch",
            summary,
            ["The operator can replace it with `hilgate init --sim --force`."],
        )
    if real or not devices:
        editing.change(call, generating.simulate(call))
    return _described(
        call, "The config uses the simulated board.", created=False, dropped_entries=[]
    )


def _import(call: Call, source: Path) -> Result:
    from hilgate_onboarding.importing import convert

    converted = convert(call, source)
    editing.create(call, _new_workspace(call), converted.keys)
    summary = f"Imported {source}, with {len(converted.not_carried)} key(s) not carried."
    return _described(call, summary, created=True, not_carried=converted.not_carried)


@operation(Create, effect="change")
def project_config_create(call: Call, arguments: Create) -> Result:
    """Set this project up from the attached board. An existing config keeps its permissions."""
    from hilgate_onboarding.importing import find_agentic_hil_config

    with editing.writer(call):
        if editing.config_path(call).exists():
            call.require("allow_config_write")
            return _regenerate(call, arguments, rebind=False)
        # Starting afresh would undo what the operator had restricted there.
        source = find_agentic_hil_config(call.workspace.root)
        return _import(call, source) if source else _create(call, arguments)


def _init(call: Call, arguments: Init) -> Result:
    from hilgate_onboarding.importing import find_agentic_hil_config

    path = editing.config_path(call)
    if not path.exists():
        source = None if arguments.force else find_agentic_hil_config(call.workspace.root)
        answer = source and confirmed(call, f"Import this project's Agentic HIL config, {source}?")
        if source and answer is None:
            raise HilError(
                "import_available",
                "This project has an Agentic HIL config, whose restrictions a new one would lose.",
                [
                    f"To keep them, run `hilgate import-config {source}`.",
                    "To start afresh, add --force.",
                ],
                source=str(source),
            )
        return _import(call, source) if source and answer else _create(call, arguments)
    try:
        call.config  # noqa: B018
    except HilError as error:
        if not arguments.force:
            error.causes.append(
                "To start afresh, with a copy of it kept, run `hilgate init --force`."
            )
            raise
        call.warnings.append(f"The broken config is kept as {editing.set_aside(call)}.")
        return _create(call, arguments)
    if arguments.force or arguments.sim or arguments.probe_id:
        return _regenerate(call, arguments, rebind=arguments.force)
    return _described(call, "This project already has a config, which is kept.", created=False)


@operation(Init, effect="change", tool=False, command=Command("init", "hilgate init"))
def init(call: Call, arguments: Init) -> Result:
    """Write this project's config from the attached board."""
    with editing.writer(call):
        result = _init(call, arguments)
    if arguments.agent:
        result["agent"] = call.run("agent_protect_config", {"agent": arguments.agent}).summary
    return result


@attrs.frozen(kw_only=True)
class Binding:
    probe_id: str | None = field("The board's probe, if several are attached.", None)
    debugger_id: str | None = field("The probe's entry, if there are several.", None)
    com_port_id: str | None = field("The port's entry, if there are several.", None)


@attrs.frozen(kw_only=True)
class AdoptTool(Binding):
    apply: bool = field("Write it; otherwise only show it.", False)


@attrs.frozen(kw_only=True)
class AdoptCommand(Binding):
    dry_run: bool = field("Only show what would change.", False)


def _adopt(call: Call, arguments: Binding, apply: bool) -> Result:
    from hilgate_onboarding import discovery, generating

    call.config  # noqa: B018
    board = discovery.choose(discovery.attached_boards(call), arguments.probe_id)
    if board is None:
        hints = [
            "Plug the board in.",
            "With no board, `hilgate init --sim` uses the simulated one.",
        ]
        raise HilError("adapter_not_found", "No probe is attached.", hints)
    adoption = generating.adopt(call, board, (arguments.debugger_id, arguments.com_port_id))
    fields = attrs.asdict(adoption, filter=lambda f, _: f.name != "changes")
    if adoption.kept and not (adoption.carried or adoption.already_current):
        summary = f"The config names other hardware than the attached {board.serial_number}."
        hint = "If the board was swapped, the operator can run `hilgate init --force`."
        raise HilError("hardware_mismatch", summary, [hint], **fields)
    if apply:
        editing.refuse_in_open_run(call)
        editing.change(call, adoption.changes)
    summary = f"{'Bound' if apply else 'Would bind'} {', '.join(adoption.carried) or 'nothing'}."
    changes = [{"key": ".".join(key[1:]), "value": v} for key, v in adoption.changes.items()]
    return Result(summary, applied=apply and bool(changes), changes=changes, **fields)


@operation(
    AdoptTool,
    permissions=lambda arguments: ["allow_config_description_write"] * arguments.apply,
    effect="change",
)
def project_config_adopt_hardware(call: Call, arguments: AdoptTool) -> Result:
    """Fill the config's placeholders in from the attached board."""
    with editing.writer(call):
        return _adopt(call, arguments, arguments.apply)


@operation(
    AdoptCommand,
    effect="change",
    tool=False,
    command=Command(
        "adopt-hardware",
        "hilgate adopt-hardware --dry-run",
        options={"--debugger": "debugger_id", "--com-port": "com_port_id"},
    ),
)
def adopt_hardware(call: Call, arguments: AdoptCommand) -> Result:
    """Fill the config's placeholders in from the attached board."""
    with editing.writer(call):
        return _adopt(call, arguments, not arguments.dry_run)


@attrs.frozen(kw_only=True)
class Import:
    file: str = field("Agentic HIL's config.yaml for this project.")


@operation(
    Import,
    effect="change",
    tool=False,
    command=Command("import-config", "hilgate import-config ../agentic-hil.yaml", ("file",)),
)
def import_config(call: Call, arguments: Import) -> Result:
    """Convert an Agentic HIL config, keeping its restrictions, and list what is not carried."""
    with editing.writer(call):
        if (path := editing.config_path(call)).exists():
            summary = f"This project already has a config, {path}."
            raise HilError(
                "config_exists", summary, ["Move it away first, if it is to be replaced."]
            )
        return _import(call, Path(arguments.file).expanduser().absolute())
