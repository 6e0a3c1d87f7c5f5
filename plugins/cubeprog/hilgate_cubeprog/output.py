"""Reading what the program prints. Its exit status alone has been known to hide a failure."""

from __future__ import annotations

import re
from collections.abc import Sequence

from hilgate_sdk import Declined, HilError, LinkLost

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TROUBLE = re.compile(
    r"^error\b|ST-LINK error|\bDEV_[A-Z_]+|no st-?link detected|no debug probe|failed to erase"
    r"|data mismatch found|verification failed",
    re.IGNORECASE,
)
_UNITS = {"K": 1 << 10, "M": 1 << 20}

_NO_PROBE = "The ST-Link is unplugged, or probe_id is wrong: check both."
_BUSY = "Another program has the ST-Link, or it is stuck: close that program, or replug it."
_NO_TARGET = "The board has no power, or its debug wires are loose: check them."
_SLEEPING = "The firmware sleeps or remaps the debug pins: set connect_mode to under_reset."
_PROTECTED = "The flash is read- or write-protected: ask the operator to check its option bytes."
_WORN = "The supply dipped, or the flash is protected or worn: check them, then flash again."
# The first that fits wins: a failed erase is followed by lines about the download and the link.
_FAILURES: Sequence[tuple[str, type[HilError], str, Sequence[str]]] = (
    ("failed to erase|erase.*failed", HilError, "flash_erase_failed", [_PROTECTED]),
    ("data mismatch|verification failed", HilError, "verify_failed", [_WORN]),
    (
        "no st-?link detected|no debug probe|DEV_NO_STLINK|serial number not found",
        Declined,
        "adapter_not_found",
        [_NO_PROBE],
    ),
    ("DEV_CONNECT_ERR|DEV_USB_COMM_ERR", LinkLost, "adapter_not_found", [_BUSY]),
    (
        "no stm32 target found|unable to get core id|DEV_TARGET_",
        LinkLost,
        "target_not_detected",
        [_NO_TARGET, _SLEEPING],
    ),
)


class Output:
    def __init__(self, status: int, printed: bytes) -> None:
        self.status = status
        text = _COLOUR.sub("", printed.decode(errors="replace"))
        self.lines = [line.strip() for line in text.splitlines() if line.strip()]

    def says(self, words: str) -> bool:
        return any(words.lower() in line.lower() for line in self.lines)

    def values(self, key: str) -> list[str]:
        """From its `Key : value` lines. A probe that another program holds has empty ones."""
        pairs = (line.partition(":") for line in self.lines)
        return [v.strip() for k, colon, v in pairs if colon and k.strip().lower() == key.lower()]

    def value(self, *keys: str) -> str | None:
        return next((value for key in keys for value in self.values(key) if value), None)

    @property
    def version(self) -> str | None:
        found = re.search(r"STM32CubeProgrammer (?:v|version: *)([0-9.]+)", "\n".join(self.lines))
        return found[1] if found else None

    @property
    def flash_size(self) -> int | None:
        stated = self.value("Flash size", "NVM size") or ""
        found = re.match(r"([0-9]{1,6}(?:\.[0-9]{1,6})?) *([KM])B", stated)
        return int(float(found[1]) * _UNITS[found[2]]) if found else None

    def require(self, error_type: str, *success: str) -> Output:
        """Success is status 0, no error line, and each of the action's own words."""
        trouble = [line for line in self.lines if _TROUBLE.search(line)]
        missing = [words for words in success if not self.says(words)]
        if not (self.status or trouble or missing):
            return self
        reason = f"it ended with status {self.status}" if self.status else ""
        reason = " / ".join(trouble[:3])[:400] or reason or f"it never said '{missing[0]}'"
        summary = f"STM32CubeProgrammer failed: {reason}"
        connected = self.value("Device ID")
        for pattern, family, name, causes in _FAILURES:
            if re.search(pattern, "\n".join(trouble), re.IGNORECASE):
                raise (LinkLost if family is Declined and connected else family)(
                    name, summary, causes
                )
        cause = "Its words above are all that is known: try the same in STM32CubeProgrammer itself."
        raise HilError(error_type, summary, [cause])
