"""From a name to the memory that it stands for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import attrs

from hilgate_debug.arguments import address_in
from hilgate_debug.expressions import Expression, Step, parse
from hilgate_debug.names import hint_for, pick
from hilgate_debug.shapes import ByteOrder, Shape, integer, untyped
from hilgate_debug.target import Target
from hilgate_sdk import HilError, Misuse, Unmet
from hilgate_sdk.symbols.elf import Elf, Symbol
from hilgate_sdk.symbols.onboard import running

if TYPE_CHECKING:
    from hilgate_debug.svd import Register, Svd


@attrs.frozen
class Place:
    address: int
    shape: Shape
    resolved_from: str
    order: ByteOrder = "little"
    readable: bool = True
    registers: Mapping[str, Register] | None = None  # of a peripheral, which is not one read


def locate_any(target: Target, location: str, size: int = 4) -> Place:
    """A name, or `size` bytes at an address."""
    if (address := address_in(location)) is None:
        return locate(target, location)
    target.require_unrestricted("Access by address")
    order = target.elfs[0].byte_order if target.elfs else "little"
    return Place(address, untyped(size), "address", order)


def locate(target: Target, text: str) -> Place:
    expression = parse(text)
    target.require_allowed(expression)
    if found := defining(target, expression):
        elf, symbols = found
        return _variable(target, elf, _only(expression, symbols), expression)
    hint = None
    if target.config.svd and expression.file is None:
        from hilgate_debug.svd import open_svd

        svd = open_svd(target.call.workspace, target.config.svd)
        if peripheral := pick(expression.name, svd.peripherals):
            # The SVD file is in the workspace, so it could give a permitted name any address.
            target.require_unrestricted(f"The peripheral {peripheral}")
            return _peripheral(svd, peripheral, expression)
        if expression.name.isupper():
            near = hint_for(expression.name, svd.peripherals)
            hint = f"It is no peripheral of {svd.path} either; {near}"
    raise not_found(target, expression, hint)


def defining(target: Target, expression: Expression) -> tuple[Elf, list[Symbol]] | None:
    """The ELF on the board that has this name, with what the name means there."""
    elfs = [elf for elf in target.elfs if elf.find(expression.name, expression.file)]
    if len(elfs := list(running(elfs, target.read))) > 1:
        summary = f"{expression.name} is in {' and '.join(elf.path for elf in elfs)}."
        raise HilError("symbol_ambiguous", summary, ["Name the ELF to use as image_path."])
    return (target.prove(elfs[0]), elfs[0].find(expression.name, expression.file)) if elfs else None


def not_found(target: Target, expression: Expression, hint: str | None = None) -> HilError:
    elfs = target.elfs if hint else target.require_elfs()
    causes = [hint] if hint else []
    names = [symbol.name for elf in elfs for symbol in elf.symbols]
    if expression.file is not None and any(elf.find(expression.name) for elf in elfs):
        causes.append("It is global, or a static of another file: drop what comes before its name.")
    elif elfs and not names:
        causes.append("The ELF is stripped: use the one with symbols.")
    elif not target.restricted and (near := hint_for(expression.name, names, or_all=False)):
        causes.append(f"It is misspelt; {near}")
    if expression.name.isupper() and not target.config.svd:
        causes.append("It is a macro, or a peripheral: for that, name the chip's SVD as `svd`.")
    causes.append("It is local to a function, or optimised away: make it static and volatile.")
    where = " or ".join(elf.path for elf in elfs) or "the SVD file"
    return HilError("symbol_not_found", f"There is no {expression.name} in {where}.", causes)


def _only(expression: Expression, symbols: list[Symbol]) -> Symbol:
    # A function's own static, which gets a suffix, does not rival the name outside it.
    symbols = [symbol for symbol in symbols if symbol.name == expression.name] or symbols
    if len(symbols) > 1:
        raise ambiguous(expression, symbols)
    return symbols[0]


def ambiguous(expression: Expression, symbols: list[Symbol]) -> HilError:
    spellings = [f"{s.file}:{s.name}" if s.file else f"::{s.name}" for s in symbols[:8]]
    summary = f"{len(symbols)} symbols are named {expression.name}."
    return HilError("symbol_ambiguous", summary, [f"Name one: {', '.join(spellings)}."])


def _variable(target: Target, elf: Elf, symbol: Symbol, expression: Expression) -> Place:
    from hilgate_debug.dwarf.types import shape_of

    shape = shape_of(elf, symbol) if symbol.kind == "object" else None
    if shape is None and expression.steps:
        summary = f"{elf.path} does not give the type of {expression.name}."
        raise HilError("symbol_not_found", summary, ["Compile it with -g, and flash it again."])
    if shape is None:
        return Place(symbol.address, untyped(symbol.size), "elf_symbol_table", elf.byte_order)
    if shape.size != symbol.size and not shape.is_number:  # a flexible array has grown it
        shape = attrs.evolve(shape, size=symbol.size)
    place = Place(symbol.address, shape, "debug_info", elf.byte_order)
    for count, step in enumerate(expression.steps):
        place = _step(target, place, step, expression.upto(count))
    return place


def _step(target: Target, place: Place, step: Step, name: str) -> Place:
    shape, address = place.shape, place.address
    if shape.kind == "pointer" and shape.element and (step.arrow or isinstance(step.key, int)):
        target.require_unrestricted(f"What {name} points to")
        if not shape.element.size:
            raise _wrong(f"{name} is a {shape.name}, and the size of what is there is unknown.")
        if not (address := integer(shape, target.read(address, shape.size), place.order)):
            hint = "The firmware has not set it yet: read it later."
            raise Unmet("null_pointer", f"{name} is a null pointer.", [hint])
        shape = shape.element if step.arrow else Shape("array", shape.name, 0, shape.element)
    elif step.arrow:
        raise _wrong(f"{name} is a {shape.name}, not a pointer: write {name}.{step.key}.")
    if isinstance(step.key, int):
        if shape.kind != "array" or shape.element is None:
            raise _wrong(f"{name} is a {shape.name}, not an array.")
        offset = step.key * shape.element.size
        if not shape.size:
            target.require_unrestricted(f"{name}, whose length is unknown,")
        elif offset >= shape.size:
            raise _wrong(f"{name} is a {shape.name}, so it has no element {step.key}.")
        return attrs.evolve(place, address=address + offset, shape=shape.element)
    if shape.kind == "pointer":
        raise _wrong(f"{name} is a pointer: write {name}->{step.key}.")
    if (member := shape.members().get(step.key)) is None:
        raise _wrong(f"{name} has no member {step.key}; {hint_for(step.key, shape.members())}")
    return attrs.evolve(place, address=address + member.offset, shape=member.shape)


def _peripheral(svd: Svd, peripheral: str, expression: Expression) -> Place:
    registers = svd.registers(peripheral)
    path = expression.upto()[len(expression.name) + 1 :].replace("->", ".").lstrip(">")
    prefixes = (f"{path}.".lower(), f"{path}[".lower())
    owner, _, last = path.rpartition(".")
    field = None
    if (name := pick(path, registers)) is None:
        group = {n: r for n, r in registers.items() if not path or n.lower().startswith(prefixes)}
        if group:
            start = min(register.address for register in group.values())
            size = (
                max(register.address + register.shape.size for register in group.values()) - start
            )
            return Place(start, Shape("bytes", "peripheral", size), "svd", registers=group)
        if (name := pick(owner, registers)) is None:
            hint = hint_for(owner or last, registers)
            raise _wrong(f"{peripheral} has no register {owner or last}; {hint}")
        fields = registers[name].shape.members()
        if (key := pick(last, fields)) is None:
            raise _wrong(f"{peripheral}.{name} has no field {last}; {hint_for(last, fields)}")
        field = fields[key].shape
    register = registers[name]
    return Place(register.address, field or register.shape, "svd", readable=register.readable)


def _wrong(summary: str) -> HilError:
    return HilError("symbol_not_found", summary, ["Correct the name."])


def read_place(target: Target, place: Place, size: int | None = None) -> bytes:
    """Its bytes, or `size` of them."""
    size = place.shape.size if size is None else size
    if place.registers is not None:
        summary = "This is a group of registers, and reading them as one could change the chip."
        raise Misuse("invalid_argument", summary, ["Name one register."], field="symbol")
    if not place.readable:
        summary = "The register is write-only, so what a read gives would mean nothing."
        raise HilError("memory_read_failed", summary, ["Read another register."])
    if not size:
        summary = f"The ELF gives no size for what is at {place.address:#010x}."
        raise HilError("symbol_size_unknown", summary, ["Name an element, or read it as words."])
    if size > place.shape.size:
        target.require_unrestricted("Memory past the symbol's end")
    target.require_size(size)
    return target.read(place.address, size)
