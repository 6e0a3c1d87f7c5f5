"""Tools for plugin authors: see what is installed, and start a package."""

from __future__ import annotations

import re
from typing import Literal

import attrs

from hilgate_sdk import API_VERSION, Call, Command, Invalid, Result, field, operation


@operation(tool=False, command=Command("plugins", "hilgate plugins"))
def list_plugins(call: Call, _arguments: object) -> Result:
    """List the installed plugins, each with its package and, if it does not load, the reason."""
    plugins = call.bench.plugins
    plugins.backends()  # a problem shows only on loading
    plugins.frontends()
    rows = [
        {
            "ok": plugin.problem is None,
            "role": plugin.role.removesuffix("s") if plugin.role != "operations" else plugin.role,
            "name": plugin.name,
            "kind": getattr(plugin.loaded, "kind", None),
            "package": plugin.package,
            "problem": plugin.problem,
        }
        for plugin in plugins.installed
    ]
    summary = f"{len(rows)} plugins are installed, for API {API_VERSION}."
    if refused := [plugin.name for plugin in plugins.installed if plugin.problem]:
        summary += f" Not loaded: {', '.join(refused)}."
    return Result(summary, api_version=API_VERSION, plugins=rows)


@attrs.frozen(kw_only=True)
class NewPlugin:
    kind: Literal["probe", "transport", "bus"] = field("The interface to implement.")
    name: str = field("The backend's name, as configs will give it under plugin.", maximum=40)

    def __attrs_post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", self.name):
            rule = "must be words of ASCII letters and digits, joined by '_' or '-'"
            raise Invalid(f"{rule}, and start with a letter", "name")


@operation(
    NewPlugin,
    tool=False,
    command=Command("new-plugin", "hilgate new-plugin transport acme", positional=("kind", "name")),
)
def new_plugin(call: Call, arguments: NewPlugin) -> Result:
    """Write a backend's package, with its conformance tests, into a new folder here."""
    from hilgate_develop.scaffold import write_scaffold

    return write_scaffold(call.bench.plugins, arguments.kind, arguments.name)


OPERATIONS = [list_plugins, new_plugin]
