"""An ELF file's symbol table and layout. Debug data is left for whoever needs it."""

from __future__ import annotations

import bisect
import contextlib
import functools
import io
import re
import struct
import threading
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from hilgate_sdk import HilError, Region, Segment
from hilgate_sdk.image_formats import elf_pieces, joined
from hilgate_sdk.images import invalid_image

KEPT_FILES = 16
_WRITABLE, _ALLOCATED, _EXECUTABLE = 1, 2, 4
_FILE = 4
_KINDS: dict[int, Kind] = {0: "label", 1: "object", 2: "function"}
# What a compiler adds to a function's statics and to whole copies of a function.
_SUFFIXES = r"(?:\.(?:\d+|constprop|isra|lto_priv|llvm))*"
_KEPT_OVER_RESET = re.compile(r"no_?init|uninit|retain|persist|backup|bkp", re.IGNORECASE)

Kind = Literal["label", "object", "function"]


class Symbol(NamedTuple):
    name: str
    address: int
    size: int
    kind: Kind
    file: str | None  # the source of a static one


class Elf:
    def __init__(self, path: str, sha256: str, content: bytes) -> None:
        from elftools.elf.elffile import ELFFile

        self.path, self.sha256, self.content = path, sha256, content
        self._lock = threading.RLock()
        self._found: dict[str, list[Symbol]] = {}
        with self.parsing():
            self.pieces = tuple(joined(elf_pieces(content)))
            self.file: Any = ELFFile(io.BytesIO(content))
            self.is_arm: bool = self.file["e_machine"] == "EM_ARM"
            self.entry: int = self.file["e_entry"]
            self.pointer_size: int = self.file.elfclass // 8
            self.byte_order: Literal["little", "big"]
            self.byte_order = "little" if self.file.little_endian else "big"
            self._sections = [s for s in self.file.iter_sections() if s["sh_size"]]

    @contextlib.contextmanager
    def parsing(self) -> Iterator[None]:
        """Use `file` inside this: its streams are shared, and damage shows as any exception."""
        with self._lock:
            try:
                yield
            except HilError:
                raise
            except Exception as error:
                fault = f"has symbols or debug data that cannot be read ({error!r:.100})"
                raise invalid_image(self.path, fault) from None

    def _regions(self, flag: int) -> list[Region]:
        wanted = _ALLOCATED | flag
        return [
            Region(start=section["sh_addr"], size=section["sh_size"])
            for section in self._sections
            if section["sh_flags"] & wanted == wanted
        ]

    @functools.cached_property
    def code(self) -> list[Region]:
        return self._regions(_EXECUTABLE)

    @functools.cached_property
    def variables(self) -> list[Region]:
        """Where the program keeps what it changes."""
        return self._regions(_WRITABLE)

    def initialises(self, address: int) -> bool:
        """Whether a variable here has its value only once the start-up code has run."""
        return any(
            section["sh_flags"] & _WRITABLE
            and 0 <= address - section["sh_addr"] < section["sh_size"]
            and not _KEPT_OVER_RESET.search(section.name)
            for section in self._sections
        )

    def starts_at(self, address: int) -> bool:
        reset_vector = int.from_bytes(self.pieces[0].data[4:8], "little")
        return address in (self.entry & ~1, reset_vector & ~1)

    @property
    def zeroed(self) -> list[Region]:
        """Where the variables are that start as zero."""
        sections = (s for s in self._sections if s.name.lstrip(".") in ("bss", "sbss"))
        return [Region(start=section["sh_addr"], size=section["sh_size"]) for section in sections]

    def has_code_at(self, address: int) -> bool:
        return any(region.start <= address < region.end for region in self.code)

    @functools.cached_property
    def constant_pieces(self) -> list[Segment]:
        """What is loaded and stays as it is while the program runs."""
        pieces = list(self.pieces)
        for region in self.variables:
            pieces = [part for piece in pieces for part in _without(piece, region)]
        return pieces

    @functools.cached_property
    def build_id(self) -> Segment | None:
        """The linker's hash of the program, if that is loaded with it."""
        for section in self._sections:
            if section.name == ".note.gnu.build-id" and section["sh_flags"] & _ALLOCATED:
                note = self.content[section["sh_offset"] :][: section["sh_size"]]
                for piece in self.constant_pieces:
                    if (offset := piece.data.find(note)) >= 0:
                        return Segment(piece.address + offset, note)
        return None

    @functools.cached_property
    def symbols(self) -> list[Symbol]:
        with self.parsing():
            tables = [section for section in self._sections if section["sh_type"] == "SHT_SYMTAB"]
            return list(self._read_symbols(tables[0])) if tables else []

    def _read_symbols(self, table: Any) -> Iterator[Symbol]:
        # Unpacked here, as the library takes seconds over a large table.
        names = table.stringtable.data().decode("latin-1")
        order = "<" if self.byte_order == "little" else ">"
        rows = struct.iter_unpack(order + "IIIBxH", table.data())
        if self.pointer_size == 8:
            wide = struct.iter_unpack(order + "IBxHQQ", table.data())
            rows = ((name, value, size, info, index) for name, info, index, value, size in wide)
        source = None
        for start, address, size, info, section in rows:
            name = names[start : names.index("\0", start, start + 65536)]
            name = name if name.isascii() else name.encode("latin-1").decode(errors="replace")
            if info & 0xF == _FILE:
                source = name
            elif (kind := _KINDS.get(info & 0xF)) and section and name and name[0] != "$":
                thumb = self.is_arm and kind == "function" and address & 1
                yield Symbol(name, address - thumb, size, kind, None if info >> 4 else source)

    @functools.cached_property
    def _by_address(self) -> list[Symbol]:
        # Of several names for one place, such as weak handlers, the plainest comes last.
        sized = (symbol for symbol in self.symbols if symbol.size and symbol.kind != "label")
        return sorted(sized, key=lambda s: (s.address, s.size, "default" in s.name.lower()))

    def symbol_at(self, address: int, kind: Kind) -> Symbol | None:
        index = bisect.bisect_right(self._by_address, address, key=lambda s: s.address)
        if index and (symbol := self._by_address[index - 1]).kind == kind:
            return symbol if address < symbol.address + symbol.size else None
        return None

    def find(self, name: str, file: str | None = None) -> list[Symbol]:
        """Every symbol that `name` means in the source, as in `count` or `motor::speed`.

        `file` keeps only the statics of that source file or, if it is empty, the global one.
        """
        if not (found := self._found.get(name, [])):
            spelt, last = re.compile(_spellings(name)), name.rpartition("::")[2]
            matches = (s for s in self.symbols if last in s.name and spelt.fullmatch(s.name))
            if found := list({symbol.address: symbol for symbol in matches}.values()):
                self._found[name] = found
        return [s for s in found if file is None or _base(s.file or "") == _base(file)]


def _base(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _spellings(name: str) -> str:
    """A pattern for the names that C and C++ compilers give to `name`."""
    *scopes, last = (re.escape(part) for part in name.split("::"))
    *outer, inner = (f"{len(part.encode())}{re.escape(part)}" for part in name.split("::"))
    if scopes:
        return rf"_ZN[KV]?{''.join(outer)}L?{inner}(?:17h[0-9a-f]{{16}})?E\w*{_SUFFIXES}"
    return rf"(?:(?:\w+\.(?!\d))?{last}|_ZL?{inner}\w*|_ZZ\w+E{inner}){_SUFFIXES}"


def _without(piece: Segment, region: Region) -> list[Segment]:
    if region.end <= piece.address or piece.end <= region.start:
        return [piece]
    before = Segment(piece.address, piece.data[: max(0, region.start - piece.address)])
    after = Segment(region.end, piece.data[region.end - piece.address :])
    return [part for part in (before, after) if part.data]


_kept: dict[tuple[str, str], Elf] = {}
_kept_lock = threading.Lock()


def parsed_elf(path: str, sha256: str, content: Callable[[], bytes]) -> Elf:
    """The parsed file. The last few are kept, so `content` is asked only for a new one."""
    with _kept_lock:
        elf = _kept.pop((path, sha256), None) or Elf(path, sha256, content())
        _kept[path, sha256] = elf
        while len(_kept) > KEPT_FILES:
            del _kept[next(iter(_kept))]
        return elf
