"""Which port of this machine a device entry means."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from hilgate_sdk import HilError
from hilgate_sdk.ports import real_name
from hilgate_serial.settings import SerialConfig


class Attached(NamedTuple):
    path: str
    description: str = ""
    serial_number: str | None = None
    vid: int | None = None
    pid: int | None = None
    location: str | None = None  # the USB socket, then the interface: 1-2:1.0

    @property
    def interface(self) -> int:
        numbered = re.search(r":\w+\.(\d+)$", self.location or "")
        return int(numbered[1]) if numbered else 0

    @property
    def hardware(self) -> tuple[object, ...]:
        """What stays the same when its name changes."""
        return self.vid, self.pid, self.interface, self.serial_number or self.location


def is_pty(path: str) -> bool:
    return bool(re.fullmatch(r"/dev/(pts/\d+|ttys\d{3,})", path))


def attached() -> list[Attached]:
    from serial.tools import list_ports

    return [
        Attached(real_name(p.device), p.description, p.serial_number, p.vid, p.pid, p.location)
        for p in sorted(list_ports.comports())
    ]


def find(name: str, config: SerialConfig, workspace: Path) -> str:
    """The real name of the port that the entry selects. Nothing is opened."""
    named = _named(name, config.device, workspace) if config.device else None
    wanted = {
        "serial_number": config.serial_number,
        "vid": config.vid,
        "pid": config.pid,
        "interface": config.usb_interface,
    }
    wanted = {key: value for key, value in wanted.items() if value is not None}
    if not wanted:
        if named:
            return named
        hint = "Set its device or serial_number: `hilgate com-ports` lists what is attached."
        raise HilError("com_port_not_bound", f"{name} names no port.", [hint])
    ports = attached()
    fitting = [
        port.path
        for port in ports
        if all(str(getattr(port, k)).lower() == str(v).lower() for k, v in wanted.items())
    ]
    if named in fitting:
        return named
    # Many boards share a vendor and product, so only a serial number overrules a name.
    if fitting and (config.serial_number or not named):
        if len(fitting) == 1:
            return fitting[0]
        hint = "Several ports fit: add serial_number, or usb_interface for a multi-port adapter."
        raise HilError("ambiguous_hardware", f"{name} could be {' or '.join(fitting)}.", [hint])
    identity = ", ".join(f"{k} {v:#06x}" if "id" in k else f"{k} {v}" for k, v in wanted.items())
    hint = "The board is unplugged or was swapped: attach it, or correct the config."
    if other := next((port for port in ports if port.path == named and port.vid), None):
        summary = f"{named} is {other.description} ({other.serial_number}), not {identity}."
        raise HilError("com_port_identity_mismatch", summary, [hint])
    if named and os.path.exists(named):
        summary = f"{named} is no USB port, so it cannot be the one with {identity}."
        raise HilError("com_port_identity_unverified", summary, [hint])
    raise HilError("com_port_open_failed", f"{name}: no port has {identity}.", [hint])


def _named(name: str, device: str, workspace: Path) -> str:
    if sys.platform != "win32" and not re.fullmatch(r"/dev/(pts/)?\w+", device):
        from hilgate_sdk.processes import in_workspace

        path = Path(os.path.expanduser(device))
        # Whoever can write in the workspace could point a link there at any other port.
        if not path.is_absolute() or in_workspace(path, workspace):
            summary = f"{name}: {device} must be an absolute path outside the workspace."
            raise HilError("config_invalid", summary, ["Name the port itself, as /dev/ttyACM0."])
    return real_name(device)
