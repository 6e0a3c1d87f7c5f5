"""The operations that create the config and bind it. Each imports its work when it runs."""

from __future__ import annotations

from pathlib import Path

import attrs

from hilgate_onboarding import editing
from hilgate_onboarding.terminal import confirmed
from hilgate_sdk import Call, Command, HilError, Invalid, Result, field, operation


@attrs.frozen(kw_only=True)
class Create:
    probe_id: str | None = field("The board's probe, if several are attached.", None)
    sim: bool = field("Use the simulated board. It proves nothing about a real one.", False)

    def __attrs_post_init__(self) -> None:
        if self.sim and self.probe_id:
            raise Invalid("names a real probe, so it does not go with sim", "probe_id")


@operation(Create, effect="change")
def project_config_create(call: Call, arguments: Create) -> Result:
    """Set this project up from the attached board. An existing config keeps its permissions."""
    from hilgate_onboarding import creating, importing

    with editing.writer(call):
        if editing.config_path(call).exists():
            call.require("allow_config_write")
            return creating.regenerate(call, arguments.probe_id, arguments.sim, force=False)
        # Starting afresh would undo what the operator had restricted there.
        if source := importing.find_agentic_hil_config(call.workspace.root):
            if arguments.sim or arguments.probe_id:
                call.warnings.append("Only the import was done: repeat the call for the rest.")
            return creating.import_from(call, source)
        return creating.create(call, arguments.probe_id, arguments.sim)


@attrs.frozen(kw_only=True)
class Init(Create):
    force: bool = field(
        "Bind an existing config to the attached board, keeping permissions.", False
    )
    agent: str | None = field("Also stop this agent from editing the config.", None)


@operation(Init, effect="change", tool=False, command=Command("init", "hilgate init"))
def init(call: Call, arguments: Init) -> Result:
    """Write this project's config from the attached board."""
    # First, so that an unknown agent is refused before anything is written.
    rule = call.run("agent_protect_config", {"agent": arguments.agent}) if arguments.agent else None
    with editing.writer(call):
        exists = editing.config_path(call).exists()
        result = _init_again(call, arguments) if exists else _init_afresh(call, arguments)
    if rule:
        result["agent"] = rule.summary
    return result


def _init_afresh(call: Call, arguments: Init) -> Result:
    from hilgate_onboarding import creating, importing

    source = None if arguments.force else importing.find_agentic_hil_config(call.workspace.root)
    if source:
        answer = confirmed(call, f"Import this project's Agentic HIL config, {source}?")
        if answer:
            return creating.import_from(call, source)
        if answer is None:
            summary = (
                "This project has an Agentic HIL config, whose restrictions a new one would lose."
            )
            hints = [
                f"To keep them, run `hilgate import-config {source}`.",
                "To start afresh, add --force.",
            ]
            raise HilError("import_available", summary, hints, source=str(source))
    return creating.create(call, arguments.probe_id, arguments.sim)


def _init_again(call: Call, arguments: Init) -> Result:
    from hilgate_onboarding import creating

    try:
        workspace = call.config.workspace
    except HilError as error:
        if not arguments.force:
            error.causes.append("To start afresh and keep a copy, run `hilgate init --force`.")
            raise
        call.warnings.append(f"The broken config is kept as {editing.set_aside(call)}.")
        return creating.create(call, arguments.probe_id, arguments.sim)
    if arguments.force or arguments.sim or arguments.probe_id:
        return creating.regenerate(call, arguments.probe_id, arguments.sim, force=arguments.force)
    summary = f"The project {workspace} already has a config, which is kept."
    return creating.described(call, summary, created=False)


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


@operation(AdoptTool, effect="change")
def project_config_adopt_hardware(call: Call, arguments: AdoptTool) -> Result:
    """Fill the config's placeholders in from the attached board."""
    with editing.writer(call):
        if arguments.apply:
            call.require("allow_config_description_write")
        return _adopt(call, arguments, apply=arguments.apply, by_operator=False)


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
        return _adopt(call, arguments, apply=not arguments.dry_run, by_operator=True)


def _adopt(call: Call, arguments: Binding, *, apply: bool, by_operator: bool) -> Result:
    from hilgate_onboarding import binding, discovery

    call.config  # noqa: B018 - a missing config is the first thing to say
    if (board := discovery.find_board(call, arguments.probe_id)) is None:
        raise discovery.no_board()
    probe, port = arguments.debugger_id, arguments.com_port_id
    adoption = binding.adopt(call, board, probe, port, port_vouched_for=by_operator and bool(port))
    fields = attrs.asdict(adoption, filter=lambda f, _: f.name != "changes")
    if adoption.kept and not adoption.on_the_board:
        raise binding.mismatch(board, **fields)
    if apply:
        editing.refuse_in_open_run(call)
        editing.change(call, adoption.changes)
    summary = f"{'Bound' if apply else 'Would bind'} {', '.join(adoption.carried) or 'nothing'}."
    changes = [{"key": ".".join(key[1:]), "value": v} for key, v in adoption.changes.items()]
    return Result(summary, applied=apply and bool(changes), changes=changes, **fields)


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
    from hilgate_onboarding import creating

    with editing.writer(call):
        if (path := editing.config_path(call)).exists():
            hint = "Move it away first, if it is to be replaced."
            raise HilError("config_exists", f"This project already has a config, {path}.", [hint])
        return creating.import_from(call, Path(arguments.file).expanduser().absolute())
