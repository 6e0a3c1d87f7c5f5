"""A tool on an exporter's host: one SSH session is its pipe, and another moves its files."""

from __future__ import annotations

import re
import secrets
import shlex
import subprocess
from collections.abc import Mapping, Sequence

from hilgate_sdk import Deadline, HilError, LinkLost
from hilgate_sdk.channels import Channel
from hilgate_sdk.processes import Child

TIDY_S = 2.0
_READY = b"hilgate-ready\n"  # a login may print anything before it
_OPTIONS = (
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ControlPath=none",
    "ForwardAgent=no",
    "ForwardX11=no",
    "LogLevel=ERROR",
    "ServerAliveInterval=10",
)
_RUN = """
folder=$1; shift
mkdir -m 700 "$folder" && cd "$folder" || exit
echo $$ > .group
"$@" 2>&1
rm -rf "$folder"
"""
# Its input ends with the connection, however that ends, and then it takes the tool along.
# `cat` would read on after the last byte, when the tool may be writing the file again.
_FILES = """
trap '' PIPE
echo hilgate-ready
while read -r verb name size; do
    case $verb in
    put) head -c "$size" > "$1/$name" && [ $(wc -c < "$1/$name") = "$size" ] && echo 0;;
    get) size=$(wc -c < "$1/$name") && echo $size && head -c $size "$1/$name";;
    esac || break
done
read -r group < "$1/.group" && kill -s KILL -- "-$group"
rm -rf "$1"
"""


class SshTool:
    def __init__(
        self,
        ssh: Sequence[str],
        environment: Mapping[str, str],
        host: str,
        command: Sequence[str],
        deadline: Deadline,
    ) -> None:
        # ssh puts the name into a ProxyCommand, and anyone can tell the coordinator any name.
        if not re.fullmatch(r"[A-Za-z0-9_:][A-Za-z0-9_.:-]*", host):
            summary = f"The place's host {host[:80]!r} is no host name."
            raise HilError("ssh_failed", summary, ["Correct the exporter's --hostname."])
        folder = f"/tmp/hilgate-{secrets.token_hex(8)}"

        def start(script: str, *arguments: str) -> Child:
            remote = shlex.join(["exec", "sh", "-c", script, "hilgate", folder, *arguments])
            line = [*ssh, "-T", *(f"-o{option}" for option in _OPTIONS), "--", host, remote]
            return Child(line, env=environment, stderr=subprocess.STDOUT)

        self._host, self._unread = host, bytearray()
        self._children = [start(_FILES)]
        self._channel = Channel.to_child(self._children[0])
        try:
            self._children.insert(0, start(_RUN, *command))
            self._until(_READY, deadline)
        except BaseException:
            self.end(0)
            raise
        self.process = self._children[0].process

    def put(self, name: str, data: bytes, deadline: Deadline) -> None:
        self._ask(f"put {name} {len(data)}\n".encode() + data, deadline)

    def get(self, name: str, deadline: Deadline) -> bytes:
        return self._ask(f"get {name}\n".encode(), deadline)

    def _ask(self, request: bytes, deadline: Deadline) -> bytes:
        self._channel.send(request)
        size = self._until(b"\n", deadline).strip()
        if not size.isdigit():
            raise self._failed(size)
        while len(self._unread) < int(size):
            self._receive(deadline)
        data, self._unread = bytes(self._unread), bytearray()
        if len(data) != int(size):  # a complaint of ssh's has come in between
            raise self._failed(data[int(size) :])
        return data

    def _until(self, end: bytes, deadline: Deadline) -> bytes:
        while end not in self._unread:
            self._receive(deadline)
        before, self._unread = self._unread.split(end, 1)
        return bytes(before)

    def _receive(self, deadline: Deadline) -> None:
        try:
            self._unread += self._channel.receive(deadline, f"SSH to {self._host}")
        except EOFError:
            raise self._failed(bytes(self._unread)) from None

    def _failed(self, output: bytes) -> LinkLost:
        said = " ".join(output[-300:].decode(errors="replace").split()) or "the connection ended"
        hint = f"`ssh {self._host} true` must work without asking anything: set up its keys."
        return LinkLost("ssh_failed", f"SSH to {self._host} failed: {said.rstrip('.')}.", [hint])

    def cut(self) -> None:
        """Drop both connections, from any thread."""
        for child in self._children:
            child.process.kill()

    def end(self, grace_s: float) -> None:
        children, self._children = self._children, []
        for child in children:
            child.end(TIDY_S if child is children[-1] else grace_s)
        self._channel.close()
