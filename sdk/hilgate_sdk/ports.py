"""Naming a serial port, alike for every backend that opens one."""

from __future__ import annotations

import os
import sys


def real_name(device: str) -> str:
    """One spelling for all the names of a port."""
    if sys.platform == "win32":
        return device.removeprefix("\\\\.\\").upper()
    path = os.path.realpath(os.path.expanduser(device))
    # macOS offers each port twice, and only the call-out device opens without a carrier.
    return path.replace("/dev/tty.", "/dev/cu.") if sys.platform == "darwin" else path


def port_key(device: str) -> str:
    """The key of its lease."""
    return f"com:{real_name(device)}"
