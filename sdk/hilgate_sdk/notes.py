"""What a project remembers about each board from one process to the next."""

from __future__ import annotations

import contextlib
import json
import zlib
from pathlib import Path
from typing import Any

from hilgate_sdk import Call, replace_file

FORMAT_VERSION = 1


def store(path: Path, value: object) -> None:
    """Keep a JSON value with a checksum, so that its reader need not doubt its shape."""
    body = json.dumps(value, default=str).encode()
    replace_file(path, _wrapped(body))


def stored(path: Path) -> Any:
    """What `store` kept, or None if that is missing, damaged or in another format."""
    with contextlib.suppress(OSError):
        content = path.read_bytes()
        if content == _wrapped(body := content.partition(b'"value":')[2][:-1]):
            return json.loads(body)
    return None


def _wrapped(body: bytes) -> bytes:
    return b'{"format":%d,"crc32":%d,"value":%s}' % (FORMAT_VERSION, zlib.crc32(body), body)


class Note:
    """One fact about one device. It is a hint: the board may have been changed behind our back."""

    def __init__(self, state_dir: Path, device: str, topic: str) -> None:
        self._path = state_dir / "notes" / f"{device.replace('/', '.')}.{topic}.json"

    def read(self) -> Any:
        return stored(self._path)

    def write(self, value: object) -> None:
        """None forgets it."""
        if value is None:
            self._path.unlink(missing_ok=True)
        elif value != self.read():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            store(self._path, value)


def note_halt(call: Call, debugger: str, reason: str | None) -> None:
    """Remember why we left the core halted, as in "a failed run", or None once it runs."""
    with contextlib.suppress(OSError):
        Note(call.state_dir, debugger, "halted").write(reason)


def halted_causes(call: Call, debugger: str | None = None) -> list[str]:
    """The likely causes that a silent board's error starts with, if we left it halted."""
    config = call.bench.source.usable()
    return [
        f"The board {name} was left halted by {reason}: start it with reset_target."
        for name in ([debugger] if debugger else config.devices)
        if (reason := Note(config.state_dir, name, "halted").read())
    ]
