"""The way to a GDB server: a TCP address, a Unix socket, or a program on a pipe."""

from __future__ import annotations

import contextlib
import socket
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from hilgate_sdk import Deadline, Declined, HilError
from hilgate_sdk.channels import Channel
from hilgate_sdk.processes import Child, find_program, in_workspace, tool_environment

CONNECT_WITHIN_S = 3.0


class Connection(Protocol):
    channel: Channel

    def last_words(self) -> str:
        """What the server said outside the protocol, to explain why it has gone."""

    def close(self) -> None: ...


class OverSocket:
    def __init__(self, connected: socket.socket) -> None:
        connected.settimeout(None)
        self._socket = connected
        self.channel = Channel(connected.recv, connected.send)

    def last_words(self) -> str:
        return ""

    def close(self) -> None:
        self.channel.close()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()


class OverPipe:
    def __init__(self, command: Sequence[str], workspace: Path) -> None:
        program = server_program(command, workspace)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the server
        self._child = Child(
            [program, *command[1:]], env=tool_environment(workspace), stderr=self._log.fileno()
        )
        self.channel = Channel.to_child(self._child)

    def last_words(self) -> str:
        self._log.seek(0)
        return " ".join(self._log.read().decode(errors="replace").split())[-300:]

    def close(self) -> None:
        self.channel.close()
        self._child.end()
        self._log.close()


def server_program(command: Sequence[str], workspace: Path) -> Path:
    for argument in command[1:]:
        if str(workspace) in argument or (
            Path(argument).is_absolute() and in_workspace(Path(argument), workspace)
        ):
            raise _in_workspace(f"The server's argument {argument}")
    hint = "Ask the operator to install it, or to give its absolute path in `command`."
    return find_program(command[0], workspace, "debugger_not_found", hint)


def connect_tcp(host: str, port: int, deadline: Deadline) -> OverSocket:
    try:
        connected = socket.create_connection((host, port), _patience(deadline))
    except (OSError, UnicodeError) as error:
        deadline.check("Connecting to the GDB server")
        raise _unreachable(f"{host}:{port}", error) from None
    connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return OverSocket(connected)


def connect_unix(path: Path, workspace: Path, deadline: Deadline) -> OverSocket:
    if in_workspace(path, workspace):
        raise _in_workspace(f"The socket {path}")
    if sys.platform == "win32":
        raise Declined("not_supported", "Windows has no Unix sockets.", ["Use `address`."])
    unconnected = socket.socket(socket.AF_UNIX)
    unconnected.settimeout(_patience(deadline))
    try:
        unconnected.connect(str(path))
    except OSError as error:
        unconnected.close()
        raise _unreachable(str(path), error) from None
    return OverSocket(unconnected)


def _patience(deadline: Deadline) -> float:
    return max(0.001, min(CONNECT_WITHIN_S, deadline.remaining()))


def _in_workspace(what: str) -> HilError:
    summary = f"{what} is in the workspace, which an agent can write."
    return Declined("config_invalid", summary, ["Ask the operator to move it out of there."])


def _unreachable(where: str, error: Exception) -> HilError:
    return Declined(
        "adapter_not_found",
        f"No GDB server answers at {where}: {error}",
        ["The server is not running, or listens elsewhere: start it, or check the config."],
    )
