"""Giving agent hosts the server and the skill, and taking them back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import attrs

from hilgate_agents import skills
from hilgate_sdk import (
    Call,
    Command,
    HilError,
    Invalid,
    Result,
    field,
    operation,
    project_config_path,
    user_state_root,
)
from hilgate_sdk.outputs import Output

if TYPE_CHECKING:
    from hilgate_agents.hosts import AgentHost

AgentName = Literal["claude-code", "claude", "codex", "opencode"]


@attrs.frozen(kw_only=True)
class Install:
    agent: tuple[AgentName, ...] | None = field("By default, each one on PATH.", None)
    force: bool = field("Replace a skill or an entry of that name that is not hilgate's.", False)


@attrs.frozen(kw_only=True)
class Setup(Install):
    probe_id: str | None = field("The board's probe, if several are attached.", None)
    sim: bool = field("Use the simulated board.", False)


@attrs.frozen(kw_only=True)
class Skill:
    agent: AgentName | None = field("Put it where this agent looks.", None)
    dir: str | None = field("Put it in this folder of skills, as hilgate/SKILL.md.", None)
    target: str | None = field("Write it to exactly this file.", None)
    force: bool = field("Replace a file that is not hilgate's.", False)

    def __attrs_post_init__(self) -> None:
        if self.dir and (self.agent or self.target):
            raise Invalid("give only one place for the skill", "dir")


@attrs.frozen(kw_only=True)
class Protect:
    agent: AgentName = field("The agent.")


@attrs.frozen(kw_only=True)
class Uninstall:
    agent: tuple[AgentName, ...] | None = field("By default, all of them.", None)


def _hosts(names: Sequence[str] | None) -> list[AgentHost]:
    from hilgate_agents.hosts import hosts_named

    return hosts_named(names)


def _hosts_on_path() -> list[AgentHost]:
    import shutil

    if found := [host for host in _hosts(None) if shutil.which(host.program)]:
        return found
    hints = [
        "Name one: `hilgate agent-install --agent claude-code` (or codex, or opencode).",
        "For another host, use `hilgate mcp-config` and `hilgate skill --dir FOLDER`.",
    ]
    raise HilError("agent_not_found", "None of claude, codex and opencode is on PATH.", hints)


def _for_each(
    hosts: Sequence[AgentHost], act: Callable[[AgentHost], dict[str, Any]]
) -> list[dict[str, Any]]:
    """One host's broken file does not stop the others, and still fails the call."""
    rows, errors = [], []
    for host in hosts:
        try:
            rows.append({"agent": host.name, "ok": True, **act(host)})
            continue
        except HilError as error:
            errors.append(error)
        except OSError as error:
            errors.append(HilError("io_error", f"{error}.", ["Make that file accessible."]))
        rows.append({"agent": host.name, "ok": False})
    if errors:
        summary = " ".join(error.summary for error in errors)
        causes = list(dict.fromkeys(cause for error in errors for cause in error.causes))
        raise HilError(errors[0].error_type, summary, causes, agents=rows)
    return rows


def _config_folder(call: Call) -> Path:
    """The folder that holds every project's config."""
    return project_config_path(call.workspace.root).parents[2]


@operation(
    Install,
    effect="change",
    tool=False,
    command=Command("agent-install", "hilgate agent-install --agent claude-code"),
)
def agent_install(call: Call, arguments: Install) -> Result:
    """Give an agent the MCP server and the skill, for all your projects."""
    from hilgate_agents.installation import verified_executable

    hosts = _hosts(arguments.agent) if arguments.agent else _hosts_on_path()
    executable = verified_executable(call)

    def install(host: AgentHost) -> dict[str, Any]:
        config, changed = host.register(executable, arguments.force)
        path = skills.path_in(host.skills)
        if skills.is_foreign(path) and not arguments.force:
            call.warnings.append(f"{path} is your own version, and was kept; --force replaces it.")
        else:
            changed |= skills.write(path, arguments.force)
        return {"changed": changed, "config": str(config), "skill": str(path)}

    rows = _for_each(hosts, install)
    summary = f"hilgate is set up for {', '.join(host.name for host in hosts)}."
    if changed := [row["agent"] for row in rows if row["changed"]]:
        summary += f" Restart {', '.join(changed)} once."
    return Result(summary, command=str(executable), agents=rows)


@operation(Protect, effect="change", tool=False)
def agent_protect_config(call: Call, arguments: Protect) -> Result:
    """Ask an agent's host to deny itself edits to hilgate's config folder."""
    folder, name = _config_folder(call), arguments.agent
    if reason := _hosts([name])[0].protect(folder):
        return Result(f"No rule keeps {name} from editing {folder}: {reason}.", protected=False)
    summary = f"{name} now denies its file tools edits in {folder}; its shell is not bound by that."
    path = call.bench.source.path
    covered = path is None or path.is_relative_to(folder / "projects")
    if not covered:
        summary += f" This project's config, {path}, is elsewhere and NOT covered."
    return Result(summary, protected=covered)


@operation(
    Setup, effect="change", tool=False, command=Command("setup", "hilgate setup --agent codex")
)
def setup(call: Call, arguments: Setup) -> Result:
    """Set an agent and this project up: agent-install, then init."""
    installed = call.run("agent_install", {"agent": arguments.agent, "force": arguments.force})
    result = call.attempt("init", {"probe_id": arguments.probe_id, "sim": arguments.sim})
    result.update(summary=f"{installed.summary} {result.summary}", agents=installed["agents"])
    call.warnings += installed.get("warnings", [])
    if result.ok:
        result["protection"] = [
            call.run("agent_protect_config", {"agent": row["agent"]}).summary
            for row in installed["agents"]
        ]
    return result


@operation(
    Skill,
    effect="change",
    tool=False,
    command=Command("skill", "hilgate skill --dir .agents/skills", aliases=("skill-install",)),
)
def skill(call: Call, arguments: Skill) -> Result:
    """Print the skill that teaches an agent the loop, or install it alone."""
    if arguments.target:
        path = Path(arguments.target).expanduser().absolute()
    elif arguments.dir:
        path = skills.path_in(Path(arguments.dir).expanduser().absolute())
    elif arguments.agent:
        path = skills.path_in(_hosts([arguments.agent])[0].skills)
    else:
        return Result("This is the skill.", document=skills.SKILL.read_text("utf-8").rstrip())
    changed = skills.write(path, arguments.force)
    return Result(f"The skill is in {path}.", path=str(path), changed=changed)


@operation(Output, tool=False, command=Command("mcp-config", "hilgate mcp-config"))
def mcp_config(call: Call, arguments: Output) -> Result:
    """Print the server's entry for any MCP host."""
    from hilgate_agents.hosts import SERVE, SERVER
    from hilgate_agents.installation import verified_executable

    entry = {"command": str(verified_executable(call)), "args": [SERVE]}
    return arguments.deliver(call, "the MCP entry", {"mcpServers": {SERVER: entry}})


@operation(
    Uninstall, effect="change", tool=False, command=Command("uninstall", "hilgate uninstall")
)
def uninstall(call: Call, arguments: Uninstall) -> Result:
    """Take the server, the skill and the edit rule back from agents. Configs and evidence stay."""
    from hilgate_agents.installation import removal_line

    folder = _config_folder(call)

    def take_back(host: AgentHost) -> dict[str, Any]:
        path = skills.path_in(host.skills)
        if skills.is_foreign(path):
            call.warnings.append(f"{path} is your own version, and was kept.")
        parts = {
            "server": host.unregister(),
            "skill": skills.remove(path),
            "edit rule": host.unprotect(folder),
        }
        return {"removed": ", ".join(part for part in parts if parts[part]) or "nothing"}

    rows = _for_each(_hosts(arguments.agent), take_back)
    names = ", ".join(row["agent"] for row in rows if row["removed"] != "nothing")
    result = Result(f"Removed hilgate from {names or 'no agent'}.", agents=rows)
    result["kept"] = [str(kept) for kept in (folder, user_state_root()) if kept.exists()]
    if not arguments.agent:
        result["next_step"] = f"To remove the program too, run: {removal_line()}"
    return result
