"""The clients. They are as thin as can be, so that a figure is the server's."""

from __future__ import annotations

import contextlib
import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from benchmarks.figures import require

PATIENCE_S = 300


def run(command: Sequence[str | Path], folder: Path, stderr: bool = True) -> str:
    """A whole process, which must succeed. Returns what it printed."""
    # With a timeout, Python would poll for the exit, and add up to 50 ms.
    done = subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if stderr else subprocess.DEVNULL,
        text=True,
        check=False,
    )
    require(done.returncode == 0, f"{command} ended with {done.returncode}: {done.stdout}")
    return done.stdout


class Piped:
    """A process that answers lines of JSON."""

    def __init__(self, command: Sequence[str | Path], folder: Path) -> None:
        self._process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.bytes_received = 0

    def send(self, line: str) -> None:
        assert self._process.stdin
        self._process.stdin.write(f"{line}\n".encode())
        self._process.stdin.flush()

    def receive(self, until_key: str) -> dict[str, Any]:
        assert self._process.stdout
        while True:
            require(line := self._process.stdout.readline(), f"{self._process.args!r} has ended")
            self.bytes_received += len(line)
            if until_key in (record := json.loads(line)):
                return dict(record)

    def peak_mb(self) -> float:
        """Its own peak, and those of the children that it has now."""
        process = psutil.Process(self._process.pid)
        total_kb = 0
        for each in (process, *process.children(recursive=True)):
            with contextlib.suppress(OSError, IndexError):  # it has just ended
                status = Path(f"/proc/{each.pid}/status").read_text()
                total_kb += int(status.split("VmHWM:")[1].split()[0])
        return total_kb * 1024 / 1e6

    def close(self) -> None:
        self._process.communicate(timeout=PATIENCE_S)


class Mcp(Piped):
    def __init__(self, program: Path, folder: Path) -> None:
        super().__init__([program, "mcp-stdio"], folder)
        self._id = 0
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
        self.request("initialize", hello | {"clientInfo": {"name": "benchmark", "version": "1"}})
        self.send('{"jsonrpc": "2.0", "method": "notifications/initialized"}')
        before = self.bytes_received
        self.tools = [tool["name"] for tool in self.request("tools/list", {})["tools"]]
        self.list_bytes = self.bytes_received - before

    def request(self, method: str, parameters: Mapping[str, Any]) -> Any:
        self._id += 1
        message = {"jsonrpc": "2.0", "id": self._id, "method": method, "params": parameters}
        self.send(json.dumps(message))
        require("result" in (reply := self.receive("id")), reply)
        return reply["result"]

    def call(self, tool: str, **arguments: Any) -> Any:
        reply = self.request("tools/call", {"name": tool, "arguments": arguments})
        require(not reply.get("isError"), reply["content"])
        return reply["structuredContent"]


class Session(Piped):
    """`hilgate --json`, with commands on a pipe."""

    def __init__(self, program: Path, folder: Path) -> None:
        super().__init__([program, "--json"], folder)
        self.receive("ready")

    def command(self, line: str) -> Any:
        self.send(line)
        result = self.receive("result")["result"]
        require(self.receive("end")["ok"], result)
        return result
