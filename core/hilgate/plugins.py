"""Finding plugins through entry points, and loading each only when it is needed."""

from __future__ import annotations

import functools
import re
import sys
import threading
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import attrs

from hilgate.drivers import Driver
from hilgate.models import suggest
from hilgate.operations import Frontend, Operation
from hilgate.results import HilError

API_VERSION = 1
_GROUP = re.compile(r"hilgate\.v(\d+)\.(backends|operations|frontends)")


@attrs.define
class Plugin:
    role: str
    name: str
    entry_point: metadata.EntryPoint
    distribution: metadata.Distribution
    problem: str | None = None
    loaded: Any = None

    @property
    def package(self) -> str:
        return f"{self.distribution.name} {self.distribution.version}"


def _trusted_folders() -> list[str]:
    """`sys.path` without the project that we run in, where an agent could plant metadata."""
    here = Path.cwd().resolve()

    def trusted(entry: str) -> bool:
        folder = Path(entry).resolve()
        installed = folder.name in ("site-packages", "dist-packages")
        return installed or not (folder.is_relative_to(here) or here.is_relative_to(folder))

    return [entry for entry in sys.path if trusted(entry)]


class Plugins:
    """What is installed, plus the backends and operations that an embedding program brings."""

    def __init__(
        self,
        backends: Mapping[str, type[Driver]] | None = None,
        operations: Iterable[Operation] = (),
    ) -> None:
        self._own_backends = dict(backends or {})
        self._own_operations = list(operations)
        self._lock = threading.RLock()

    @functools.cached_property
    def installed(self) -> list[Plugin]:
        """Bundled plugins come first, so that nothing can take their names."""
        found: dict[tuple[str, str, str], Plugin] = {}
        for distribution in metadata.distributions(path=_trusted_folders()):
            if "hilgate." not in (distribution.read_text("entry_points.txt") or ""):
                continue
            for point in distribution.entry_points:
                if group := _GROUP.fullmatch(point.group):
                    plugin = Plugin(group[2], point.name, point, distribution)
                    if int(group[1]) != API_VERSION:
                        plugin.problem = f"it is built for API {group[1]}, not {API_VERSION}"
                    found.setdefault((point.group, point.name, point.value), plugin)
        packages = {id(p.distribution): p.distribution for p in found.values()}
        names = {key: "" if len(packages) == 1 else d.name for key, d in packages.items()}
        plugins = sorted(
            found.values(),
            key=lambda p: (names[id(p.distribution)] != "hilgate", names[id(p.distribution)]),
        )
        owners: dict[tuple[str, str], Plugin] = {}
        for plugin in (p for p in plugins if not p.problem):
            owner = owners.setdefault((plugin.role, plugin.name), plugin)
            if owner is not plugin:
                plugin.problem = f"the name '{plugin.name}' is taken by {owner.package}"
        return plugins

    def load(self, plugin: Plugin) -> Any:
        """The plugin's object, or None with the reason in `plugin.problem`."""
        with self._lock:
            if plugin.loaded is None and plugin.problem is None:
                try:
                    plugin.loaded = _checked(plugin.role, plugin.entry_point.load())
                except (Exception, SystemExit) as error:
                    plugin.problem = f"{type(error).__name__}: {error}"
        return None if plugin.problem else plugin.loaded

    def backend(self, name: str) -> type[Driver]:
        if name in self._own_backends:
            return self._own_backends[name]
        named = [p for p in self.installed if (p.role, p.name) == ("backends", name)]
        for plugin in named:
            if driver := self.load(plugin):
                return driver  # type: ignore[no-any-return]
        if named:
            reason = f"The plugin '{name}' of {named[0].package} does not load: {named[0].problem}."
        else:
            known = {p.name for p in self.installed if p.role == "backends"}
            reason = f"There is no plugin '{name}'; {suggest(name, known)}"
        hint = "It is misspelt, missing or broken: `hilgate plugins` lists what is installed."
        raise HilError("plugin_unavailable", reason, [hint], plugin=name)

    def backends(self) -> dict[str, type[Driver]]:
        return {p.name: p.loaded for p in self._loaded("backends")} | self._own_backends

    def frontends(self) -> list[Frontend]:
        return [plugin.loaded for plugin in self._loaded("frontends")]

    @functools.cached_property
    def operations(self) -> Mapping[str, Operation]:
        operations: dict[str, Operation] = {}
        taken: set[str] = set()
        for plugin in self._loaded("operations"):
            claims = {name for operation in plugin.loaded for name in _spellings(operation)}
            if clashes := claims & taken:
                plugin.problem = f"it claims what is taken: {', '.join(sorted(clashes))}"
            else:
                taken |= claims
                operations.update({operation.name: operation for operation in plugin.loaded})
        return operations | {operation.name: operation for operation in self._own_operations}

    def _loaded(self, role: str) -> list[Plugin]:
        return [p for p in self.installed if p.role == role and self.load(p) is not None]


def _spellings(operation: Operation) -> Iterable[str]:
    yield f"operation {operation.name}"
    if operation.action:
        yield f"action {operation.action}"
    if operation.command:
        yield from (f"command {n}" for n in (operation.command.name, *operation.command.aliases))


def _checked(role: str, loaded: Any) -> Any:
    if role == "backends":
        if not (isinstance(loaded, type) and issubclass(loaded, Driver)):
            raise TypeError("a backend must be a subclass of Driver")
        if loaded.__abstractmethods__:
            raise TypeError(f"it lacks {', '.join(sorted(loaded.__abstractmethods__))}")
    elif role == "frontends" and not isinstance(loaded, Frontend):
        raise TypeError("a front-end must be a Frontend")
    elif role == "operations" and not all(isinstance(each, Operation) for each in loaded):
        raise TypeError("a family of operations must be a list of Operation")
    return loaded
