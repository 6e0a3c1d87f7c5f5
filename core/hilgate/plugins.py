"""Finding plugins through entry points, and loading each only when it is needed."""

from __future__ import annotations

import collections
import functools
import os
import re
import site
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
# What the command line and the plan runner spell themselves.
_BUILT_IN = ("command call", "command completion", "action delay", "action repeat")


@attrs.define
class Plugin:
    role: str
    name: str
    entry_point: metadata.EntryPoint
    distribution: metadata.Distribution
    bundled: bool = False
    problem: str | None = None
    loaded: Any = None

    @property
    def package(self) -> str:
        return f"{self.distribution.name} {self.distribution.version}"


def _trusted_folders() -> list[str]:
    """Where installers put packages. The rest of `sys.path` may lead into a workspace."""
    homes = [*site.getsitepackages(), site.getusersitepackages(), Path(__file__).parents[1]]
    trusted = set(map(os.path.realpath, map(str, homes)))
    return [
        entry for entry in sys.path if os.path.isabs(entry) and os.path.realpath(entry) in trusted
    ]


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
        # Reading a name is slow, and a lone package can only be ours.
        names = {key: "hilgate" if len(packages) == 1 else d.name for key, d in packages.items()}
        for plugin in found.values():
            plugin.bundled = names[id(plugin.distribution)] == "hilgate"
        plugins = sorted(found.values(), key=lambda p: (not p.bundled, names[id(p.distribution)]))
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
                    plugin.loaded = _checked(plugin, plugin.entry_point.load())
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
        loaded = {p.name: p.loaded for p in self.installed if p.role == "backends" and self.load(p)}
        return loaded | self._own_backends

    def frontends(self) -> list[Frontend]:
        return [plugin.loaded for plugin in self._claimants if plugin.role == "frontends"]

    @functools.cached_property
    def operations(self) -> Mapping[str, Operation]:
        families = [plugin.loaded for plugin in self._claimants if plugin.role == "operations"]
        return {each.name: each for family in (*families, self._own_operations) for each in family}

    @functools.cached_property
    def _claimants(self) -> list[Plugin]:
        """The families and front-ends that load, and claim no name that is taken."""
        taken = set(_BUILT_IN)
        claimants = [plugin for plugin in self.installed if plugin.role != "backends"]
        for plugin in claimants:
            if (loaded := self.load(plugin)) is None:
                continue
            declared = [loaded] if isinstance(loaded, Frontend) else loaded
            claims = collections.Counter(name for each in declared for name in _spellings(each))
            if clashes := [name for name, count in claims.items() if count > 1 or name in taken]:
                plugin.problem = f"it claims what is taken: {', '.join(sorted(clashes))}"
            else:
                taken.update(claims)
        return [plugin for plugin in claimants if not plugin.problem]


def _spellings(declared: Operation | Frontend) -> Iterable[str]:
    if isinstance(declared, Operation):
        yield f"operation {declared.name}"
        if declared.action:
            yield f"action {declared.action}"
    if declared.command:
        yield from (f"command {n}" for n in (declared.command.name, *declared.command.aliases))


def _checked(plugin: Plugin, loaded: Any) -> Any:
    if plugin.role == "backends":
        if not (isinstance(loaded, type) and issubclass(loaded, Driver)):
            raise TypeError("a backend must be a subclass of Driver")
        if loaded.__abstractmethods__:
            raise TypeError(f"it lacks {', '.join(sorted(loaded.__abstractmethods__))}")
        if not hasattr(loaded, "kind"):
            raise TypeError("it sets no kind")
        return loaded
    if plugin.role == "frontends":
        if not isinstance(loaded, Frontend):
            raise TypeError("a front-end must be a Frontend")
    elif not (isinstance(loaded, list | tuple) and all(isinstance(o, Operation) for o in loaded)):
        raise TypeError("a family of operations must be a list of Operation")
    # Arguments that do not resolve would break every list of tools. Ours are tested instead.
    if not plugin.bundled:
        for declared in [loaded] if isinstance(loaded, Frontend) else loaded:
            attrs.resolve_types(declared.arguments)
    return loaded
