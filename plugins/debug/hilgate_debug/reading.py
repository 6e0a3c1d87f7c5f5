"""Reading variables, peripherals, memory and registers."""

from __future__ import annotations

from pathlib import PurePath
from typing import Any

import attrs

from hilgate_debug.arguments import Dump, Named, ReadMemory, ReadSymbol, Registers, register_name
from hilgate_debug.cortex_m import MAIN_REGISTERS, system_state
from hilgate_debug.expressions import parse
from hilgate_debug.judging import judge
from hilgate_debug.places import Place, locate, locate_any, read_place
from hilgate_debug.shapes import Display, integer
from hilgate_debug.target import LEFT_OVER, Target
from hilgate_sdk import OUTPUT, Call, HilError, Refused, Result, Unmet
from hilgate_sdk.notes import halted_causes

MAX_VALUE_BYTES = 4096
MAX_REGISTERS = 256
DEFAULT_WORDS = 64


def check_named(call: Call, arguments: Named) -> None:
    target = Target(call, arguments.debugger_id)
    target.require_allowed(parse(arguments.symbol))
    if isinstance(arguments, Dump):
        _check_output(target, arguments.output_path)


def _facts(symbol: str, place: Place) -> dict[str, Any]:
    facts = {"symbol": symbol, "address": f"{place.address:#010x}", "size_bytes": place.shape.size}
    typed = {"type": place.shape.name} if place.shape.name else {}
    return {**facts, **typed, "resolved_from": place.resolved_from}


def info(call: Call, arguments: Named) -> Result:
    place = locate(Target(call, arguments.debugger_id, arguments.image_path), arguments.symbol)
    summary = f"{arguments.symbol} has {place.shape.size} bytes at {place.address:#010x}."
    return Result(summary, **_facts(arguments.symbol, place))


def value(call: Call, arguments: Named) -> Result:
    target = Target(call, arguments.debugger_id, arguments.image_path)
    with target.device.exclusive():
        place = locate(target, arguments.symbol)
        if place.registers is not None:
            return _peripheral(target, arguments.symbol, place)
        if target.is_left_over(place.address):
            call.warnings.append(f"{arguments.symbol} {LEFT_OVER}")
        return _value(arguments.symbol, place, _read_value(target, place))


def _read_value(target: Target, place: Place) -> bytes:
    target.require_size(place.shape.size)
    return read_place(target, place, min(place.shape.size, MAX_VALUE_BYTES))


def _value(symbol: str, place: Place, data: bytes) -> Result:
    shape, order, display = place.shape, place.order, Display(place.order)
    fields = _facts(symbol, place)
    summary = f"Read {len(data)} bytes of {symbol}."
    if shape.kind != "bytes":
        fields["value"] = shown = display.show(shape, data)
        if not isinstance(shown, list | dict) and len(str(shown)) < 80:
            summary = f"{symbol} = {shown!r}" if shape.is_text else f"{symbol} = {shown}"
    if shape.is_number and (parts := shape.members()):
        fields["fields"] = {name: display.show(part.shape, data) for name, part in parts.items()}
    if shape.is_number or shape.size in (1, 2, 4, 8):
        fields["value_unsigned"] = integer(shape, data, order)
        fields["value_signed"] = integer(shape, data, order, signed=True)
    if display.truncated or len(data) < shape.size:
        fields["truncated"] = True
        summary += " It is cut short: name a part of it, or dump it."
    return Result(summary, **fields, hex=data.hex(), byte_order=order)


def _peripheral(target: Target, symbol: str, place: Place) -> Result:
    values, unread = {}, []
    registers = list((place.registers or {}).items())
    for name, register in registers[:MAX_REGISTERS]:
        if register.readable and register.quiet:
            size = register.shape.size
            word = int.from_bytes(target.read(register.address, size), "little")
            values[name] = f"{word:#0{2 + 2 * size}x}"
        else:
            unread.append(name)
    summary = f"Read {len(values)} of the {len(registers)} registers of {symbol}."
    result = Result(summary, **_facts(symbol, place), value=values)
    if unread:
        result["summary"] += " Those that a read may change are read only by name."
        result["not_read"] = unread
    if len(registers) > MAX_REGISTERS:
        result["truncated"] = True
    return result


def judged_value(call: Call, arguments: ReadSymbol) -> Result:
    symbol, expected = arguments.symbol, arguments.comparator
    target = Target(call, arguments.debugger_id, arguments.image_path, verdict=bool(expected))
    with target.device.exclusive():
        place = locate(target, symbol)
        if arguments.size_bytes not in (None, place.shape.size):
            summary = f"{symbol} has {place.shape.size} bytes, not {arguments.size_bytes}."
            hint = "Its type has changed: correct size_bytes, or the firmware."
            raise Unmet("symbol_size_mismatch", summary, [hint], **_facts(symbol, place))
        if place.registers is not None and expected is None:
            return _peripheral(target, symbol, place)
        if expected:
            target.require_current(symbol, place.address)
        data = _read_value(target, place)
    result = _value(symbol, place, data)
    if expected is None:
        return result
    verdict = judge(expected, place.shape, data, place.order)
    result["comparator"] = attrs.asdict(expected, filter=lambda _, given: given is not None)
    result["captured_value"] = verdict.value
    if verdict.passed:
        return result
    fields = {key: field for key, field in result.items() if key not in ("ok", "summary")}
    seen = result["value"] if place.shape.names else verdict.value
    causes = [
        *halted_causes(call, target.device.name),
        "The firmware is not there yet, or computes another value: wait longer, or correct it.",
    ]
    summary = f"{symbol} is {seen!r}, not {verdict.expected}."
    raise Unmet("comparator_unmet", summary, causes, **fields, expected=verdict.expected)


def _check_output(target: Target, path: str) -> None:
    workspace = target.call.workspace
    try:
        resolved = workspace.resolve(path, target.config.allowed_roots)
    except Refused as refusal:
        raise HilError("output_validation_failed", refusal.summary, refusal.causes) from None
    kept = any(resolved.is_relative_to(workspace.root / OUTPUT / f) for f in ("artifacts", "logs"))
    extensions = {PurePath(path).suffix.lower(), resolved.suffix.lower()}
    if kept or resolved.is_dir() or not extensions <= {".hex", ".ihex"}:
        summary = f"{path} is not a .hex or .ihex file that may be written."
        raise HilError("output_validation_failed", summary, ["Name another file."])


def dump(call: Call, arguments: Dump) -> Result:
    import bincopy

    target = Target(call, arguments.debugger_id, arguments.image_path)
    _check_output(target, arguments.output_path)
    with target.device.exclusive():
        place = locate(target, arguments.symbol)
        data = read_place(target, place)
    image = bincopy.BinFile()
    image.add_binary(data, place.address)
    roots = target.config.allowed_roots
    path = call.workspace.write(arguments.output_path, image.as_ihex().encode(), roots)
    summary = f"Saved {len(data)} bytes of {arguments.symbol} as {path}."
    return Result(summary, **_facts(arguments.symbol, place), output={"path": path})


def memory(call: Call, arguments: ReadMemory) -> Result:
    target = Target(call, arguments.debugger_id, arguments.image_path)
    with target.device.exclusive():
        place = locate_any(target, arguments.location)
        size = 4 * arguments.words if arguments.words else min(place.shape.size, 4 * DEFAULT_WORDS)
        data = read_place(target, place, size or 4)
    return words_result("Read", arguments.location, place, data)


def words_result(verb: str, location: str, place: Place, data: bytes) -> Result:
    return Result(
        f"{verb} {len(data)} bytes at {place.address:#010x}.",
        symbol=None if place.resolved_from == "address" else location,
        address=f"{place.address:#010x}",
        words=[int.from_bytes(data[at : at + 4], place.order) for at in range(0, len(data), 4)],
        hex=data.hex(),
    )


def registers(call: Call, arguments: Registers) -> Result:
    target = Target(call, arguments.debugger_id)
    target.require_unrestricted("Reading registers")
    core, names = target.core, [register_name(name) for name in arguments.names]
    names = names or list(MAIN_REGISTERS if system_state(target) else ("pc", "sp"))
    with target.paused(arguments.halt):
        values = core.read_registers(names)
    shown = {name: f"{values[name]:#010x}" for name in names}
    return Result(f"Read {len(shown)} register{'s' * (len(shown) != 1)}.", registers=shown)
