"""The `labgrid` backend: a place, which carries its console, power switch and probe."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from hilgate_labgrid.bridge import Bridge
from hilgate_labgrid.ssh import SshTool
from hilgate_sdk import DeviceConfig, HilError, Host, Invalid, field, now
from hilgate_sdk.notes import Note
from hilgate_sdk.processes import find_program, in_workspace, tool_environment
from hilgate_sdk.tool_hosts import RemoteProbe, Tool, ToolHost

POLL_S = 0.2
TAGS_WAIT_S = 600.0


@attrs.frozen(kw_only=True)
class PlaceConfig(DeviceConfig):
    coordinator: str = field("The coordinator, as HOST or HOST:PORT.", minimum=1)
    python: str = field("The Python of labgrid's own environment, as an absolute path.")
    place: str | None = field("The place's whole name.", None, minimum=1)
    tags: dict[str, str] | None = field("Or any place with all of these tags.", None, minimum=1)
    wait_s: float | None = field("How long to queue: 600 by tags, 0 by name.", None, minimum=0)
    keep_warm_s: float = field("How long the place stays ours after a call.", 30.0, minimum=0)
    ssh_config: str | None = field("A file to use in place of ~/.ssh/config.", None)

    def __attrs_post_init__(self) -> None:
        if (self.place is None) == (self.tags is None):
            raise Invalid("give exactly one of place and tags", "place")
        for name in ("python", "ssh_config"):
            path = getattr(self, name)
            if path is not None and ("\0" in path or not os.path.isabs(os.path.expanduser(path))):
                raise Invalid("must be an absolute path", name)

    @property
    def wanted(self) -> dict[str, str]:
        """The coordinator's scheduler takes a place's name as one of its tags."""
        return self.tags or {"name": str(self.place)}


class Place(ToolHost):
    """A labgrid place, by name or by tags."""

    kind = "place"
    config_class = PlaceConfig
    config: PlaceConfig

    def __init__(self, config: PlaceConfig, host: Host) -> None:
        super().__init__(config, host)
        self._bridge: Bridge | None = None
        self._tools: weakref.WeakSet[SshTool] = weakref.WeakSet()
        self._last: str | None = None

    def identity(self) -> str:
        return f"labgrid:{self.config.coordinator}/{self.config.place or f'any:{self.host.name}'}"

    def borrow(self, wait_s: float, for_run: bool) -> None:
        config, workspace = self.config, self.host.workspace
        hint = "Install labgrid in an environment of its own, and name its python in the config."
        python = find_program(config.python, workspace, "labgrid_not_found", hint)
        environment = tool_environment(workspace)
        self._bridge = Bridge(
            self.host.name, python, config.coordinator, environment, self._taken_back
        )
        usual_s = TAGS_WAIT_S if config.tags else 0.0
        wait_s = max(wait_s, usual_s if config.wait_s is None else config.wait_s)
        note = Note(self.host.state_dir, self.host.name, "place")
        last = self._last or note.read()
        self.lent = self._last = self._choose(last, wait_s, for_run)
        self.confirm()  # a kick just before would have gone unnoticed
        note.write(self.lent)
        if last not in (None, self.lent):
            self.warn(f"{self.host.name} is now {self.lent}. What was done before is on {last}.")

    def _choose(self, last: str | None, wait_s: float, for_run: bool) -> str:
        """A single call continues the one before it, so only a run may move to another board."""
        wanted = self.config.wanted
        if not (fitting := self.ask("holders", wanted)):
            summary = f"{self.config.coordinator} has no place with {_spelled(wanted)}."
            raise HilError("place_not_found", summary, ["See `labgrid-client -v places`."])
        causes = ["Someone else is using it: try again, or queue for longer with --wait-s."]
        if self.config.tags and last and last in fitting:
            same = {**wanted, "name": last}
            if not for_run:
                wanted = same
                causes.append(f"Single calls return to {last}: start a run to take any place.")
            elif place := self._queue(same, 0):
                return place
        if place := self._queue(wanted, wait_s):
            return place
        holders = dict(list(self.ask("holders", wanted).items())[:5])
        held = ", ".join(f"{name} by {who or 'a reservation'}" for name, who in holders.items())
        summary = f"{self.host.name} is not free after {wait_s:g} s. Held: {held}."
        raise HilError("device_busy", summary, causes, holder=holders)

    def _queue(self, tags: dict[str, str], wait_s: float) -> str | None:
        give_up_at = now() + wait_s
        self.ask("queue", tags)
        while not (place := self.ask("take")) and now() < give_up_at:
            self.deadline.sleep(POLL_S)
        return str(place) if place else None

    def _taken_back(self) -> None:
        self.lent = None
        for tool in list(self._tools):
            tool.cut()

    def close(self) -> None:
        bridge, self._bridge = self._bridge, None
        self._taken_back()
        if bridge:
            bridge.end()

    def ask(self, method: str, *arguments: object) -> Any:
        assert self._bridge, "the kernel borrows a place before it uses it"
        return self._bridge.ask(self.deadline.within(self.config.timeout_s), method, *arguments)

    def confirm(self) -> None:
        self.ask("confirm")

    def find_probe(self, name: str | None) -> RemoteProbe:
        return RemoteProbe(**self.ask("probe", name))

    def start_tool(self, probe: RemoteProbe, command: Sequence[str]) -> Tool:
        workspace = self.host.workspace
        ssh = [str(find_program("ssh", workspace, "ssh_failed", "Install OpenSSH's client."))]
        if self.config.ssh_config:
            path = Path(os.path.expanduser(self.config.ssh_config))
            if in_workspace(path, workspace):
                summary = f"{path} is inside the workspace, and an ssh config can run programs."
                raise HilError("config_invalid", summary, ["Move it out of the workspace."])
            ssh += ["-F", str(path)]
        tool = SshTool(ssh, tool_environment(workspace), probe.host, command, self.deadline)
        self._tools.add(tool)
        return tool


def _spelled(tags: dict[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in tags.items())


@attrs.frozen(kw_only=True, slots=False)
class OnPlace:
    """The settings of what a place carries."""

    place: str = field("The labgrid device that it belongs to.")
    resource: str | None = field("Its name there, if the place has several.", None)

    def carrier(self) -> str:
        return self.place


def place_of(host: Host) -> Place:
    if not isinstance(place := host.carrier, Place):
        summary = f"{host.name}.place names {place.host.name}, which is no labgrid place."
        raise HilError("config_invalid", summary, ["Name a device with `plugin: labgrid`."])
    return place
