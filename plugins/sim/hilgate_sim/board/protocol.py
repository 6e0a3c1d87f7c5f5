"""What the board and hilgate agree on.

A request is one line of JSON, `[name, argument, ...]`, and the first is `["hello", key]`. A reply
is `{"value": ...}` or `{"error": error_type, "summary": ...}`. Bytes travel as hex. An empty line
is a bell: the board rings when it has something to be taken, and rings back when rung.
"""

import hashlib
import json
import os
from pathlib import Path

ADDRESS_FILE = "address-v1.json"  # the port and its key, in a folder that only the user can read
RUNNING_LOCK = "running.lock"
BELL = b"\n"


class Refusal(Exception):
    """A request that changed nothing. Its arguments are an error type and a summary."""


def encode(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


def serial_number(folder: Path) -> str:
    """The probe's, which is known without starting the board."""
    return "SIM" + hashlib.sha256(os.fsencode(os.path.normcase(folder))).hexdigest()[:21].upper()
