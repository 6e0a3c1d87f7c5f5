"""Running a probe's tool on the machine that the probe is plugged into, here or elsewhere."""

from __future__ import annotations

import subprocess
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol

import attrs

from hilgate_sdk import Borrowed, Deadline
from hilgate_sdk.processes import Child


class Tool(Protocol):
    """A program in an empty private folder. Its error output shares the pipe of its output."""

    process: subprocess.Popen[bytes]

    def put(self, name: str, data: bytes, deadline: Deadline) -> None:
        """Write a file in its folder."""

    def get(self, name: str, deadline: Deadline) -> bytes:
        """Read a file in its folder, which may then be gone."""

    def end(self, grace_s: float) -> None:
        """Close its input, and kill it if it has not left after `grace_s`."""


class LocalTool(Child):
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        super().__init__(command, env=environment, stderr=subprocess.STDOUT)

    def put(self, name: str, data: bytes, deadline: Deadline) -> None:
        (self.folder / name).write_bytes(data)

    def get(self, name: str, deadline: Deadline) -> bytes:
        data = (path := self.folder / name).read_bytes()
        path.unlink()  # a file that is overwritten goes to the disk, and a new one does not
        return data


@attrs.frozen
class RemoteProbe:
    """Both come from another machine: treat them as text."""

    host: str
    usb_location: str  # its bus and ports, such as 1-2.3


class ToolHost(Borrowed):
    """The ability of a carrier to run its riders' tools on another machine."""

    @abstractmethod
    def find_probe(self, name: str | None) -> RemoteProbe:
        """The probe of that name or, with no name, the only one."""

    @abstractmethod
    def start_tool(self, probe: RemoteProbe, command: Sequence[str]) -> Tool:
        """Start it beside the probe. It is killed if the hardware is taken back."""

    @abstractmethod
    def confirm(self) -> None:
        """Ask whether the hardware is still ours, before each effect. Raises `LinkLost`."""
