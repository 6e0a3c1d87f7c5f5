"""Peripherals, registers and fields from a CMSIS-SVD file. Each is worked out when it is named."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import attrs

from hilgate_debug.shapes import Bits, Member, Shape
from hilgate_sdk import HilError, Refused, Workspace

MAX_BYTES = 64 << 20
MAX_COPIES = 4096
MAX_MEMBERS = 20_000
MAX_DERIVATIONS = 16
# Few vendors declare readAction, so names of data, status and capture registers count as well.
_READ_MAY_CHANGE = re.compile(
    r"(?i)(^|_)([RTC]?X?DR|J?DR|D|S|SR|ST?AT|STATUS|CSR|CCR|IIR|LSR|MSR|R[BH]R|IAR|PSR|R?LR)"
    r"[\dHL]*($|_|\[)|DAT|FIFO|RX|RECV|POP|BUF|DOUT|RESULT|LOCK"
)
_MARKUP = re.compile(
    rb"(?s)<(?:(?P<comment>!--.*?(?:-->|\Z))|!\[CDATA\[(?P<text>.*?)(?:]]>|\Z)"
    rb"|(?P<start>registers(?:\s[^<>/]*)?>)|/registers\s*>)"
)


class Register(NamedTuple):
    address: int
    shape: Shape  # its members are its fields
    readable: bool
    quiet: bool  # whether a read is believed to change nothing


@attrs.frozen
class _Node:
    """An element, followed by those that it is derived from."""

    elements: tuple[Element, ...]
    parent: _Node | None

    def text(self, tag: str, inherited: bool = False) -> str | None:
        for element in self.elements:
            if found := (element.findtext(tag) or "").strip():
                return found
        return self.parent.text(tag, True) if inherited and self.parent else None

    def number(self, tag: str, inherited: bool = False, default: int | None = None) -> int:
        if (found := self.text(tag, inherited)) is not None:
            return _number(found)
        if default is None:
            raise ValueError(f"{self.text('name')} has no {tag}")
        return default

    @functools.cached_property
    def children(self) -> dict[str, Element]:
        found: dict[str, Element] = {}
        for element in reversed(self.elements):
            _parse_registers(element)
            for path in ("peripherals/*", "registers/*", "register", "cluster", "fields/*"):
                found |= {(e.findtext("name") or "").strip(): e for e in element.iterfind(path)}
        return found

    def child(self, element: Element, depth: int = 0) -> _Node:
        if not (origin := element.get("derivedFrom")):
            return _Node((element,), self)
        if depth > MAX_DERIVATIONS:
            raise ValueError(f"derivedFrom '{origin}' goes round in a circle")
        scope: _Node | None = self
        while scope and origin.split(".")[0] not in scope.children:
            scope = scope.parent
        for name in origin.split("."):
            if scope is None or name not in (children := scope.children):
                raise ValueError(f"derivedFrom names '{origin}', which it does not have")
            scope = scope.child(children[name], depth + 1)
        return _Node((element, *(scope.elements if scope else ())), self)

    def copies(self) -> Iterator[tuple[str, int]]:
        """Its names, each with its distance from the first."""
        name = self.text("name") or ""
        if "%s" not in name:
            yield name, 0
            return
        if (count := self.number("dim")) > MAX_COPIES:
            raise ValueError(f"{name} has more than {MAX_COPIES} copies")
        for index, label in enumerate(_labels(self.text("dimIndex"), count)):
            yield name.replace("%s", label), index * self.number("dimIncrement")


def _registers_as_text(markup: re.Match[bytes]) -> bytes:
    """Parsing all of a large chip's registers takes seconds, so each list is wrapped as text."""
    if markup["comment"]:
        return b"\n" * markup[0].count(b"\n")
    if (text := markup["text"]) is not None:  # such sections cannot nest
        return text.replace(b"&", b"&amp;").replace(b"<", b"&lt;")
    return b"<registers><![CDATA[" if markup["start"] else b"]]></registers>"


def _parse_registers(peripheral: Element) -> None:
    for group in peripheral.iterfind("registers"):
        if text := group.text:
            try:
                group.extend(ElementTree.fromstring(f"<registers>{text}</registers>"))
            except ElementTree.ParseError as error:
                name = peripheral.findtext("name")
                raise ValueError(f"{error}, counted from the <registers> of {name}") from None
            group.text = None


def _number(text: str) -> int:
    text = text.lower().lstrip("+")
    if text.startswith(("#", "0b")):
        return int(text.removeprefix("#").removeprefix("0b"), 2)
    return int(text, 16 if text.startswith("0x") else 10)


def _labels(indices: str | None, count: int) -> list[str]:
    if span := re.fullmatch(r"(\d+)-\d+", indices or "0-0"):
        return [str(int(span[1]) + index) for index in range(count)]
    if span := re.fullmatch(r"([A-Z])-[A-Z]", indices or ""):
        return [chr(ord(span[1]) + index) for index in range(count)]
    return [label.strip() for label in (indices or "").split(",")][:count]


class Svd:
    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self._registers: dict[str, dict[str, Register]] = {}
        with self._reading():
            if b"<!ENTITY" in content:
                raise ValueError("it declares XML entities")
            outline = _MARKUP.sub(_registers_as_text, content).lstrip()
            device = _Node((ElementTree.fromstring(outline),), None)
            nodes = [device.child(element) for element in device.children.values()]
            self._peripherals: dict[str, tuple[_Node, int]] = {}
            for node in nodes:
                for name, offset in node.copies():
                    self._peripherals[name] = node, node.number("baseAddress") + offset
                _limit(self._peripherals)
            if not self._peripherals:
                raise ValueError("it describes no peripheral")

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ElementTree.ParseError, ValueError, LookupError, RecursionError) as error:
            hint = "It is damaged, or no SVD file: use the one from the chip's vendor."
            raise HilError("svd_invalid", f"{self.path} is not usable: {error}.", [hint]) from None

    @property
    def peripherals(self) -> list[str]:
        return list(self._peripherals)

    def registers(self, peripheral: str) -> Mapping[str, Register]:
        """By name, as in `CR` or `CH[1].CFG`."""
        if peripheral not in self._registers:
            found: dict[str, Register] = {}
            with self._reading():
                self._collect(*self._peripherals[peripheral], "", found, [0])
            # Two names for one address are one register: what is true of either holds for both.
            loud = {r.address for r in found.values() if r.readable and not r.quiet}
            self._registers[peripheral] = {
                name: r._replace(quiet=r.address not in loud) for name, r in found.items()
            }
        return self._registers[peripheral]

    def _collect(
        self, node: _Node, base: int, prefix: str, found: dict[str, Register], visits: list[int]
    ) -> None:
        for element in node.children.values():
            child = node.child(element)
            register = self._register(child) if element.tag == "register" else None
            for name, offset in child.copies():
                visits[0] += 1
                _limit(range(visits[0]))
                address = base + child.number("addressOffset") + offset
                if register:
                    found[prefix + name] = register._replace(address=address)
                else:
                    self._collect(child, address, f"{prefix}{name}.", found, visits)

    def _register(self, node: _Node) -> Register:
        if not 0 < (bits := node.number("size", inherited=True, default=32)) <= 64:
            raise ValueError(f"{node.text('name')} has a size of {bits} bits")
        size = 1 << ((bits - 1) // 8).bit_length()
        parts = [node.child(element) for element in node.children.values()]

        @functools.cache
        def fields() -> dict[str, Member]:
            with self._reading():
                return _fields(parts, size)

        readable = not (node.text("access", inherited=True) or "").lower().startswith("write")
        acts = any(each.text("readAction") for each in (node, *parts))
        quiet = not (acts or _READ_MAY_CHANGE.search((node.text("name") or "").replace("%s", "0")))
        return Register(0, Shape("unsigned", "register", size, None, fields), readable, quiet)


def _limit(members: Mapping[str, object] | range) -> None:
    if len(members) > MAX_MEMBERS:
        raise ValueError(
            f"it has more than {MAX_MEMBERS} peripherals, or registers or fields in one"
        )


def _fields(nodes: list[_Node], size: int) -> dict[str, Member]:
    fields: dict[str, Member] = {}
    for field in nodes:
        shift, width = _bit_range(field)
        names = _value_names(field)
        for name, offset in field.copies():
            if 0 < width <= 64 and 0 <= shift + offset < 64:
                place = Bits(shift + offset, width)
                fields[name] = Member(0, Shape("unsigned", "field", size, names=names, bits=place))
        _limit(fields)
    return fields


def _bit_range(field: _Node) -> tuple[int, int]:
    for element in field.elements:
        own = _Node((element,), None)
        if span := re.fullmatch(r"\[\s*(\d+)\s*:\s*(\d+)\s*]", own.text("bitRange") or ""):
            return int(span[2]), int(span[1]) - int(span[2]) + 1
        if own.text("lsb"):
            return own.number("lsb"), field.number("msb") - own.number("lsb") + 1
        if own.text("bitOffset"):
            return own.number("bitOffset"), field.number("bitWidth", default=1)
    raise ValueError(f"the field {field.text('name')} has no position")


def _value_names(field: _Node) -> dict[str, int]:
    names = {}
    for element in reversed(field.elements):
        for group in element.iterfind("enumeratedValues"):
            if (group.findtext("usage") or "").strip() != "write":
                for each in group.iterfind("enumeratedValue"):
                    name, value = (each.findtext(tag, "").strip() for tag in ("name", "value"))
                    # A pattern such as #1x0 stands for several values, and a digit names nothing.
                    if name.isidentifier() and re.fullmatch(
                        r"(?i)\d+|0x[\da-f]+|(#|0b)[01]+", value
                    ):
                        names[name] = _number(value)
    return names


def open_svd(workspace: Workspace, path: str) -> Svd:
    try:
        with workspace.open(path) as file:
            status = os.fstat(file.fileno())
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return _parsed(workspace.root, path, version)
    except Refused as refusal:
        raise HilError(
            "svd_invalid", f"The svd setting: {refusal.summary}", refusal.causes
        ) from None


@functools.lru_cache(maxsize=4)
def _parsed(root: Path, path: str, _version: object) -> Svd:
    return Svd(path, Workspace(root).read(path, MAX_BYTES))
