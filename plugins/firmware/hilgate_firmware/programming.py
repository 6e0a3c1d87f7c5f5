"""One flash: check the ranges, write the sectors that differ, and verify."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hilgate_firmware.compare import (
    REFUSALS,
    changed_sectors,
    first_difference,
    holds,
    neighbours,
    samples,
)
from hilgate_firmware.regions import check_regions
from hilgate_sdk import Call, Declined, Device, Flashing, HilError, Probe, Region, Segment
from hilgate_sdk.flashed import forget_flashed, remember_flashed
from hilgate_sdk.image_formats import joined
from hilgate_sdk.images import Image, merge
from hilgate_sdk.notes import note_halt
from hilgate_sdk.sectors import Sector, by_sector, filled


def program(call: Call, device: Device[Probe], images: list[Image], full: bool) -> dict[str, Any]:
    """Returns the result's fields. The core is left halted in whatever state the tool needed."""
    flasher, segments = device.able(Flashing), merge(images)
    banks = flasher.flash_map()
    check_regions(device, banks, segments)
    sectors, uncharted = by_sector(segments, [bank for bank in banks if bank.role == "main"])
    flasher.halt_for_flash("init")
    note_halt(call, device.name, "a flash")
    changed = sectors
    if not full:
        changed = changed_sectors(
            device, sectors, lambda n: call.progress(n, len(sectors), "compare")
        )
    to_write = joined([*uncharted, *(piece for sector in changed for piece in sector.pieces)])
    size = sum(len(segment.data) for segment in to_write)
    if to_write:
        loose = (Region(start=each.address, size=len(each.data)) for each in uncharted)
        forget_flashed(call, device.name, [*changed, *loose])
        written = False
        try:
            call.progress(0, size, "write")
            flasher.flash(to_write, lambda done: call.progress(min(done, size), size, "write"))
            written = True
            _verify(call, device, [*_spans(changed), *uncharted], sectors, changed)
        except HilError as error:
            if written or not (isinstance(error, Declined) or error.error_type in REFUSALS):
                error.summary += " The flash contents are unknown."
                error.fields["flash_contents"] = "unknown"
            raise
    remember_flashed(call, device.name, images)
    counts = {"sectors_written": len(changed), "sectors_unchanged": len(sectors) - len(changed)}
    return {"verify": True, "bytes_written": size, **(counts if sectors else {})}


def _spans(sectors: Sequence[Sector]) -> list[Segment]:
    """Each sector's data in one piece, as a checksum for each section would be slow."""
    return joined(
        filled(s.pieces, s.pieces[0].address, s.pieces[-1].end, s.bank.erased_value)
        for s in sectors
    )


def _verify(
    call: Call,
    device: Device[Probe],
    written: list[Segment],
    sectors: list[Sector],
    changed: list[Sector],
) -> None:
    # If the map is wrong about the sector size, an erase has also emptied a skipped neighbour.
    starts = {sector.start for sector in changed}
    skipped = [sector for sector in sectors if sector.start not in starts]
    expected = written + [sample for run in neighbours(skipped) for sample in samples(run)]
    for index, segment in enumerate(expected):
        call.progress(index, len(expected), "verify")
        if not holds(device, segment):
            address = first_difference(device, [segment], lambda _done: None)
            where = f"{segment.address if address is None else address:#010x}"
            raise HilError(
                "verify_failed",
                f"After writing, flash differs from the image at {where}.",
                [
                    "The sector is write-protected, or the supply dipped: check both.",
                    "The device's target is not this chip: ask the operator to correct it.",
                ],
                address=where,
            )
    call.progress(len(expected), len(expected), "verify")
