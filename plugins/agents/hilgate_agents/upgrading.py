"""Replacing this installation with what its source holds now."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import attrs

from hilgate_agents.registering import AgentName
from hilgate_sdk import Call, Command, HilError, NoArguments, Result, __version__, field, operation


@attrs.frozen(kw_only=True)
class Upgrade:
    source: str | None = field("A checkout, wheel or git URL. By default, the recorded one.", None)
    agent: tuple[AgentName, ...] | None = field("Refresh only this agent's set-up.", None)


def _refuse_on_windows() -> None:
    if sys.platform == "win32":
        summary = "Windows does not let a running program replace its own files."
        hint = "Close the agents that use hilgate, then run install.ps1 again."
        raise HilError("upgrade_cli_only_on_host", summary, [hint])


def _replace(call: Call, url: str, agents: Sequence[str] | None) -> Result:
    from hilgate_agents import hosts, installation

    executable, source = installation.executable(), installation.without_credentials(url)

    def step(command: list[str], doing: str) -> str:
        call.progress(0, None, doing)
        status, output = installation.run(call, command, doing)
        if status:
            hints = [
                "The source has moved or cannot be reached: run `hilgate upgrade --from SOURCE`.",
                "If hilgate no longer starts, run the installer again to repair it.",
            ]
            tail = installation.without_credentials(output)[-1000:]
            raise HilError("upgrade_failed", f"{doing} failed.", hints, output=tail)
        return output

    for command in installation.install_commands(call, url):
        step(command, f"Installing from {source}")
    version = step([str(executable), "--version"], "Starting the new hilgate").split()[-1]
    refreshed = []
    for host in hosts.hosts_named(agents):
        name = host.name
        try:
            if host.registered() == str(executable):
                step([str(executable), "agent-install", "--agent", name], f"Refreshing {name}")
                refreshed.append(name)
        except (HilError, OSError) as error:
            call.warnings.append(f"{error} Run `hilgate agent-install --agent {name}`.")
    return Result(
        f"Installed hilgate {version} from {source}. Restart running agents before they go on.",
        installed_version=version,
        running_version=__version__,
        refreshed=refreshed,
    )


@operation(
    Upgrade,
    effect="change",
    tool=False,
    command=Command("upgrade", "hilgate upgrade", options={"--from": "source"}),
)
def upgrade(call: Call, arguments: Upgrade) -> Result:
    """Update hilgate from where it was installed, and refresh the agents that use it."""
    from hilgate_agents.installation import distribution, recorded_source, source_url

    _refuse_on_windows()
    installed = distribution()
    url = source_url(arguments.source) if arguments.source else recorded_source(installed)
    return _replace(call, url, arguments.agent)


@operation(permissions=["allow_upgrade"], effect="destructive")
def server_upgrade(call: Call, _arguments: NoArguments) -> Result:
    """Update hilgate from where it was installed. The user must then restart the agent."""
    from hilgate_agents import installation

    if call.open_run or any(call.held().values()):
        summary = "hilgate stays as it is while a run or a session is open."
        raise HilError("upgrade_in_open_run", summary, ["Stop those, then repeat this."])
    _refuse_on_windows()
    url = installation.recorded_source(installation.distribution())
    source = installation.without_credentials(url)
    if installation.within_an_agents_reach(url, call.workspace.root):
        summary = f"An agent could have changed this installation or its source, {source}."
        hint = "Ask the operator to check it and run `hilgate upgrade`."
        raise HilError("upgrade_failed", summary, [hint])
    call.audit("upgrade", durable=True, source=source, running_version=__version__)
    return _replace(call, url, None)
