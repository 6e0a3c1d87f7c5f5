"""The driver of the bus that is shared, built from its entry as the operator wrote it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from hilgate_sdk import Bus, Host, Plugins, structure

_installed = functools.cache(Plugins)


def build_bus(entry: Mapping[str, Any], host: Host) -> Bus:
    """Building it touches nothing."""
    settings = dict(entry)
    backend = _installed().backend(settings.pop("plugin"))
    bus = backend(structure(settings, backend.config_class), host)
    if not isinstance(bus, Bus):
        raise TypeError(f"{entry['plugin']} is no CAN backend")
    return bus


def fingerprint(bus: Bus) -> str:
    """Equal for entries that differ only in spelling."""
    return repr(bus.config)
