"""Requests to `client.py`, which runs in labgrid's own environment."""

from __future__ import annotations

import contextlib
import json
import subprocess
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hilgate_sdk import Deadline, HilError, LinkLost, user_state_root
from hilgate_sdk.channels import Channel

LEAVE_S = 20.0

_CAUSES = {
    "labgrid_not_found": "Set the place's python to that of an environment with labgrid 26.",
    "coordinator_unreachable": "It is down, or its address is wrong: try `labgrid-client places`.",
    "place_resource_not_found": "Its exporter is down, or `resource` must name one: "
    "see `labgrid-client show`.",
    "labgrid_error": "The place or its exporter is at fault: try the same with labgrid-client.",
}


class Bridge:
    def __init__(
        self,
        name: str,
        python: Path,
        coordinator: str,
        environment: Mapping[str, str],
        on_end: Callable[[], None],
    ) -> None:
        self._name, self._on_end = name, on_end
        self._lock = threading.Lock()
        self._asked, self._unread = 0, b""
        script, records = Path(__file__).with_name("client.py"), user_state_root() / "labgrid"
        # No `Child`: if we are killed, it must live on for long enough to release the place.
        self._process = subprocess.Popen(
            [python, "-I", script, coordinator, records],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            env={k: v for k, v in environment.items() if k == "LG_PROXY" or k[:3] != "LG_"},
            start_new_session=True,
        )
        assert self._process.stdin
        self._channel = Channel(self._read, self._process.stdin.write)

    def _read(self, size: int) -> bytes | None:
        assert self._process.stdout
        if not (data := self._process.stdout.read(size)):
            self._on_end()
        return data

    def ask(self, deadline: Deadline, method: str, *arguments: object) -> Any:
        with deadline.holding(self._lock, "labgrid"):
            self._asked += 1
            self._channel.send(json.dumps([self._asked, method, *arguments]).encode() + b"\n")
            number = None
            while number != self._asked:  # an earlier request may have been given up
                number, error_type, value = json.loads(self._line(deadline))
        if error_type:
            summary = f"{self._name}: {value[:400].rstrip('.')}."
            raise HilError(error_type, summary, [_CAUSES[error_type]])
        return value

    def _line(self, deadline: Deadline) -> bytes:
        while b"\n" not in self._unread:
            try:
                self._unread += self._channel.receive(deadline, "labgrid")
            except EOFError:
                raise self._ended() from None
        line, self._unread = self._unread.split(b"\n", 1)
        return line

    def _ended(self) -> HilError:
        if self._asked == 1:
            summary = f"{self._name}: its python ended before labgrid started."
            return HilError("labgrid_not_found", summary, [_CAUSES["labgrid_not_found"]])
        causes = [
            "Someone kicked us off: `labgrid-client who` names them. Stop, and start over.",
            "The coordinator went away: check it, and start over.",
        ]
        return LinkLost("place_lost", f"{self._name} is no longer ours.", causes)

    def end(self) -> None:
        """Release the place. If that hangs, the next client finds its record and does it."""
        process, self._on_end = self._process, lambda: None
        assert process.stdin
        assert process.stdout
        process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(LEAVE_S if self._asked > 1 else 0)  # the first request takes nothing
        process.kill()
        process.wait()
        self._channel.close()
        process.stdout.close()
