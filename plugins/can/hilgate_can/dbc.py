"""Reading a bus's DBC file. cantools parses it once; the result is kept under the file's hash."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hilgate_can.arguments import settings
from hilgate_can.signals import Message, Signal
from hilgate_sdk import Bus, Call, Device, Frame, HilError, replace_file, suggest
from hilgate_sdk.arguments import wrong_argument

if TYPE_CHECKING:
    import cantools.database

MAX_BYTES = 8 << 20
MAX_LINE = 1 << 16
MAX_MESSAGE_BYTES = 1785  # the longest that J1939 describes
MAX_MULTIPLEXER_VALUES = 200_000
CACHE_VERSION = 1
CACHED_FILES = 16


class Dbc:
    def __init__(self, sha256: str, entries: list[dict[str, Any]]) -> None:
        self.sha256 = sha256
        self._by_id = {(entry["id"], entry["extended"]): entry for entry in entries}
        self._by_name: dict[str, list[dict[str, Any]]] = {}
        for entry in entries:
            self._by_name.setdefault(entry["name"], []).append(entry)

    def named(self, name: str, key: str) -> Message:
        if name not in self._by_name:
            advice = suggest(name, self._by_name)
            raise wrong_argument(key, f"the DBC file has no message '{name}'; {advice[:200]}")
        entry, *others = self._by_name[name]
        if others:
            raise wrong_argument(key, f"the DBC file has several messages named '{name}'")
        return _message(entry)

    def describing(self, frame: Frame) -> Message | None:
        entry = self._by_id.get((frame.id, frame.extended))
        return _message(entry) if entry else None


def _message(entry: dict[str, Any]) -> Message:
    signals = {name: Signal(**layout) for name, layout in entry["signals"].items()}
    return Message(**{**entry, "signals": signals})


def dbc_of(call: Call, bus: Device[Bus]) -> Dbc:
    """The bus's DBC file as it is now."""
    name = settings(bus).dbc
    if name is None:
        hint = "Set dbc on the bus in the config, or give an id in place of a message."
        raise HilError("dbc_not_configured", f"{bus.name} has no DBC file.", [hint])
    content = call.workspace.read(name, MAX_BYTES)
    try:
        return _load(content, call.state_dir / "dbc")
    except ValueError as error:
        hint = "Correct it there, or save it again as DBC from the tool that made it."
        summary = f"{name} is no usable DBC file: {str(error)[:300]}"
        raise HilError("dbc_invalid", summary, [hint]) from None


@functools.lru_cache(maxsize=4)
def _load(content: bytes, cache: Path) -> Dbc:
    digest = hashlib.sha256(content).hexdigest()
    kept = cache / f"{digest}.v{CACHE_VERSION}.json"
    with contextlib.suppress(OSError, ValueError):
        return Dbc(digest, json.loads(kept.read_bytes()))
    entries = parse(content)
    with contextlib.suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
        for old in sorted(cache.iterdir(), key=lambda path: -path.stat().st_mtime)[CACHED_FILES:]:
            old.unlink()
        replace_file(kept, json.dumps(entries).encode())
    return Dbc(digest, entries)


def parse(content: bytes) -> list[dict[str, Any]]:
    """Each message's fields. Raises ValueError."""
    import cantools.database

    # Names and numbers are ASCII in every code page that DBC editors save in.
    text = content.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("it is binary or UTF-16; save it as UTF-8")
    if "BO_" not in text:
        raise ValueError("it has no message")
    _check_sizes(text)
    # Not strict, since one overlapping signal must not make a supplier's whole file useless.
    database = cantools.database.Database(strict=False)
    try:
        database.add_dbc_string(text)
    except Exception as error:  # its loader lets KeyError and the like out
        raise ValueError(str(error) or type(error).__name__) from None
    return [_entry(message) for message in database.messages]


def _check_sizes(text: str) -> None:
    """cantools builds a table as large as each of these numbers says."""
    for number, line in enumerate(text.splitlines(), 1):
        if len(line) > MAX_LINE:
            raise ValueError(f"line {number} has more than {MAX_LINE} characters")
    for name, size in re.findall(r"\bBO_\s+\d+\s+(\w+)\s*:\s*([-+]?\d+)", text):
        if not 0 <= int(size) <= MAX_MESSAGE_BYTES:
            raise ValueError(f"{name} has {size} bytes, and the limit is {MAX_MESSAGE_BYTES}")
    layouts = r"\bSG_\s+(\w+)(?:\s+\w+)?\s*:\s*([-+]?\d+)\s*\|\s*([-+]?\d+)"
    for name, start, bits in re.findall(layouts, text):
        if not (
            0 <= int(start) <= MAX_MESSAGE_BYTES * 8 and 0 < int(bits) <= MAX_MESSAGE_BYTES * 8
        ):
            raise ValueError(f"{name} has {bits} bits from bit {start}")
    ranges = re.findall(
        r"([-+]?\b\d+)\s*-(\d+)", " ".join(re.findall(r"SG_MUL_VAL_\s+\d[^;]*", text))
    )
    if sum(max(0, int(high) - int(low) + 1) for low, high in ranges) > MAX_MULTIPLEXER_VALUES:
        raise ValueError(f"its SG_MUL_VAL_ ranges have over {MAX_MULTIPLEXER_VALUES} values")


def _entry(message: cantools.database.Message) -> dict[str, Any]:
    return {
        "name": message.name,
        "id": message.frame_id,
        "extended": message.is_extended_frame,
        "size": message.length,
        "fd": message.is_fd or message.length > 8,
        "signals": {signal.name: _layout(signal) for signal in message.signals},
    }


def _layout(signal: cantools.database.Signal) -> dict[str, Any]:
    if signal.is_float and signal.length not in (16, 32, 64):
        raise ValueError(f"{signal.name} is a float of {signal.length} bits")
    if not math.isfinite(signal.scale + signal.offset):
        raise ValueError(f"the factor or offset of {signal.name} is not finite")
    layout = {
        "start": signal.start,
        "bits": signal.length,
        "big_endian": signal.byte_order == "big_endian",
        "signed": signal.is_signed,
        "floating": signal.is_float,
        "scale": signal.scale,
        "offset": signal.offset,
        "minimum": signal.minimum,
        "maximum": signal.maximum,
        "initial": signal.raw_initial,
        "names": {str(raw): str(name) for raw, name in (signal.choices or {}).items()} or None,
        "selector": signal.multiplexer_signal,
        "selected_by": signal.multiplexer_ids,
    }
    return {key: value for key, value in layout.items() if value is not None and value is not False}
