"""Which ELF a board runs, and whether its memory really holds that ELF."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from hilgate_sdk import HilError, LinkLost, Segment, replace_file
from hilgate_sdk.flashed import flashed_elfs_in
from hilgate_sdk.images import Image
from hilgate_sdk.notes import Note
from hilgate_sdk.symbols.elf import Elf, parsed_elf

Read = Callable[[int, int], bytes]
FORMAT_VERSION = 1
VTOR = 0xE000ED08
CHUNK = 16 << 10
SAMPLE = 128
SPREAD = 16


def known_elfs(state_dir: Path, debugger: str, read: Read) -> list[Elf]:
    """What was last put on the board: the image running in RAM, or else those in flash."""
    flashed = flashed_elfs_in(state_dir, debugger)
    note = Note(state_dir, debugger, "loaded").read()
    if isinstance(note, dict) and note.get("format") == FORMAT_VERSION:
        copy, vectors = _loaded_copy(state_dir, debugger), note["vectors"]
        current = note["over"] == [elf.sha256 for elf in flashed] and copy.is_file()
        # RAM keeps an image through a reset, but then the core no longer uses its vectors.
        if current and (vectors is None or _word(read, VTOR) == vectors):
            return [parsed_elf(note["path"], note["sha256"], copy.read_bytes)]
    return [parsed_elf(elf.path, elf.sha256, elf.copy.read_bytes) for elf in flashed]


def remember_loaded(state_dir: Path, debugger: str, image: Image, vectors: int | None) -> None:
    """Record an image that was just started in RAM, with its vector table if it has one."""
    note, copy = Note(state_dir, debugger, "loaded"), _loaded_copy(state_dir, debugger)
    note.write(None)
    copy.parent.mkdir(parents=True, exist_ok=True)
    replace_file(copy, image.content)
    over = [elf.sha256 for elf in flashed_elfs_in(state_dir, debugger)]
    facts = {"path": image.path, "sha256": image.sha256, "vectors": vectors, "over": over}
    note.write({"format": FORMAT_VERSION, **facts})


def _loaded_copy(state_dir: Path, debugger: str) -> Path:
    return state_dir / "loaded" / f"{debugger}.elf"


def _word(read: Read, address: int) -> int:
    return int.from_bytes(read(address, 4), "little")


def running(elfs: Sequence[Elf], read: Read) -> Sequence[Elf]:
    """Of a bootloader and its application, the one whose vectors are in use, where that shows."""
    if len(elfs) > 1 and all(elf.is_arm for elf in elfs) and (vectors := _word(read, VTOR)):
        start = _word(read, vectors + 4) & ~1
        return [elf for elf in elfs if elf.has_code_at(start)] or elfs
    return elfs


def proof(elf: Elf) -> Sequence[Segment]:
    """What must be on the board for this ELF to be there: all of it, unless it has a build ID."""
    if elf.build_id is None:
        return elf.constant_pieces
    # A smaller program leaves the old ID behind in sectors that it does not use.
    largest = max(elf.constant_pieces, key=lambda piece: len(piece.data))
    starts = range(0, len(largest.data), max(SAMPLE, len(largest.data) // SPREAD) & ~3)
    return [*landmarks(elf), *(_part(largest, start, 32) for start in starts)]


@functools.lru_cache(maxsize=4)
def landmarks(elf: Elf) -> Sequence[Segment]:
    """The few bytes that nearly every rebuild changes: the start, and the build ID or the end."""
    if not (pieces := elf.constant_pieces):
        return []
    if len(pieces) == 1 and len(pieces[0].data) <= 4 * SAMPLE:
        return pieces
    end = _part(pieces[-1], max(0, len(pieces[-1].data) - SAMPLE) & ~3, SAMPLE + 3)
    return [_part(pieces[0], 0, SAMPLE), elf.build_id or end]


def _part(piece: Segment, offset: int, size: int) -> Segment:
    return Segment(piece.address + offset, piece.data[offset : offset + size])


def first_difference(pieces: Iterable[Segment], read: Read) -> int | None:
    for piece in pieces:
        for offset in range(0, len(piece.data), CHUNK):
            part = _part(piece, offset, CHUNK)
            if (found := read(part.address, len(part.data))) != part.data:
                pairs = enumerate(zip(found, part.data, strict=True))
                return part.address + next(index for index, (a, b) in pairs if a != b)
    return None


def unreadable(error: HilError) -> bool:
    """Whether a read failed for its address, and not for the probe."""
    return error.error_type.startswith("memory_") and not isinstance(error, LinkLost)


def require_on_board(elf: Elf, pieces: Sequence[Segment], read: Read) -> None:
    """Raise unless the board holds these pieces of the ELF."""
    try:
        address = first_difference(pieces, read)
        fault = None if address is None else f"the board differs at {address:#010x}"
    except HilError as error:
        if not unreadable(error):
            raise
        fault = f"its addresses cannot be read ({error.summary.rstrip('.')})"
    if not elf.constant_pieces:
        fault = "it has no read-only section to recognise it by"
    if fault:
        raise HilError(
            "symbol_source_changed",
            f"{elf.path} is not what is on the board: {fault}.",
            [
                "The board has another build: flash this one, or name the ELF that is there.",
                "The firmware rewrites part of its own image: link it with --build-id.",
            ],
        )
