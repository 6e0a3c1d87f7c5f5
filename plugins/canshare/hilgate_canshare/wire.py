"""How a participant and a broker find each other, and what they say.

They talk JSON over a socket or named pipe. Only who can read the broker's card, in the user's own
state folder, has its address and its key.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any, Protocol

from hilgate_sdk import Declined, HilError, LinkLost, now, replace_file, user_state_root

VERSION = 1


class Channel(Protocol):
    """A socket's or a named pipe's connection."""

    def send_bytes(self, buf: bytes) -> None: ...
    def recv_bytes(self) -> bytes: ...
    def poll(self, timeout: float = ...) -> bool: ...
    def close(self) -> None: ...


def say(channel: Channel, message: object) -> None:
    channel.send_bytes(json.dumps(message).encode())


def hear(channel: Channel) -> Any:
    return json.loads(channel.recv_bytes())


def clock_origin() -> float:
    """Where `now` stands to the counter that all processes share. It differs a little in each."""
    return min(-time.perf_counter() + now() for _ in range(3))


def error_message(error: Exception) -> dict[str, Any]:
    if not isinstance(error, HilError):
        hint = "The adapter or its backend failed: check it before repeating."
        error = HilError("can_error", f"{type(error).__name__}: {error}", [hint])
    parts = [error.error_type, error.summary, error.causes]
    return {"error": parts, "fields": error.fields, "declined": isinstance(error, Declined)}


def checked(reply: dict[str, Any]) -> dict[str, Any]:
    if "error" in reply:
        raise (Declined if reply["declined"] else HilError)(*reply["error"], **reply["fields"])
    return reply


def broker_gone() -> LinkLost:
    hint = "Its process was killed: stop the session and start a new one."
    return LinkLost("can_broker_gone", "the broker of the shared bus has ended", [hint])


class Card:
    """Where the broker of one physical bus is reached."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of(cls, identity: str) -> Card:
        folder = user_state_root() / "brokers"
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)
        return cls(folder / f"{hashlib.sha256(os.fsencode(identity)).hexdigest()[:24]}.json")

    def write(self, address: str, key: bytes) -> None:
        with contextlib.suppress(OSError, ValueError, LookupError):  # what a killed broker left
            stale = Path(json.loads(self.path.read_bytes())["address"])
            stale.unlink()
            stale.parent.rmdir()
        card = {"format": VERSION, "address": address, "key": key.hex()}
        replace_file(self.path, json.dumps(card).encode())

    def connect(self) -> Channel | None:
        """None if no broker answers."""
        try:
            card = json.loads(self.path.read_bytes())
            return Client(card["address"], authkey=bytes.fromhex(card["key"]))
        except (OSError, EOFError, ValueError, LookupError, AuthenticationError):
            return None
