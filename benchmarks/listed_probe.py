"""A pyOCD plugin that lists the simulated board's probe, as if it were on USB."""

import os
from typing import Any

from pyocd.core.plugin import Plugin
from pyocd.probe.tcp_client_probe import TCPClientProbe


class ListedProbe(TCPClientProbe):  # type: ignore[misc]
    @classmethod
    def get_all_connected_probes(cls, *_: Any, **__: Any) -> list[Any]:
        return [cls(f"127.0.0.1:{os.environ['LISTED_PORT']}")]


class Listed(Plugin):  # type: ignore[misc]
    name = "listed"
    description = "The simulated board"

    def load(self) -> type:
        return ListedProbe
