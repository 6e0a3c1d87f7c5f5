"""The ELF files that were last flashed to each board, kept where a rebuild cannot change them."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from hilgate_sdk import Call, Region, replace_file
from hilgate_sdk.images import Image
from hilgate_sdk.notes import Note

FORMAT_VERSION = 1


@attrs.frozen
class FlashedElf:
    """A hint, like every note: compare it with flash before trusting its symbols."""

    path: str  # where it was in the workspace
    sha256: str
    copy: Path


def flashed_elfs(call: Call, debugger: str) -> list[FlashedElf]:
    """Latest first. There are several where a bootloader and an application were flashed."""
    return flashed_elfs_in(call.state_dir, debugger)


def flashed_elfs_in(state_dir: Path, debugger: str) -> list[FlashedElf]:
    """`flashed_elfs` for a backend, which has its host's `state_dir`."""
    memory = _Memory(state_dir, debugger)
    elfs = (FlashedElf(e["path"], e["sha256"], memory.copy(e["sha256"])) for e in memory.read())
    return [elf for elf in elfs if elf.copy.is_file()]


def forget_flashed(call: Call, debugger: str, erased: Sequence[Region]) -> None:
    """Forget the ELFs that reach into these regions. Call it before they are erased."""
    memory = _Memory(call.state_dir, debugger)
    ranges = [[region.start, region.end] for region in erased]
    with contextlib.suppress(OSError):
        memory.write([entry for entry in memory.read() if not _touches(entry, ranges)])


def remember_flashed(call: Call, debugger: str, images: Sequence[Image]) -> None:
    """Record images that were just found to be in flash."""
    memory = _Memory(call.state_dir, debugger)
    entries = memory.read()
    try:
        # A .hex or .bin that needed no write may be of the same build, so it displaces nothing.
        for image in (each for each in images if each.format == "elf"):
            ranges = [[segment.address, segment.end] for segment in image.segments]
            entries = [entry for entry in entries if not _touches(entry, ranges)]
            memory.keep(image)
            entries.insert(0, {"path": image.path, "sha256": image.sha256, "ranges": ranges})
        memory.write(entries)
        memory.prune(entries)
    except OSError as error:
        call.warnings.append(f"The ELF could not be kept for reading symbols: {error}")


def _touches(entry: dict[str, Any], ranges: list[list[int]]) -> bool:
    return any(low < end and start < high for start, end in entry["ranges"] for low, high in ranges)


class _Memory:
    def __init__(self, state_dir: Path, debugger: str) -> None:
        self._note = Note(state_dir, debugger, "flashed")
        self._folder = state_dir / "flashed" / debugger

    def read(self) -> list[dict[str, Any]]:
        note = self._note.read()
        known = isinstance(note, dict) and note.get("format") == FORMAT_VERSION
        return list(note["elfs"]) if known else []

    def write(self, entries: list[dict[str, Any]]) -> None:
        self._note.write({"format": FORMAT_VERSION, "elfs": entries} if entries else None)

    def copy(self, sha256: str) -> Path:
        return self._folder / f"{sha256}.elf"

    def keep(self, image: Image) -> None:
        if not self.copy(image.sha256).is_file():
            self._folder.mkdir(parents=True, exist_ok=True)
            replace_file(self.copy(image.sha256), image.content)

    def prune(self, entries: list[dict[str, Any]]) -> None:
        for copy in set(self._folder.glob("*")) - {self.copy(e["sha256"]) for e in entries}:
            copy.unlink(missing_ok=True)
