"""The project's config: its devices, and what may be done to each."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs

from hilgate.documents import Document, Unreadable, read_document
from hilgate.drivers import DeviceConfig, Driver
from hilgate.locations import project_key, user_state_root
from hilgate.models import Invalid, Problem, field, structure, suggest
from hilgate.plugins import Plugins
from hilgate.results import HilError

FORMAT_VERSION = 1
PROJECT_PERMISSIONS = (
    "allow_config_write",
    "allow_config_description_write",
    "allow_config_permissions_write",
    "allow_recover",
    "allow_upgrade",
    "allow_upload",
)


@attrs.frozen(kw_only=True)
class ConfigFile:
    version: int = field("The format of this file.")
    workspace_root: str = field("The project's folder, as an absolute path.")
    devices: dict[str, dict[str, Any]] | None = field("The devices, by name.", None)
    permissions: dict[str, bool] | None = field("Permissions for the whole project.", None)
    state_root: str | None = field("Where the audit chain lives, if not with the user's.", None)
    lease_idle_s: float = field("When an unused session or run ends.", 1800.0, minimum=0.01)
    keep_logs_mb: float = field("How much to keep of logs, reports and uploads.", 2048.0, minimum=0)

    def __attrs_post_init__(self) -> None:
        if self.version != FORMAT_VERSION:
            raise Invalid(f"this release reads version {FORMAT_VERSION}", "version")
        for key, folder in (
            ("workspace_root", self.workspace_root),
            ("state_root", self.state_root),
        ):
            if folder is not None and (
                re.search("[\0\ud800-\udc7f\udd00-\udfff]", folder)
                or not _expand(folder).is_absolute()
            ):
                raise Invalid("must be an absolute path", key)


def _expand(folder: str) -> Path:
    return Path(os.path.expanduser(folder))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links


@attrs.frozen
class Entry:
    """One device. If its plugin does not load, `problem` says why and `driver` is just `Driver`."""

    name: str
    plugin: str
    driver: type[Driver]
    settings: Any
    granted: frozenset[str]
    problem: HilError | None = attrs.field(default=None, eq=False)


@attrs.frozen
class Config:
    path: Path | None
    sha256: str
    file: ConfigFile
    workspace: Path
    state_dir: Path
    granted: frozenset[str]
    devices: Mapping[str, Entry]

    def select(self, interface: type[Driver], name: str | None, part: str | None = None) -> Entry:
        """The named device or, with no name, the only one of that kind."""
        kind = getattr(interface, "kind", "device")
        fitting = [
            e.name for e in self.devices.values() if _fits(e, interface) and "/" not in e.name
        ]
        if name is None and len(fitting) == 1:
            name = fitting[0]
        if name is None and fitting:
            raise HilError(
                "ambiguous_device",
                f"Name the {kind} to use: {', '.join(fitting)} are declared.",
                ["With more than one, nothing is guessed: repeat the call with a name."],
                declared=fitting,
            )
        entry = self.devices.get(f"{name}/{part}" if part else name or "")
        if entry and entry.problem:
            raise entry.problem
        if entry is None or not _fits(entry, interface):
            error_type = interface.unconfigured_error
            if part and name in fitting:
                error_type = interface.unconfigured_part_error
                fitting = [other for other in self.devices if other.startswith(f"{name}/")]
                name = f"{name}/{part}"
            raise HilError(
                error_type,
                f"No {kind}{f' named {name!r}' if name else ''} is declared. "
                f"Declared: {', '.join(fitting) or 'none'}.",
                [f"Use one of these, or ask the operator to edit {self.path or 'the config'}."],
                declared=fitting,
            )
        return entry


def _fits(entry: Entry, interface: type[Driver]) -> bool:
    if interface is Driver:
        return True
    if entry.problem:  # or a broken plugin would make another board the only one
        return not entry.granted.isdisjoint(interface.permissions)
    return entry.driver.kind == interface.kind


def parse_config(source: bytes | Mapping[str, Any], path: Path | None, plugins: Plugins) -> Config:
    """Check a config file's bytes, or the same as a mapping. Raises `config_invalid`."""
    where = path or "The config"
    hint = ["The file was edited by hand: ask the operator to correct it."]
    try:
        document = read_document(source) if isinstance(source, bytes) else Document(source, {})
    except Unreadable as error:
        raise HilError("config_invalid", f"{where}: {error}", hint, line=error.line) from None
    digest = hashlib.sha256(source if isinstance(source, bytes) else repr(source).encode())
    try:
        file = structure(document.data, ConfigFile)
        workspace = _real(_expand(file.workspace_root))
        root = _expand(file.state_root) if file.state_root else user_state_root()
        if not os.path.isdir(workspace):
            raise Invalid(f"{workspace} is not a folder", "workspace_root")
        for what, place in (("config", path), ("state folder", root)):
            if place and any(p.is_relative_to(workspace) for p in _ways_to(place)):
                message = f"the {what} {place} is inside it, where an agent can write; move one"
                raise Invalid(message, "workspace_root")
        granted = _granted(file.permissions, PROJECT_PERMISSIONS)
        devices = _devices(file.devices or {}, plugins)
    except Invalid as error:
        summary = f"{where}: {'; '.join(map(document.describe, error.problems[:5]))}"
        raise HilError("config_invalid", summary, hint, field=error.problems[0].field) from None
    state_dir = _real(root) / "projects" / project_key(workspace)
    return Config(path, digest.hexdigest(), file, workspace, state_dir, granted, devices)


def _ways_to(place: Path) -> Iterator[Path]:
    """Where it is, and where each link on the way to it is: any of them can be redirected."""
    yield _real(place)
    yield from (
        _real(step.parent) / step.name for step in (place, *place.parents) if os.path.islink(step)
    )


@contextmanager
def _under(*path: str | int) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        first, *others = (Problem((*path, *p.path), p.message) for p in error.problems)
        raise Invalid(first.message, *first.path, others=others) from None


def _granted(permissions: object, known: tuple[str, ...] | None) -> frozenset[str]:
    with _under("permissions"):
        flags = structure({} if permissions is None else permissions, dict[str, bool])
        for name in flags:
            if known is not None and name not in known:
                raise Invalid(f"unknown permission; {suggest(name, known)}", name)
    return frozenset(name for name, granted in flags.items() if granted)


def _devices(written: Mapping[str, Mapping[str, Any]], plugins: Plugins) -> dict[str, Entry]:
    devices: dict[str, Entry] = {}
    for name, keys in written.items():
        with _under("devices", name):
            if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}", name):
                raise Invalid("a name has up to 64 letters, digits, '_', '-' and '.'")
            devices[name] = whole = _entry(name, keys, plugins)
            for label, part_keys in whole.settings.parts(name, keys).items():
                part = _entry(f"{name}/{label}", part_keys, plugins)
                devices[part.name] = attrs.evolve(part, granted=part.granted & whole.granted)
    for name, entry in devices.items():
        carrier, board = entry.settings.carrier(), getattr(entry.settings, "debugger", None)
        for other in filter(None, (carrier, board)):
            if other not in devices or other == name:
                others = set(devices) - {name}
                raise Invalid(f"no device '{other}'; {suggest(other, others)}", "devices", name)
        if board and not devices[board].problem and devices[board].driver.kind != "debugger":
            raise Invalid(f"'{board}' is no debugger", "devices", name, "debugger")
        seen = {name}
        while carrier in devices:
            if carrier in seen:
                raise Invalid("devices are reached through each other in a circle", "devices", name)
            seen.add(carrier)
            carrier = devices[carrier].settings.carrier()
    return devices


def _entry(name: str, keys: Mapping[str, Any], plugins: Plugins) -> Entry:
    settings = dict(keys)
    plugin, permissions = settings.pop("plugin", None), settings.pop("permissions", None)
    if not isinstance(plugin, str):
        raise Invalid("is required: the name of the device's backend", "plugin")
    try:
        driver = plugins.backend(plugin)
    except HilError as problem:
        return Entry(name, plugin, Driver, DeviceConfig(), _granted(permissions, None), problem)
    granted = _granted(permissions, driver.permissions)
    return Entry(name, plugin, driver, structure(settings, driver.config_class), granted)


class ConfigSource:
    """The config as it is now. The file is read on every use, so no revocation is late."""

    def __init__(self, source: Path | Mapping[str, Any], plugins: Plugins) -> None:
        self.path = source if isinstance(source, Path) else None
        self.last_good = None if isinstance(source, Path) else parse_config(source, None, plugins)
        self._plugins = plugins
        self._parsed: tuple[bytes, Config] | None = None

    def current(self) -> Config:
        if self.path is None:
            return self.last_good  # type: ignore[return-value]
        try:
            with open(self.path, "rb", buffering=0) as file:
                source = file.read()
        except FileNotFoundError:
            raise HilError(
                "config_file_not_found",
                f"This project has no config: {self.path} does not exist.",
                [
                    "It is not set up yet: run `hilgate init`, or call project_config_create.",
                    "hilgate runs outside the project: start it there, or set HILGATE_CONFIG.",
                ],
            ) from None
        except OSError as error:
            hint = "Its access rights are wrong: ask the operator to correct them."
            raise HilError("config_unreadable", f"{self.path}: {error.strerror}.", [hint]) from None
        parsed = self._parsed
        if parsed is None or parsed[0] != source:
            self._parsed = parsed = (source, parse_config(source, self.path, self._plugins))
            self.last_good = parsed[1]
        return parsed[1]

    def usable(self) -> Config:
        """The current config or, so that a broken file never blocks a stop, the last good one."""
        try:
            return self.current()
        except HilError:
            if self.last_good is None:
                raise
            return self.last_good
