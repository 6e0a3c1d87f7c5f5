"""What a server says about its target: the registers, and where flash is."""

from __future__ import annotations

import re
from collections.abc import Callable
from xml.parsers import expat

import attrs

from hilgate_gdb.packets import malformed
from hilgate_sdk import FlashBank

MAX_INCLUDES = 64
MAX_SECTORS = 1 << 18
SMALLEST_MAIN_FLASH = 8192
ALIASES = {"r13": "sp", "r14": "lr", "r15": "pc", "s0": "fp"}


@attrs.define
class _Element:
    tag: str
    attributes: dict[str, str]
    text: str = ""

    def number(self, name: str | None = None) -> int:
        try:
            value = int(self.attributes[name] if name else self.text, 0)
        except (KeyError, ValueError):
            value = -1
        if value < 0:
            raise malformed(f"a <{self.tag}> without a number for {name or 'its value'}")
        return value


def _elements(document: bytes) -> list[_Element]:
    """In order. Servers leave the `xi:` prefix undeclared, which ElementTree would refuse."""
    elements: list[_Element] = []

    def add_text(text: str) -> None:
        elements[-1].text += text

    def refuse_entity(*_declaration: object) -> None:
        raise malformed("XML that declares entities")

    parser = expat.ParserCreate("UTF-8")
    parser.StartElementHandler = lambda tag, attributes: elements.append(_Element(tag, attributes))
    parser.CharacterDataHandler = add_text
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(document, True)
    except expat.ExpatError as error:
        raise malformed(f"XML that cannot be read ({error})") from None
    return elements


@attrs.frozen
class Register:
    number: int
    size: int  # in bytes


@attrs.frozen
class Core:
    architecture: str
    registers: dict[str, Register]


def describe_core(read: Callable[[str], bytes | None]) -> Core:
    """From `target.xml` and the files that it includes."""
    architecture, number, included = "", 0, 0
    registers: dict[str, Register] = {}
    pending = [_Element("xi:include", {"href": "target.xml"})]
    while pending:
        element = pending.pop()
        if element.tag == "xi:include":
            name, included = element.attributes.get("href", ""), included + 1
            if included > MAX_INCLUDES or not re.fullmatch(r"[\w./-]+", name, re.ASCII):
                raise malformed("a target description with a bad or endless include")
            if document := read(name):
                pending += reversed(_elements(document))
        elif element.tag == "architecture":
            architecture = element.text.strip()
        elif element.tag == "reg":
            number = element.number("regnum") if "regnum" in element.attributes else number
            register = Register(number, -(-element.number("bitsize") // 8))
            registers.setdefault(element.attributes.get("name", "").lower(), register)
            number += 1
    for names in ALIASES.items():
        if known := next((registers[name] for name in names if name in registers), None):
            registers = {**dict.fromkeys(names, known), **registers}
    return Core(architecture, registers)


def banks_of_memory_map(document: bytes) -> list[FlashBank]:
    """The map has no names, and lists OTP like any flash. So the lowest large run is main flash,
    with any other run of just its shape, which is the same flash at a second address.
    """
    regions: list[tuple[int, int, int]] = []
    memory: _Element | None = None
    for element in _elements(document):
        if element.tag == "memory":
            memory = element if element.attributes.get("type") == "flash" else None
        elif memory and element.attributes.get("name") == "blocksize":
            regions.append((memory.number("start"), memory.number("length"), element.number()))
    runs: list[tuple[int, list[int]]] = []
    uncharted: list[FlashBank] = []
    count, end = 0, None
    for start, length, block in sorted(region for region in regions if region[1]):
        if not block or length % block or count + length // block > MAX_SECTORS:
            uncharted.append(FlashBank(start=start, size=length, name="flash", role="other"))
            continue
        count += length // block
        if start != end:
            runs.append((start, []))
        runs[-1][1].extend([block] * (length // block))
        end = start + length
    main = next((sectors for _, sectors in runs if sum(sectors) >= SMALLEST_MAIN_FLASH), None)
    return uncharted + [
        FlashBank(
            start=start,
            size=sum(sectors),
            name=f"flash@{start:#x}",
            role="main" if sectors == main else "other",
            sectors=tuple(sectors),
        )
        for start, sectors in runs
    ]


def banks_of_qemu(memory_tree: str) -> list[FlashBank]:
    """The ROM in the output of `info mtree -f`, which a debugger may write like RAM."""
    views = (view for view in memory_tree.split("FlatView") if 'AS "memory"' in view)
    rows = re.findall(r"([0-9a-f]{16})-([0-9a-f]{16}) \(prio -?\d+, rom\): (\S+)", next(views, ""))
    return [
        FlashBank(start=int(first, 16), size=size, name=name, role="main", erased_value=0)
        for first, last, name in rows
        if (size := int(last, 16) + 1 - int(first, 16)) > 0
    ]
