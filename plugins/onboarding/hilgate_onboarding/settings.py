"""What an agent may see of the config and change in it. It can narrow, and never widen."""

from __future__ import annotations

import difflib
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
)
from hilgate_sdk.outputs import Output
from hilgate_sdk.schema import declared_fields, json_schema

OPERATOR = "the operator"
MAX_VALUE_LENGTH = 1024
# A wrong bit rate destroys the frames of others, and some boards take 1200 baud as a command.
_ON_THE_WIRE = ("baudrate", "bitrate", "data_bitrate", "fd")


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


def _lock(config: Config, name: str, setting: attrs.Attribute[Any]) -> str | None:
    """What an agent lacks to change this setting."""
    entry = config.devices[name]
    if not setting.metadata.get("editable"):
        return OPERATOR
    if "allow_config_description_write" not in config.granted:
        return "allow_config_description_write"
    harmless = setting.name not in _ON_THE_WIRE or getattr(entry.settings, "passive", False)
    return None if harmless or "allow_write" in entry.granted else f"{name}.allow_write"


@operation()
def project_config_describe(call: Call, _arguments: NoArguments) -> Result:
    """The project's devices and permissions, and the keys that project_config_set may change."""
    config, written = call.config, editing.written(call)["devices"]
    writable, locked = [], []
    for key, (name, setting) in _settings(config).items():
        value = getattr(config.devices[name].settings, setting.name)
        if (lock := _lock(config, name, setting)) is None:
            shape = json_schema(setting.type)
            writable.append({"key": key, "current_value": value, "value_schema": shape})
        elif lock != OPERATOR or setting.name in written[name]:
            value = written[name].get(setting.name, value)
            locked.append({"key": key, "current_value": value, "unlocked_by": lock})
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

    def __attrs_post_init__(self) -> None:
        # A file that an agent had filled to its limit would leave no room for a revocation.
        if isinstance(self.value, str) and len(self.value) > MAX_VALUE_LENGTH:
            raise Invalid(f"must have at most {MAX_VALUE_LENGTH} characters", "value")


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


def _require_unlocked(call: Call, name: str, setting: attrs.Attribute[Any]) -> None:
    lock = _lock(call.config, name, setting)
    if lock == OPERATOR:
        summary = f"{name}.{setting.name} selects hardware, names a program or sets a limit."
        hint = (
            "project_config_adopt_hardware fills in placeholders. "
            f"For anything else, ask the operator to edit {call.config.path}."
        )
        raise _widening(summary, hint)
    if lock:
        call.require(lock)  # the project has none of that name, so this words the refusal
    editing.refuse_in_open_run(call)


def _known_key(given: str, known: list[str]) -> str:
    if key := next((spelling for spelling in spellings(given) if spelling in known), None):
        return key
    near = difflib.get_close_matches(given, known, n=1)
    summary = f"There is no key '{given[:100]}'" + (f"; did you mean '{near[0]}'?" if near else ".")
    hint = "project_config_describe lists the keys. Nothing changed."
    raise Misuse("invalid_argument", summary, [hint], field=given)


@operation(Changes, effect="change")
def project_config_set(call: Call, arguments: Changes) -> Result:
    """Change settings that project_config_describe lists as writable, or set permissions false."""
    with editing.writer(call):
        config = call.config
        permissions, settings = permission_places(config), _settings(config)
        edits: dict[editing.Key, Any] = {}
        made: list[dict[str, Any]] = []
        for change in arguments.changes:
            key, value = _known_key(change.key, [*permissions, *settings]), change.value
            if key in permissions:
                previous = _narrowed(call, key, value)
                edits[permissions[key]] = value = False
            else:
                name, setting = settings[key]
                _require_unlocked(call, name, setting)
                previous = getattr(config.devices[name].settings, setting.name)
                edits["devices", name, setting.name] = value
            made.append({"key": key, "previous_value": previous, "value": value})
        try:
            editing.change(call, edits, narrows=all(row["key"] in permissions for row in made))
        except HilError as error:
            if "field" not in error.fields:
                raise
            hint = "Correct the value. Nothing changed."
            raise Misuse("invalid_argument", error.summary, [hint], **error.fields) from None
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
