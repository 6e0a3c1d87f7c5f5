"""What an agent may see of the config and change in it. It can narrow, and never widen."""

from __future__ import annotations

from typing import Any

import attrs

from hilgate_onboarding import editing
from hilgate_onboarding.permissions import permission_places, spellings
from hilgate_sdk import (
    INTERLOCK,
    PROJECT_PERMISSIONS,
    Call,
    Command,
    Config,
    ConfigFile,
    HilError,
    Invalid,
    Misuse,
    NoArguments,
    Result,
    field,
    operation,
    structure,
    suggest,
)
from hilgate_sdk.outputs import Output
from hilgate_sdk.schema import declared_fields, json_schema


def _settings(config: Config) -> dict[str, tuple[str, attrs.Attribute[Any]]]:
    return {
        f"{name}.{setting.name}": (name, setting)
        for name, entry in config.devices.items()
        if "/" not in name and not entry.problem
        for setting in declared_fields(type(entry.settings)).values()
    }


def in_force(config: Config) -> list[str]:
    of_devices = (f"{e.name}.{p}" for e in config.devices.values() for p in sorted(e.granted))
    return [*of_devices, *sorted(config.granted)]


@operation()
def project_config_describe(call: Call, _arguments: NoArguments) -> Result:
    """The project's devices and permissions, and the keys that project_config_set may change."""
    config, written = call.config, editing.written(call)["devices"]
    may_edit = "allow_config_description_write" in config.granted
    writable, locked = [], []
    for key, (name, setting) in _settings(config).items():
        value, editable = (
            getattr(config.devices[name].settings, setting.name),
            setting.metadata.get("editable"),
        )
        if editable and may_edit:
            writable.append(
                {"key": key, "current_value": value, "value_schema": json_schema(setting.type)}
            )
        elif editable or setting.name in written[name]:
            by = "allow_config_description_write" if editable else "the operator"
            locked.append(
                {
                    "key": key,
                    "current_value": written[name].get(setting.name, value),
                    "unlocked_by": by,
                }
            )
    return Result(
        f"{config.path} declares {', '.join(config.devices) or 'no device'}.",
        path=str(config.path),
        devices={name: entry.plugin for name, entry in config.devices.items()},
        permissions_in_force=in_force(config),
        writable_keys=writable,
        locked_keys=locked,
    )


@attrs.frozen(kw_only=True)
class Change:
    key: str = field("As in dut_uart.baudrate or dut.allow_flash.")
    value: bool | int | float | str | None = field("Null restores a setting's default.", None)


@attrs.frozen(kw_only=True)
class Changes:
    changes: tuple[Change, ...] = field("Made together or not at all.", minimum=1, maximum=200)


def _widening(summary: str, hint: str) -> HilError:
    return HilError("permission_widening_denied", summary, [hint])


def _narrowed(call: Call, key: str, value: object) -> bool:
    """Refuse unless this takes a permission away. Returns whether it was in force."""
    call.require("allow_config_permissions_write")
    granted = key in in_force(call.config)
    try:
        turned_on = value is not None and structure(value, bool)
    except Invalid as error:
        raise Misuse("invalid_argument", f"{key} {error}", ["Give false."], field=key) from None
    if turned_on:
        raise _widening(
            f"An agent cannot grant {key}.", f"Ask the operator to run `hilgate grant {key}`."
        )
    if granted and key.rpartition(".")[2] in INTERLOCK:
        summary = f"Closing the interlock {key} would allow flashing again."
        raise _widening(summary, f"Ask the operator to run `hilgate revoke {key}`.")
    return granted


@operation(Changes, effect="change")
def project_config_set(call: Call, arguments: Changes) -> Result:
    """Change settings that project_config_describe lists as writable, or set permissions false."""
    with editing.writer(call):
        config = call.config
        permissions, settings = permission_places(config), _settings(config)
        edits: dict[editing.Key, Any] = {}
        made, narrows = [], True
        for change in arguments.changes:
            key = next(
                (s for s in spellings(change.key) if s in permissions or s in settings), None
            )
            value: Any = change.value
            if key is None:
                nearest = suggest(change.key, [*permissions, *settings])
                summary = f"There is no key '{change.key}'; {nearest}"
                hint = "project_config_describe lists the keys. Nothing changed."
                raise Misuse("invalid_argument", summary[:400], [hint], field=change.key)
            if key in permissions:
                previous: Any = _narrowed(call, key, value)
                edits[permissions[key]] = value = False
            else:
                name, setting = settings[key]
                if not setting.metadata.get("editable"):
                    summary = f"{key} selects hardware, names a program or sets a limit."
                    hint = (
                        "project_config_adopt_hardware fills in placeholders. "
                        f"For anything else, ask the operator to edit {config.path}."
                    )
                    raise _widening(summary, hint)
                call.require("allow_config_description_write")
                editing.refuse_in_open_run(call)
                previous, narrows = getattr(config.devices[name].settings, setting.name), False
                edits["devices", name, setting.name] = value
            made.append({"key": key, "previous_value": previous, "value": value})
        editing.change(call, edits, narrows=narrows)
    return Result(f"Changed {len(made)} key(s).", changes=made, reload_required=False)


@operation(command=Command("config-reload", "hilgate config-reload"))
def project_config_reload_description(call: Call, _arguments: NoArguments) -> Result:
    """Check the config file. It is read on every call; an open device changes once it is closed."""
    config = call.config
    waiting = [name for name, purpose in call.held().items() if purpose]
    return Result(
        f"{config.path} is valid and in force"
        + (f", but {', '.join(waiting)} is open." if waiting else "."),
        description_changes=[],
        restart_required_for=waiting,
    )


def _flags(names: tuple[str, ...]) -> dict[str, Any]:
    flags = {name: {"type": "boolean"} for name in names}
    return {"type": "object", "properties": flags, "additionalProperties": False}


@operation(Output, tool=False, command=Command("schema", "hilgate schema"))
def schema(call: Call, arguments: Output) -> Result:
    """Print the config's JSON Schema, for the plugins that are installed."""
    backends, branches = call.bench.plugins.backends(), []
    for name, driver in backends.items():
        entry = json_schema(driver.config_class)
        entry["properties"] |= {"plugin": {}, "permissions": _flags(driver.permissions)}
        branches.append({"if": {"properties": {"plugin": {"const": name}}}, "then": entry})
    document = json_schema(ConfigFile)
    document["$schema"] = "https://json-schema.org/draft/2020-12/schema"
    document["properties"]["permissions"] |= _flags(PROJECT_PERMISSIONS)
    document["properties"]["devices"]["additionalProperties"] = {
        "properties": {"plugin": {"enum": list(backends)}},
        "required": ["plugin"],
        "allOf": branches,
    }
    return arguments.deliver(call, "the config's schema", document)
