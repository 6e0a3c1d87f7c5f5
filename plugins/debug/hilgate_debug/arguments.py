"""What the debugging operations take."""

from __future__ import annotations

import re
from typing import Literal

import attrs

from hilgate_debug.expressions import parse
from hilgate_sdk import Invalid, field, structure
from hilgate_sdk.comparators import NumberComparator, Range

MAX_WAIT_S = 3600
_VARIABLE = "A variable (s.a[3], p->x, main.c:n) or SVD name (RCC.CR.HSEON)."


def address_in(location: str, *path: str | int) -> int | None:
    """The address that `location` spells, or None if it is a name."""
    if not re.match(r"\s*[-+]?\d", location) or ":" in location:
        parse(location, *path)
        return None
    try:
        address = structure(location, int)
    except Invalid as error:
        raise Invalid(error.problems[0].message, *path) from None
    if not 0 <= address < 1 << 64:
        raise Invalid("is no address", *path)
    return address


def register_name(name: str, *path: str | int) -> str:
    if not re.fullmatch(r"\$?[A-Za-z]\w{0,31}", name, re.ASCII):
        raise Invalid(f"must be a register such as pc or r0, not {name[:40]!r}", *path)
    return name.lstrip("$").lower()


@attrs.frozen(kw_only=True)
class OnProbe:
    debugger_id: str | None = field("The probe, if there are several.", None)


@attrs.frozen(kw_only=True)
class WithElf(OnProbe):
    image_path: str | None = field("The ELF, if not the one last flashed.", None, path=True)


@attrs.frozen(kw_only=True)
class Bounded(OnProbe):
    timeout_s: float | None = field("Time limit.", None, minimum=0, maximum=MAX_WAIT_S)


@attrs.frozen(kw_only=True)
class Start(WithElf):
    artifact_id: str | None = field("An uploaded ELF instead.", None)
    mode: Literal["attach", "reset_halt", "load"] = field("load flashes it first.", "attach")
    timeout_s: float | None = field("Time limit.", None, minimum=0, maximum=MAX_WAIT_S)

    def __attrs_post_init__(self) -> None:
        if self.image_path and self.artifact_id:
            raise Invalid("goes instead of image_path, not with it", "artifact_id")
        if self.mode == "load" and not (self.image_path or self.artifact_id):
            raise Invalid("is required to load", "image_path")


@attrs.frozen(kw_only=True)
class Stop(Bounded):
    resume: bool = field("Let the core run on.", False)


@attrs.frozen(kw_only=True)
class Continue(Bounded):
    wait: bool = field("False returns at once, with the core running.", True)


@attrs.frozen(kw_only=True)
class Location:
    symbol: str | None = field("A function.", None)
    function: str | None = field("The same.", None)
    file: str | None = field("A source file.", None, minimum=1, maximum=1024)
    line: int | None = field("Its line.", None, minimum=1)

    def __attrs_post_init__(self) -> None:
        if [self.symbol, self.function, self.file].count(None) != 2:
            raise Invalid("needs one of symbol, function, or file with line")
        if (self.file is None) != (self.line is None):
            raise Invalid("goes with file, and file with it", "line")
        if self.file is None and parse(self.name).steps:
            raise Invalid(f"must be a function or file:line, not {self.name!r}")

    @property
    def name(self) -> str:
        return self.symbol or self.function or ""

    def __str__(self) -> str:
        return self.name or f"{self.file}:{self.line}"


@attrs.frozen(kw_only=True)
class AtLocation(OnProbe):
    location: str | Location = field("A function, or file:line.")

    def __attrs_post_init__(self) -> None:
        try:
            self.place  # noqa: B018
        except Invalid as error:
            raise Invalid(error.problems[0].message, "location") from None

    @property
    def place(self) -> Location:
        if isinstance(self.location, Location):
            return self.location
        if spot := re.fullmatch(r"(.+):([0-9]{1,9})", self.location.strip()):
            return Location(file=spot[1], line=int(spot[2]))
        if self.location.lstrip().startswith("{"):
            return structure(self.location, Location)
        return Location(function=self.location)


@attrs.frozen(kw_only=True)
class RunUntil(AtLocation):
    timeout_s: float | None = field("How long to wait.", None, minimum=0, maximum=MAX_WAIT_S)
    reset: bool = field("Start from a reset.", False)
    image_path: str | None = field("The ELF, if not the one last flashed.", None, path=True)


@attrs.frozen(kw_only=True)
class Named(WithElf):
    symbol: str = field(_VARIABLE)

    def __attrs_post_init__(self) -> None:
        parse(self.symbol, "symbol")


@attrs.frozen(kw_only=True)
class Dump(Named):
    output_path: str = field("The .hex file to write.", path=True)


@attrs.frozen(kw_only=True)
class Comparison:
    # Text comes first, so that it stays as typed until the variable's type says what it means.
    equals: str | int | float | bool | None = field("A number, an enum's name or a text.", None)
    range: Range | None = field("The values that pass, ends included.", None)
    mask: int | None = field("The bits to look at.", None, minimum=1)
    signed: bool | None = field("Read it as an integer with or without a sign.", None)


@attrs.frozen(kw_only=True)
class Expected(Comparison):
    def __attrs_post_init__(self) -> None:
        if (self.equals is None) == (self.range is None):
            raise Invalid("needs either equals or range")
        if self.mask is not None:
            if self.signed:
                raise Invalid("does not go with mask", "signed")
            if not str(self.equals).isidentifier() or self.equals is None:
                structure({"equals": self.equals or 0, "mask": self.mask}, NumberComparator)
            if self.range:
                raise Invalid("goes with equals, not with range", "mask")


@attrs.frozen(kw_only=True)
class ReadSymbol(Named):
    size_bytes: int | None = field("The size that it must have.", None, minimum=1)
    comparator: Expected | None = field("What its value must be.", None)


@attrs.frozen(kw_only=True)
class ReadMemory(WithElf):
    location: str = field("An address or a variable.")
    words: int | None = field("How many 32-bit words.", None, minimum=1, maximum=4096)

    def __attrs_post_init__(self) -> None:
        address_in(self.location, "location")


@attrs.frozen(kw_only=True)
class Ram(ReadMemory):
    write: str | None = field("A value to write there first.", None)


@attrs.frozen(kw_only=True)
class WriteMemory(OnProbe):
    location: str = field("An address, a variable, an SVD register, or $r0.")
    value: str | int | float | bool | None = field("Of the variable's type, or a word.", None)
    hex: str | None = field("Bytes instead.", None, minimum=2)

    def __attrs_post_init__(self) -> None:
        if (self.value is None) == (self.hex is None):
            raise Invalid("needs either value or hex")
        if self.location.startswith("$"):
            register_name(self.location, "location")
        else:
            address_in(self.location, "location")
        try:
            if self.hex is not None and not bytes.fromhex(self.hex):
                raise ValueError
        except ValueError:
            raise Invalid("must be pairs of hex digits", "hex") from None


@attrs.frozen(kw_only=True)
class Registers(OnProbe):
    names: tuple[str, ...] = field("By default, the main ones.", (), maximum=128)
    halt: bool = field("Pause a running core to read them.", False)

    def __attrs_post_init__(self) -> None:
        for index, name in enumerate(self.names):
            register_name(name, "names", index)


@attrs.frozen(kw_only=True)
class Load(OnProbe):
    image_path: str = field("An ELF that is linked for RAM.", path=True)


@attrs.frozen(kw_only=True)
class Check(WithElf):
    checks_path: str = field("The TOML file of conditions.", path=True)
    variant: str | None = field("The variant whose values apply.", None)
    halt: bool = field("Pause the core while it is read.", False)
