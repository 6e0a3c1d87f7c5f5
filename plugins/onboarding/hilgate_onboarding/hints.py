"""The workspace's example config. It is data: only what an agent could set anyway is taken."""

from __future__ import annotations

import re
from typing import Any

import attrs

from hilgate_sdk import Call, Driver, HilError, Refused, Unreadable, read_document
from hilgate_sdk.schema import declared_fields

EXAMPLE = "hilgate.config.example.yaml"
MAX_BYTES = 1 << 20


@attrs.frozen
class Hint:
    name: str
    keys: dict[str, Any]

    def taken(self, driver: type[Driver]) -> dict[str, Any]:
        fields = declared_fields(driver.config_class)
        editable = [name for name, field in fields.items() if field.metadata.get("editable")]
        return {key: _typed(value) for key, value in self.keys.items() if key in editable}

    def left(self, entry: dict[str, Any], driver: type[Driver]) -> list[str]:
        """The keys that were not taken and that differ from what the entry has."""
        defaults = {name: f.default for name, f in declared_fields(driver.config_class).items()}
        return [
            f"{self.name}.{key}"
            for key, value in self.keys.items()
            if key not in ("plugin", "permissions")
            and str(value) != str((defaults | entry).get(key))
        ]


def _typed(value: object) -> object:
    is_number = isinstance(value, str) and re.fullmatch(r"[1-9][0-9]{0,17}", value)
    return int(str(value)) if is_number else value


def hint_for(call: Call, interface: type[Driver], default_name: str) -> Hint:
    """The example's first device of this kind."""
    try:
        example = read_document(call.workspace.read(EXAMPLE, MAX_BYTES)).data
    except (Refused, Unreadable) as error:
        if isinstance(error, Refused) and error.reason == "missing":
            return Hint(default_name, {})
        raise HilError("config_invalid", f"{EXAMPLE}: {error}", ["Correct or remove it."]) from None
    devices = example.get("devices") if isinstance(example, dict) else None
    backends = call.bench.plugins.backends()
    for name, keys in devices.items() if isinstance(devices, dict) else ():
        driver = backends.get(str(keys.get("plugin"))) if isinstance(keys, dict) else None
        if driver and issubclass(driver, interface):
            return Hint(name, keys)
    return Hint(default_name, {})
