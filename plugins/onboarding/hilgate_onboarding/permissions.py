"""The operator's commands to grant and revoke, and the keys that name permissions."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from hilgate_onboarding import editing
from hilgate_onboarding.terminal import confirmed
from hilgate_sdk import (
    PROJECT_PERMISSIONS,
    Call,
    Command,
    Config,
    HilError,
    Misuse,
    Result,
    field,
    operation,
    suggest,
)

_SECTIONS = ("devices.", "debuggers.", "com_ports.", "can_buses.", "power_supplies.", "artifacts.")


def permission_places(config: Config) -> dict[str, editing.Key]:
    """Every permission's key, and where it stands in the file."""
    places: dict[str, editing.Key] = {name: ("permissions", name) for name in PROJECT_PERMISSIONS}
    for name, entry in config.devices.items():
        whole, _, part = name.partition("/")
        place = ("devices", whole, *(("shares", part) if part else ()), "permissions")
        places |= {f"{name}.{p}": (*place, p) for p in (*entry.driver.permissions, *entry.granted)}
    return places


def spellings(key: str) -> Iterator[str]:
    """The key as given, then its short form if it is spelt as its path or as Agentic HIL does."""
    yield key
    short = next((key.removeprefix(s) for s in _SECTIONS if key.startswith(s)), key)
    yield short.removeprefix("permissions.").replace(".permissions.", ".").replace(".shares.", "/")


@attrs.frozen(kw_only=True)
class Keys:
    keys: tuple[str, ...] = field("Permissions, such as dut.allow_flash.", minimum=1)


def _places(call: Call, keys: tuple[str, ...]) -> dict[str, editing.Key]:
    known, places = permission_places(call.config), {}
    for key in keys:
        if (name := next((s for s in spellings(key) if s in known), None)) is None:
            summary = f"There is no permission '{key}'; {suggest(key, known)}"
            raise Misuse(
                "invalid_argument", summary, ["Correct it; nothing changed."], field="keys"
            )
        places[name] = known[name]
    return places


@operation(
    Keys,
    effect="change",
    tool=False,
    command=Command("grant", "hilgate grant dut.allow_flash", ("keys",)),
)
def grant(call: Call, arguments: Keys) -> Result:
    """Turn permissions on. It asks first, so it needs a terminal."""
    places, workspace = _places(call, arguments.keys), call.config.workspace
    answer = confirmed(call, f"Grant {', '.join(places)} to every agent and script in {workspace}?")
    if not answer:
        summary = (
            "Only an operator at a terminal can grant." if answer is None else "Not confirmed."
        )
        hint = f"Run it yourself in a terminal, or edit {call.config.path}."
        raise HilError("confirmation_required", f"{summary} Nothing changed.", [hint])
    with editing.writer(call):
        editing.change(call, dict.fromkeys(places.values(), True))
    return Result(f"Granted {', '.join(places)}.", granted=list(places))


@operation(
    Keys,
    effect="change",
    tool=False,
    command=Command("revoke", "hilgate revoke dut.allow_memory_write", ("keys",)),
)
def revoke(call: Call, arguments: Keys) -> Result:
    """Turn permissions off, from the next hardware action of every process."""
    with editing.writer(call):
        places = _places(call, arguments.keys)
        editing.change(call, dict.fromkeys(places.values(), False), narrows=True)
    return Result(f"Revoked {', '.join(places)}.", revoked=list(places))
