"""Checking the config against the bench, without changing any target."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hilgate_sdk import (
    Call,
    Command,
    Device,
    Driver,
    Flashing,
    HilError,
    NoArguments,
    Probe,
    Result,
    Stream,
    holder,
    operation,
)


def _checks(call: Call) -> Iterator[tuple[str, Callable[[], str]]]:
    yield "plugins", lambda: _plugins(call)
    yield "config", lambda: f"{call.config.path} is valid."
    with contextlib.suppress(HilError):
        names = [name for name in call.config.devices if "/" not in name]
        yield "audit chain", lambda: f"{call.chain.verify().seq} record(s), whole."
        for name in names:
            yield name, functools.partial(_entry, call, name)


def _plugins(call: Call) -> str:
    plugins = call.bench.plugins
    broken = [
        f"{p.name} of {p.package}: {p.problem}"
        for p in plugins.installed
        if plugins.load(p) is None
    ]
    if broken:
        hint = "Reinstall, upgrade or remove that package. Other plugins work without it."
        raise HilError("plugin_unavailable", f"Does not load: {'; '.join(broken)}.", [hint])
    return f"{len(plugins.installed)} load."


def _entry(call: Call, name: str) -> str:
    from hilgate_onboarding.discovery import is_placeholder

    try:
        return _device(call.device(Driver, name))
    except HilError as error:
        if is_placeholder(call.config.devices[name]):
            error.causes.append(
                "It is a placeholder: plug the board in and run `hilgate adopt-hardware`, "
                "or use the simulated board with `hilgate init --sim`."
            )
        raise


def _device(device: Device[Any]) -> str:
    if device.supports(Probe):
        return _probe(device)
    identity = device.identity
    if (record := holder(identity)) and record.get("purpose"):
        summary = f"Held by process {record.get('pid')}, for {record['purpose']}."
        raise HilError("device_busy", summary, ["Wait for that to end, or stop it."])
    if identity.startswith("com:/"):
        _port(Path(identity.removeprefix("com:")))
    # Opening a port can reset the board through DTR, and joining a bus acknowledges frames.
    # A SocketCAN interface is on its bus whether or not a socket is open.
    if device.supports(Stream) and device.plugin != "socketcan":
        return f"{identity} is free. It was not opened."
    device.connect()
    return f"{identity} answers."


def _probe(probe: Device[Probe]) -> str:
    version = probe.driver.describe().get("version", "")
    summary = f"{probe.plugin} {version}".strip() + f": the core is {probe.driver.state()}."
    needs_map = probe.supports(Flashing) and not probe.config.flash_regions
    if needs_map and not any(bank.role == "main" for bank in probe.able(Flashing).flash_map()):
        hint = "Set the target to the chip on the board, or give its flash as flash_regions."
        raise HilError("target_unknown", f"{summary} Its main flash is not known.", [hint])
    return summary


def _group(path: Path) -> str:
    if sys.platform != "win32":
        with contextlib.suppress(KeyError):  # in a container, the group may have no name
            return path.group()
    return "dialout"


def _port(path: Path) -> None:
    if not path.exists():
        hint = "Plug the board in. If its port has a new name, run `hilgate init --force`."
        raise HilError("com_port_open_failed", f"{path} does not exist.", [hint])
    if not os.access(path, os.R_OK | os.W_OK):
        hint = f"Run `sudo usermod -aG {_group(path)} $USER` and log in again, or add a udev rule."
        raise HilError("com_port_open_failed", f"You have no right to use {path}.", [hint])
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            opened = {os.readlink(link) for link in (process / "fd").iterdir()}
            # Whoever has the other end of a pseudo-terminal is the device, not its user.
            if str(path) in opened and not (path.parent.name == "pts" and "/dev/ptmx" in opened):
                program = (process / "comm").read_text(errors="replace").strip()
                summary = f"{program} (process {process.name}) has {path} open."
                raise HilError("com_port_busy", summary, ["Close it: it would take the output."])


@operation(tool=False, command=Command("doctor", "hilgate doctor"))
def doctor(call: Call, _arguments: NoArguments) -> Result:
    """Check the config against the bench, and give the fix for each finding."""
    rows, findings = [], []
    for name, check in _checks(call):
        try:
            rows.append({"check": name, "ok": True, "summary": check()})
        except HilError as error:
            row = {"check": name, "ok": False, "summary": error.summary}
            rows.append(row | {"error_type": error.error_type})
            findings.append((name, error))
    if findings:
        fixes = [f"{name}: {cause}" for name, error in findings for cause in error.causes]
        summary = f"{len(findings)} of {len(rows)} checks found a problem."
        raise HilError(findings[0][1].error_type, summary, fixes, checks=rows)
    return Result(f"All {len(rows)} checks pass.", checks=rows)
