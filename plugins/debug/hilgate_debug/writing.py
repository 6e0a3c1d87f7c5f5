"""Writing to memory and registers, which must not do the work of another permission."""

from __future__ import annotations

import struct

from hilgate_debug.arguments import Ram, WriteMemory, register_name
from hilgate_debug.judging import as_number
from hilgate_debug.places import Place, locate_any, read_place
from hilgate_debug.reading import words_result
from hilgate_debug.shapes import untyped
from hilgate_debug.stops import record_stop
from hilgate_debug.target import Target
from hilgate_sdk import Call, Flashing, HilError, Misuse, Region, Result
from hilgate_sdk.flashed import flashed_elfs
from hilgate_sdk.symbols.elf import parsed_elf

USUAL_RAM = Region(start=0x2000_0000, size=0x2000_0000)
# A peripheral can program flash, reset the chip or halt the core.
_OUTSIDE_RAM = ("allow_flash", "allow_reset", "allow_debug_execution")


def permit_write(target: Target, address: int, size: int) -> bool:
    """Raise unless these bytes may be written. Returns whether they are known to be RAM."""
    target.require_size(size)
    device, span = target.device, Region(start=address, size=size)
    banks = device.able(Flashing).flash_map() if device.supports(Flashing) else ()
    # Only what was flashed counts: a caller's ELF could call any address a variable.
    flashed = flashed_elfs(target.call, device.name)
    elfs = [parsed_elf(each.path, each.sha256, each.copy.read_bytes) for each in flashed]
    flash = [*banks, *target.config.flash_regions]
    if not banks:
        pieces = (piece for elf in elfs for piece in elf.constant_pieces)
        flash += [Region(start=piece.address, size=len(piece.data)) for piece in pieces]
    if any(region.start < span.end and span.start < region.end for region in flash):
        summary = f"{address:#010x} is in flash, which a memory write never changes."
        raise HilError("memory_write_refused", summary, ["Put it in an image, and flash that."])
    # Anyone can have an ELF verified, and it may claim a Cortex-M's peripherals as variables.
    ram = [USUAL_RAM] * bool(banks)
    for elf in elfs if device.allows("allow_flash") else ():
        ram += [r for r in elf.variables if r.end <= USUAL_RAM.end or not elf.is_arm]
    if any(region.start <= span.start and span.end <= region.end for region in ram):
        return True
    try:
        device.require(*_OUTSIDE_RAM)
    except HilError as denial:
        denial.summary = (
            f"{address:#010x} is not known to be RAM, so a write there could program flash, "
            f"reset the chip or halt it. {denial.summary}"
        )
        raise
    return False


def _refusal(summary: str, field: str) -> Misuse:
    return Misuse("invalid_argument", summary, ["Correct it; nothing was written."], field=field)


def _encoded(place: Place, value: str | float) -> bytes:
    shape = place.shape
    if shape.is_text:
        if len(data := str(value).encode() + b"\0") > shape.size:
            raise _refusal(f"The text and its terminator do not fit in a {shape.name}.", "value")
        return data
    if not shape.is_number:
        raise _refusal("It is not one number: name a member or an element of it.", "location")
    number = as_number(shape, value, "value")
    try:
        if shape.kind == "float":
            layout = ("<" if place.order == "little" else ">") + ("f" if shape.size == 4 else "d")
            return struct.pack(layout, number)
        # A word without a type has no sign, and neither have bits that are written in hex.
        as_bits = not shape.name or "x" in str(value).lower()
        signed = number < 0 if as_bits else shape.kind == "signed"
        if number == int(number) and (shape.kind != "bool" or number in (0, 1)):
            return int(number).to_bytes(shape.size, place.order, signed=signed)
    except OverflowError:
        pass
    raise _refusal(f"{value} does not fit in a {shape.name or 'word'}.", "value")


def _store(target: Target, place: Place, data: bytes) -> bool:
    if place.shape.bits or place.registers is not None:
        summary = "A field or a group of registers cannot be written alone: name a whole word."
        raise _refusal(summary, "location")
    if len(data) > place.shape.size:
        raise _refusal(f"It has only {place.shape.size} bytes.", "hex")
    core = target.core
    is_ram = permit_write(target, place.address, len(data))
    core.write_memory(place.address, data)
    return is_ram


def write(call: Call, arguments: WriteMemory) -> Result:
    target, location = Target(call, arguments.debugger_id), arguments.location
    given = bytes.fromhex(arguments.hex or "")
    if location.startswith("$"):
        target.require_unrestricted("Writing registers")
        if arguments.value is None:
            raise _refusal("A register takes value, not hex.", "hex")
        word = Place(0, untyped(target.elfs[0].pointer_size if target.elfs else 4), "register")
        number = int.from_bytes(_encoded(word, arguments.value), "little")
        with target.paused(may_halt=False):
            target.core.write_register(register_name(location), number)
            if (session := target.session) and register_name(location) == "pc":
                record_stop(target, session, "halted")
        return Result(f"Wrote {number:#x} to {location}.")
    with target.device.exclusive():
        place = locate_any(target, location, len(given) or 4)
        data = given if arguments.value is None else _encoded(place, arguments.value)
        _store(target, place, data)
    return words_result("Wrote", location, place, data)


def write_and_read(call: Call, arguments: Ram) -> Result:
    """RAM is read back. Anything else is not, as that read could have an effect of its own."""
    target = Target(call, arguments.debugger_id, arguments.image_path)
    with target.device.exclusive():
        place = locate_any(target, arguments.location)
        data = _encoded(place, arguments.write or "")
        size = 4 * arguments.words if arguments.words else len(data)
        if size > place.shape.size:
            target.require_unrestricted("Memory past the symbol's end")
        target.require_size(size)
        if _store(target, place, data) or arguments.words:
            back = read_place(target, place, size)
            return words_result(
                f"Wrote {len(data)} bytes, then read", arguments.location, place, back
            )
    return words_result("Wrote", arguments.location, place, data)
