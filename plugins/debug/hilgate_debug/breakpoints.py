"""The addresses that a function or a source line stands for."""

from __future__ import annotations

from hilgate_debug.arguments import Location
from hilgate_debug.dwarf.code import Row, first_of_each_copy, inlined_entries, sources, statements
from hilgate_debug.expressions import parse
from hilgate_debug.places import ambiguous, defining, not_found
from hilgate_debug.target import Target
from hilgate_sdk import HilError
from hilgate_sdk.symbols.elf import Elf
from hilgate_sdk.symbols.onboard import running


def require_allowed(target: Target, location: Location) -> None:
    if location.file:
        target.require_unrestricted("A breakpoint by file and line")
    else:
        target.require_allowed(parse(location.name))


def addresses_of(target: Target, location: Location) -> list[int]:
    require_allowed(target, location)
    if location.file and location.line:
        return _line(target, location.file, location.line)
    return _function(target, location.name)


def _function(target: Target, name: str) -> list[int]:
    expression = parse(name)
    elf, symbols = defining(target, expression) or (None, [])
    if elf and not (
        symbols := [s for s in symbols if s.kind != "object" and elf.has_code_at(s.address)]
    ):
        raise HilError("symbol_not_found", f"{name} is not a function.", ["Name a function."])
    if len({symbol.file for symbol in symbols if symbol.name == expression.name}) > 1:
        raise ambiguous(expression, symbols)
    addresses = {symbol.address for symbol in symbols}
    for each in [elf] if elf else running(target.require_elfs(), target.read):
        for address in inlined_entries(each, expression.name):
            files = [source.file or "" for source in sources(each, address)]
            if not expression.file or any(file.endswith(expression.file) for file in files):
                target.prove(each)
                addresses.add(address)
    if not addresses:
        raise not_found(target, expression)
    return sorted(addresses)


def _line(target: Target, file: str, line: int) -> list[int]:
    found = {elf: rows for elf in target.require_elfs() if (rows := statements(elf, file))}
    if not found:
        hint = "It is misspelt, was not compiled with -g, or none of its code is used: check that."
        raise HilError("symbol_not_found", f"The ELF has no code from {file}.", [hint])
    elfs = running(list(found), target.read)
    elf, rows = elfs[0], found[elfs[0]]
    if len(files := sorted({row.file for row in rows})) > 1 and file in files:
        rows, files = [row for row in rows if row.file == file], [file]
    if len(elfs) > 1 or len({name.replace("../", "") for name in files}) > 1:
        choices = [each.path for each in elfs] if len(elfs) > 1 else files
        summary = f"{file} could be in {' or '.join(choices[:8])}."
        raise HilError("symbol_ambiguous", summary, ["Give more of its path, or name the ELF."])
    target.prove(elf)
    nearest = min((row.line for row in rows if row.line >= line), default=None)
    chosen = [row for row in rows if row.line == nearest]
    if nearest is None or (nearest > line and not _begun_by(elf, chosen[0], rows, line)):
        hint = (
            f"The next line with code is {nearest}: use that." if nearest else "Use another line."
        )
        raise HilError("symbol_not_found", f"{file}:{line} is in no function's code.", [hint])
    return first_of_each_copy(elf, chosen)


def _begun_by(elf: Elf, statement: Row, rows: list[Row], line: int) -> bool:
    """Whether the statement's function starts by this line, so that it stands in for that line."""
    before = max((row for row in rows if row.line < line), key=lambda row: row.line, default=None)
    if before is None:
        return False
    earlier, later = (
        {s.function for s in sources(elf, r.address)[:1]} for r in (before, statement)
    )
    return earlier == later
