"""What a project remembers about each board from one process to the next."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Any

from hilgate_sdk import Call, replace_file


class Note:
    """One fact about one device. It is a hint: the board may have been changed behind our back."""

    def __init__(self, state_dir: Path, device: str, topic: str) -> None:
        self._path = state_dir / "notes" / f"{device.replace('/', '.')}.{topic}.json"

    def read(self) -> Any:
        with contextlib.suppress(OSError, ValueError):
            return json.loads(self._path.read_bytes())
        return None

    def write(self, value: object) -> None:
        """None forgets it."""
        if value is None:
            self._path.unlink(missing_ok=True)
        elif value != self.read():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(self._path, json.dumps(value).encode())


def note_halt(call: Call, debugger: str, reason: str | None) -> None:
    """Remember why we left the core halted, as in "a failed run", or None once it runs."""
    with contextlib.suppress(OSError):
        Note(call.bench.source.usable().state_dir, debugger, "halted").write(reason)


def halted_causes(call: Call, debugger: str | None = None) -> list[str]:
    """The likely causes that a silent board's error starts with, if we left it halted."""
    config = call.bench.source.usable()
    return [
        f"The board {name} was left halted by {reason}: start it with reset_target."
        for name in ([debugger] if debugger else config.devices)
        if (reason := Note(config.state_dir, name, "halted").read())
    ]
