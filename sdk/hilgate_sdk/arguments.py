"""What the arguments of several families of operations have in common."""

from __future__ import annotations

import re

from hilgate_sdk import Invalid, Misuse

MAX_STEP_S = 86_400


def wrong_argument(key: str, problem: str) -> Misuse:
    """For what only a device's settings or its files can show to be wrong."""
    hint = "Correct the argument; nothing was done."
    return Misuse("invalid_argument", f"{key}: {problem}", [hint], field=key)


def parse_hex(written: object, key: str, *, prefixes: bool = False) -> bytes:
    """Without `prefixes`, 0x is refused, as it could mean a number of either byte order."""
    try:
        return bytes.fromhex(re.sub(r"\b0[xX]|[\s,:]" if prefixes else r"\s", "", str(written)))
    except ValueError:
        rule = "" if prefixes else " with no 0x"
        raise Invalid(f"must be pairs of hex digits{rule}, as in '0a ff'", key) from None
