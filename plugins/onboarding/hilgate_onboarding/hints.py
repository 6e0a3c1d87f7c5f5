"""The workspace's example config. It is data: only what an agent could set anyway is taken."""

from __future__ import annotations

from typing import Any

import attrs

from hilgate_onboarding.discovery import trial_config
from hilgate_sdk import Call, Driver, HilError, Refused, Unreadable, parse_config, read_document
from hilgate_sdk.schema import declared_fields

EXAMPLE = "hilgate.config.example.yaml"
MAX_BYTES = 64 << 10


@attrs.frozen
class Hint:
    name: str
    keys: dict[str, Any]

    def taken(self, call: Call, plugin: str) -> dict[str, Any]:
        fields = declared_fields(call.bench.plugins.backend(plugin).config_class)
        editable = [name for name, field in fields.items() if field.metadata.get("editable")]
        keys = {k: v for k, v in self.keys.items() if k in editable and v is not None}
        if not self.keys:
            return {}
        trial = trial_config(call, {self.name: {"plugin": plugin, **keys}})
        try:
            settings = parse_config(trial, None, call.bench.plugins).devices[self.name].settings
        except HilError as error:
            raise _unusable(error.summary.removeprefix("The config: ")) from None
        return {key: getattr(settings, key) for key in keys}

    def left(self, entry: dict[str, Any], driver: type[Driver]) -> list[str]:
        """The keys that were not taken and that differ from what the entry has."""
        defaults = {name: f.default for name, f in declared_fields(driver.config_class).items()}
        return [
            f"{self.name}.{key}"
            for key, value in self.keys.items()
            if key not in ("plugin", "permissions")
            and str(value) != str((defaults | entry).get(key))
        ]


def _unusable(reason: object) -> HilError:
    return HilError("config_invalid", f"{EXAMPLE}: {reason}", ["Correct or remove that file."])


def example_devices(call: Call) -> dict[str, Any]:
    try:
        example = read_document(call.workspace.read(EXAMPLE, MAX_BYTES)).data
    except (Refused, Unreadable) as error:
        if isinstance(error, Refused) and error.reason == "missing":
            return {}
        raise _unusable(error) from None
    devices = example.get("devices") if isinstance(example, dict) else None
    if not isinstance(devices, dict):
        raise _unusable("it has no devices section")
    return devices


def hint_for(call: Call, interface: type[Driver], default_name: str) -> Hint:
    """The example's first device of this kind."""
    backends = call.bench.plugins.backends()
    for name, keys in example_devices(call).items():
        driver = backends.get(str(keys.get("plugin"))) if isinstance(keys, dict) else None
        if driver and issubclass(driver, interface):
            return Hint(name, keys)
    return Hint(default_name, {})
