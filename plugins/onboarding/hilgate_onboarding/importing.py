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
_UNREADABLE = "declaring it would allow reading it"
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
        read_document(content)  # for its limits and its messages
        old = _mapping(_typed(content))
        root = Path(os.path.expanduser(str(old.pop("workspace_root", None))))
        if not root.is_absolute() or root.resolve() != call.workspace.root:
            raise refuse(f"its workspace_root is {root}, not {call.workspace.root}")
        version = structure(old.pop("version", 1), int)
        if version not in (1, 2, 3):
            raise refuse(f"version {version} is not one of Agentic HIL's")
        return _Conversion(call, old, version).convert()
    except (OSError, ValueError) as error:
        raise refuse(error) from None


def _typed(content: bytes) -> Any:
    """The values as Agentic HIL reads them, with YAML 1.1's own typing."""
    from ruamel.yaml import YAML

    reader = YAML(typ="safe", pure=True)
    reader.version = (1, 1)
    return reader.load(content)


def _number(value: object, base: int) -> int:
    return int(value, base) if isinstance(value, str) else structure(value, int)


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
        for name, keys in sections["power_supplies"].items():
            # A supply's port is closed to everything else, so it gets no entry of its own.
            supply = _mapping(keys)
            port = _mapping(sections["com_ports"].pop(str(supply.pop("com_port", "")), None))
            taken = ("device", "resource_id", "serial_number", "vid", "pid")
            sections["power_supplies"][name] = supply | {k: port[k] for k in taken if k in port}
        for section, entries in sections.items():
            for name, keys in entries.items():
                shared = restrictions if section == "debuggers" else {}
                self._device(section, name, _mapping(keys), shared)
        for entry in self._devices.values():
            if "powers" in entry:
                entry["powers"] = [name for name in entry["powers"] if name in self._devices]
        self._old.pop("provenance", None)
        self._old.pop("validation", None)  # hilgate always makes those checks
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
            reason = f"no backend for {kind}" if readable else _UNREADABLE
            self._not_carried.append(f"{where}: {reason}")
            return
        driver = self._plugins.backend(plugins[kind])
        self._respell(section, where, keys)
        if section == "can_buses" and not self._bus(where, keys, granted):
            return
        known = attrs.fields_dict(driver.config_class)
        entry = {"plugin": plugins[kind], **{k: keys.pop(k) for k in list(keys) if k in known}}
        entry |= shared | {"permissions": {p: _flag(granted, p) for p in driver.permissions}}
        self._not_carried += [f"{where}.{k}" for k in (*keys, *granted) if k not in _INFORMATIONAL]
        if name in self._devices:
            name = f"{name}_{driver.kind}"
            self._not_carried.append(f"{where}: its name is taken, so it is now {name}")
        self._devices[name] = entry

    def _respell(self, section: str, where: str, keys: Keys) -> None:
        """The keys that mean something else there."""
        for key in {"vid", "pid"}.intersection(keys):
            keys[key] = _number(keys[key], 16)
        if "flash_address" in keys:
            keys["flash_address"] = _number(keys["flash_address"], 0)
        if section == "com_ports":
            keys.setdefault("max_write_bytes", 4096)
        # There it bounds one read, and here a whole action, such as a power cycle.
        if section in ("com_ports", "power_supplies") and keys.pop("timeout_s", None):
            self._not_carried.append(f"{where}.timeout_s")

    def _bus(self, where: str, keys: Keys, granted: Keys) -> bool:
        """Returns whether the bus can be carried."""
        longest = 64 if keys.get("fd") else 8
        if structure(keys.pop("max_frame_data_bytes", longest), int) < longest:
            granted["allow_write"] = False
            self._not_carried.append(f"{where}.max_frame_data_bytes: so allow_write is now false")
        shares = _mapping(keys.pop("shares", None))
        for name, written in shares.items():
            share = _mapping(written)
            allowed = _mapping(share.pop("permissions", None))
            if self._version > 1 or _flag(allowed, "allow_read"):
                share["permissions"] = {"allow_write": _flag(allowed, "allow_write")}
                keys.setdefault("shares", {})[name] = {"max_frames": 1024, **share}
            else:
                self._not_carried.append(f"{where}.shares.{name}: {_UNREADABLE}")
        if shares and "shares" not in keys:
            self._not_carried.append(f"{where}: none of its shares is left")
            return False
        return True
