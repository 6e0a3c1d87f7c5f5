"""Converting a config of Agentic HIL, versions 1 to 3. No restriction is lost on the way."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from hilgate_sdk import (
    PROJECT_PERMISSIONS,
    Call,
    HilError,
    Invalid,
    Unreadable,
    project_config_path,
    read_document,
    structure,
)
from hilgate_sdk.processes import in_workspace

Keys = dict[str, Any]

# Each section's key for the backend, that key's default, and our plugin for each of its values.
_BACKENDS: dict[str, tuple[str, str, dict[str, str]]] = {
    "debuggers": (
        "type",
        "openocd",
        {"openocd": "openocd", "stlink": "cubeprog", "pyocd": "pyocd"},
    ),
    "com_ports": ("type", "serial", {"serial": "serial"}),
    "can_buses": (
        "adapter",
        "peak",
        {"peak": "pcan", "socketcan": "socketcan", "process": "canbridge"},
    ),
    "power_supplies": ("type", "", {"rs3005p": "rs3005p"}),
}
_READ_PERMISSION = {
    "debuggers": "allow_probe",
    "com_ports": "allow_read",
    "can_buses": "allow_read",
}
_INFORMATIONAL = ("discovered_by", "probe_inventory", "probe_inventory_note", "identity_source")


@attrs.frozen
class Converted:
    keys: Keys
    not_carried: list[str]


def find_agentic_hil_config(workspace: Path) -> Path | None:
    leaf = Path("projects", project_config_path(workspace).parent.name, "config.yaml")
    base = (
        os.environ.get("APPDATA" if os.name == "nt" else "XDG_CONFIG_HOME")
        or Path.home() / ".config"
    )
    chosen = os.environ.get("AGENTIC_HIL_CONFIG")
    places = (
        [Path(chosen)]
        if chosen
        else [Path(base, "agentic-hil", leaf), Path.home() / ".agentic-hil" / leaf]
    )
    return next((place for place in places if place.is_file()), None)


def convert(call: Call, source: Path) -> Converted:
    def refuse(reason: object) -> HilError:
        hint = "Name the config that Agentic HIL uses for this project, from the project's folder."
        return HilError("config_invalid", f"{source}: {reason}", [hint])

    if in_workspace(source, call.workspace.root):
        raise refuse("it is inside the workspace, where an agent could have written it")
    try:
        content = source.read_bytes()
        old = _mapping(read_document(content).data)
        root = Path(os.path.expanduser(str(old.pop("workspace_root", None))))
        if not root.is_absolute() or root.resolve() != call.workspace.root:
            raise refuse(f"its workspace_root is {root}, not {call.workspace.root}")
        version = structure(old.pop("version", 1), int)
        if version not in (1, 2, 3):
            raise refuse(f"version {version} is not one of Agentic HIL's")
        _read_usb_ids(old, content)
        return _Conversion(call, old, version).convert()
    except (OSError, Unreadable, Invalid) as error:
        raise refuse(error) from None


def _read_usb_ids(old: Keys, content: bytes) -> None:
    """There a number is decimal and a string is hex, which only YAML's own typing tells apart."""
    from ruamel.yaml import YAML

    reader = YAML(typ="safe", pure=True)
    reader.version = (1, 1)
    typed = _mapping(reader.load(content).get("com_ports"))
    for (name, port), typed_port in zip(
        _mapping(old.get("com_ports")).items(), typed.values(), strict=True
    ):
        for key in ("vid", "pid"):
            if (value := _mapping(typed_port).get(key)) is not None:
                number = structure(
                    f"0x{value.lower().removeprefix('0x')}" if isinstance(value, str) else value,
                    int,
                )
                old["com_ports"][name] = port = {**port, key: number}


def _mapping(value: object) -> Keys:
    return {k: v for k, v in structure(value or {}, dict[str, Any]).items() if v is not None}


def _flag(keys: Keys, name: str) -> bool:
    return structure(keys.pop(name, False), bool)


class _Conversion:
    """Takes each key out of `old` as it is carried, so that what remains is what was not."""

    def __init__(self, call: Call, old: Keys, version: int) -> None:
        self._plugins, self._version = call.bench.plugins, version
        self._old = {k: _mapping(v) if isinstance(v, Mapping) else v for k, v in old.items()}
        self._not_carried: list[str] = []
        self._devices: dict[str, Keys] = {}

    def convert(self) -> Converted:
        sections = {name: _mapping(self._old.pop(name, None)) for name in _BACKENDS}
        granted = self._section("permissions")
        permissions = {name: _flag(granted, name) for name in PROJECT_PERMISSIONS}
        permissions["allow_upload"] = _flag(self._section("artifacts"), "allow_upload")
        restrictions = self._probe_restrictions()
        for name, supply in sections["power_supplies"].items():
            # A supply's port is closed to everything else, so it gets no entry of its own.
            supply = sections["power_supplies"][name] = _mapping(supply)
            port = _mapping(sections["com_ports"].pop(str(supply.pop("com_port", "")), None))
            supply |= {key: port[key] for key in ("device", "resource_id") if key in port}
        for section, entries in sections.items():
            for name, keys in entries.items():
                shared = restrictions if section == "debuggers" else {}
                self._device(section, name, _mapping(keys), shared)
        for entry in self._devices.values():
            if "powers" in entry:
                entry["powers"] = [name for name in entry["powers"] if name in self._devices]
        self._old.pop("provenance", None)
        for section, rest in self._old.items():
            self._not_carried += (
                [f"{section}.{k}" for k in rest] if isinstance(rest, dict) else [section]
            )
        return Converted({"devices": self._devices, "permissions": permissions}, self._not_carried)

    def _section(self, name: str) -> Keys:
        section = self._old[name] = _mapping(self._old.get(name))
        return section

    def _probe_restrictions(self) -> Keys:
        debug, artifacts = self._section("debug"), self._section("artifacts")
        recovery = self._section("recovery").pop("auto_recover", "reset_halt")
        restrictions = {
            "allowed_roots": artifacts.pop("allowed_roots", ["build"]),
            "allowed_extensions": artifacts.pop("allowed_extensions", [".elf", ".hex", ".bin"]),
            "max_image_mb": artifacts.pop("max_upload_size_mb", 64),
            "max_dump_size_bytes": debug.pop("max_dump_size_bytes", 1 << 20),
            "auto_recover": recovery if recovery == "reset_halt" else "off",
        }
        symbols = debug.pop("allowed_symbols", [])
        return restrictions | (
            {} if _flag(debug, "allow_all_symbols") else {"allowed_symbols": symbols}
        )

    def _device(self, section: str, name: str, keys: Keys, shared: Keys) -> None:
        where = f"{section}.{name}"
        selector, default, plugins = _BACKENDS[section]
        kind, granted = str(keys.pop(selector, default)), _mapping(keys.pop("permissions", None))
        readable = _flag(granted, _READ_PERMISSION.get(section, "")) or self._version > 1
        if kind not in plugins or not readable:
            reason = f"no backend for {kind}" if readable else "declaring it would allow reading it"
            self._not_carried.append(f"{where}: {reason}")
            return
        driver = self._plugins.backend(plugins[kind])
        if section == "com_ports":
            self._port(where, keys)
        elif section == "can_buses":
            self._bus(where, keys)
        known = attrs.fields_dict(driver.config_class)
        entry = {"plugin": plugins[kind], **{k: keys.pop(k) for k in list(keys) if k in known}}
        entry |= shared | {"permissions": {p: _flag(granted, p) for p in driver.permissions}}
        self._not_carried += [f"{where}.{k}" for k in (*keys, *granted) if k not in _INFORMATIONAL]
        if name in self._devices:
            name = f"{name}_{driver.kind}"
            self._not_carried.append(f"{where}: its name is taken, so it is now {name}")
        self._devices[name] = entry

    def _port(self, where: str, keys: Keys) -> None:
        keys.setdefault("max_write_bytes", 4096)
        if keys.pop("timeout_s", None):  # there it was a polling interval
            self._not_carried.append(f"{where}.timeout_s")

    def _bus(self, where: str, keys: Keys) -> None:
        for name, share in _mapping(keys.get("shares")).items():
            share = keys["shares"][name] = _mapping(share)
            granted = _mapping(share.get("permissions"))
            share["permissions"] = {"allow_write": _flag(granted, "allow_write")}
            share.setdefault("max_frames", 1024)
