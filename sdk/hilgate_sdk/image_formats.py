"""The bytes that an ELF or Intel HEX file puts into memory, by load address."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from typing import Any

from hilgate_sdk import Segment

ELF_MAGIC = b"\x7fELF"
MAX_ELF_SEGMENTS = 256
MAX_ELF_SECTIONS = 20_000
MAX_RANGES = 20_000
_SHF_ALLOC = 2


class Malformed(ValueError):
    """Its message continues a sentence that starts with the file's name."""


class Overlap(ValueError):
    def __init__(self, address: int) -> None:
        super().__init__(address)
        self.address = address


def joined(pieces: Iterable[Segment]) -> list[Segment]:
    """The pieces in order, with neighbours made one. Raises `Overlap`."""
    runs: list[tuple[int, list[bytes]]] = []
    end = -1
    for piece in sorted((p for p in pieces if p.data), key=lambda p: p.address):
        if piece.address < end:
            raise Overlap(piece.address)
        if piece.address > end:
            runs.append((piece.address, []))
        runs[-1][1].append(piece.data)
        end = piece.end
    return [Segment(address, b"".join(parts)) for address, parts in runs]


def elf_pieces(content: bytes) -> Iterator[Segment]:
    """The loaded sections, as objcopy takes them.

    A whole program segment can start with the ELF's own headers, which for an application would
    land on its bootloader, and it fills the gaps between sections with zeros.
    """
    loads, sections = _elf_headers(content)
    total = 0
    for load in loads:
        start, end = load.p_offset, load.p_offset + load.p_filesz
        if end > len(content):
            raise Malformed("is cut short: a segment lies past the end of the file")
        for offset, size in sections or [(start, load.p_filesz)]:
            first, last = max(offset, start), min(offset + size, end)
            if first < last:
                total += last - first
                if total > 2 * len(content):
                    raise Malformed("loads the same bytes of the file many times")
                yield Segment(load.p_paddr + first - start, content[first:last])


def _elf_headers(content: bytes) -> tuple[list[Any], list[tuple[int, int]]]:
    from elftools.elf.elffile import ELFFile

    try:
        elf: Any = ELFFile(io.BytesIO(content))
        if elf["e_type"] not in ("ET_EXEC", "ET_DYN"):
            raise Malformed("is not a linked program")
        if elf.num_segments() > MAX_ELF_SEGMENTS or elf.num_sections() > MAX_ELF_SECTIONS:
            raise Malformed(f"has over {MAX_ELF_SEGMENTS} segments or {MAX_ELF_SECTIONS} sections")

        def table(layout: Any, offset: int, size: int, count: int) -> list[Any]:
            starts = (offset + index * size for index in range(count))
            return [layout.parse(content[start : start + size]) for start in starts]

        # Only the headers: the library's section objects would parse what no flash needs.
        layouts = elf.structs
        segments = table(layouts.Elf_Phdr, elf["e_phoff"], elf["e_phentsize"], elf.num_segments())
        sections = table(layouts.Elf_Shdr, elf["e_shoff"], elf["e_shentsize"], elf.num_sections())
    except Malformed:
        raise
    except Exception as error:  # the library has no one error for damaged input
        raise Malformed(f"is a damaged or cut-off ELF file ({error})") from None
    return [s for s in segments if s.p_type == "PT_LOAD" and s.p_filesz], [
        (s.sh_offset, s.sh_size)
        for s in sections
        if s.sh_flags & _SHF_ALLOC and s.sh_type != "SHT_NOBITS"
    ]


def hex_pieces(content: bytes) -> Iterator[Segment]:
    """Stricter than bincopy, which takes a file that was cut off and lets records overwrite."""
    base, start, run, ranges, ended = 0, 0, bytearray(), 0, False
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace")
    for number, text in enumerate(lines, 1):
        if not (line := text.strip(" \t\n\0\x1a")):
            continue
        if ended:
            raise Malformed(f"goes on at line {number}, after its end record")
        try:
            record = bytes.fromhex(line[1:]) if line[0] == ":" else b""
        except ValueError:
            record = b""
        if len(record) < 5 or len(record) != record[0] + 5:
            raise Malformed(f"has no Intel HEX record on line {number}: {line[:20]!r}")
        if sum(record) & 0xFF:
            raise Malformed(f"has a wrong checksum on line {number}")
        kind, data = record[3], record[4:-1]
        if kind == 0:
            address = base + (record[1] << 8 | record[2])
            if address != start + len(run):
                yield Segment(start, bytes(run))
                start, run, ranges = address, bytearray(), ranges + 1
                if ranges > MAX_RANGES:
                    raise Malformed(f"has more than {MAX_RANGES} separate ranges")
            run += data
        elif kind == 1:
            ended = True
        elif kind in (2, 4) and len(data) == 2:
            base = int.from_bytes(data, "big") << (4 if kind == 2 else 16)
        elif kind not in (3, 5):  # these two give the entry point
            raise Malformed(f"has an invalid record of type {kind:02X} on line {number}")
    if not ended:
        raise Malformed("has no end record, so it may be cut off")
    yield Segment(start, bytes(run))
