"""Where an image may go: main flash, and the ranges that the operator has added."""

from __future__ import annotations

from collections.abc import Sequence

from hilgate_sdk import Device, FlashBank, HilError, Probe, Region, Segment
from hilgate_sdk.sectors import clip, outside

MAX_LISTED = 4
_ROLES = {"otp": "OTP", "options": "option bytes", "external": "external flash"}


def check_regions(
    device: Device[Probe], banks: Sequence[FlashBank], segments: Sequence[Segment]
) -> None:
    main = [bank for bank in banks if bank.role == "main"]
    others = [bank for bank in banks if bank.role != "main"]
    # A map may lay a special bank over main flash.
    special = (clip(segment, bank.start, bank.end) for segment in segments for bank in others)
    strays = outside(segments, [*main, *others]) + [piece for piece in special if piece.data]
    if not (strays := outside(strays, device.config.flash_regions)):
        return
    strays = sorted(strays, key=lambda stray: stray.address)[:MAX_LISTED]
    ranges = [Region(start=stray.address, size=len(stray.data)) for stray in strays]
    listed = ", ".join(_span(each) + _role(each, others) for each in ranges)
    entries = (*device.config.flash_regions, *ranges)
    line = ", ".join(f"{{start: {each.start:#010x}, size: {each.size:#x}}}" for each in entries)
    allow = f"ask the operator to give {device.name} the line `flash_regions: [{line}]`"
    if main:
        summary = f"The image has data at {listed}, outside main flash ({_spans(main)})."
        causes = [
            "It is linked for another chip, or is too large: check the linker script.",
            f"If that range is meant, though writing it may be permanent, {allow}.",
        ]
    else:
        summary = f"The image has data at {listed}, and no main flash is known for {device.name}."
        causes = [f"If that range is flash, {allow}, with the size of the whole flash."]
    raise HilError("artifact_outside_flash", summary, causes)


def _span(region: Region) -> str:
    return f"{region.start:#010x}-{region.end - 1:#010x}"


def _spans(banks: Sequence[FlashBank]) -> str:
    return ", ".join(map(_span, banks[:MAX_LISTED]))


def _role(region: Region, banks: Sequence[FlashBank]) -> str:
    holding = (bank for bank in banks if bank.start <= region.start < bank.end)
    return next((f" ({_ROLES.get(bank.role, bank.name)})" for bank in holding), "")
