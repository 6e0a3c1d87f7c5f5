"""Comparing an image with what is on the target. No record on the host is ever trusted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from hilgate_sdk import Checksumming, Device, HilError, LinkLost, Probe, Segment
from hilgate_sdk.sectors import Sector, clip, filled

READ_BYTES = 64 << 10  # each read has its own deadline
CHEAP_READ_BYTES = 16 << 10  # a checksum costs about a hundred exchanges with the probe
SMALL_SECTOR_BYTES = 8 << 10  # up to this size, sectors share one checksum
GROUP_BYTES = 32 << 10
SAMPLE_BYTES = 32
REFUSALS = ("permission_denied", "audit_unavailable", "resource_quarantined")  # the gate's


def first_difference(
    device: Device[Probe], segments: Sequence[Segment], progress: Callable[[int], None]
) -> int | None:
    """Read the segments back, without halting the core."""
    done = 0
    for segment in segments:
        for start in range(segment.address, segment.end, READ_BYTES):
            wanted = clip(segment, start, start + READ_BYTES).data
            found = device.driver.read_memory(start, len(wanted))
            if found != wanted:
                pairs = enumerate(zip(found, wanted, strict=False))
                return start + next((index for index, (a, b) in pairs if a != b), len(found))
            done += len(wanted)
            progress(done)
    return None


def holds(device: Device[Probe], segment: Segment) -> bool:
    """Whether flash has these bytes. Only for a core that is halted for flashing."""
    if len(segment.data) > CHEAP_READ_BYTES and device.supports(Checksumming):
        return device.able(Checksumming).flash_matches(segment)
    return first_difference(device, [segment], lambda _done: None) is None


def changed_sectors(
    device: Device[Probe], sectors: Sequence[Sector], progress: Callable[[int], None]
) -> list[Sector]:
    """The sectors that a full flash would change, and those that cannot be read."""
    changed, done = [], 0
    for group in groups(sectors):
        changed += _changed(device, group)
        done += len(group)
        progress(done)
    return changed


def groups(sectors: Sequence[Sector]) -> Iterator[list[Sector]]:
    """Each large sector alone, and small ones with their neighbours."""
    group: list[Sector] = []
    for sector in sectors:
        if group and (
            sector.start != group[-1].end
            or sector.bank is not group[0].bank
            or sector.size > SMALL_SECTOR_BYTES
            or sector.end - group[0].start > GROUP_BYTES
        ):
            yield group
            group = []
        group.append(sector)
    if group:
        yield group


def samples(group: Sequence[Sector]) -> list[Segment]:
    """A few bytes from each end of the data: a rebuild or an erase nearly always changes them."""
    whole, erased = _padded(group), bytes([group[0].bank.erased_value])
    first = whole.end - len(whole.data.lstrip(erased))
    last = whole.address + len(whole.data.rstrip(erased))
    ends = (clip(whole, first, first + SAMPLE_BYTES), clip(whole, last - SAMPLE_BYTES, last))
    return [end for end in dict.fromkeys(ends) if end.data]


def _padded(group: Sequence[Sector]) -> Segment:
    pieces = (piece for sector in group for piece in sector.pieces)
    return filled(pieces, group[0].start, group[-1].end, group[0].bank.erased_value)


def _changed(device: Device[Probe], group: list[Sector]) -> list[Sector]:
    try:
        if all(holds(device, each) for each in (*samples(group), _padded(group))):
            return []
    except LinkLost:
        raise
    except HilError as error:
        if error.error_type in REFUSALS:
            raise
    if len(group) == 1:
        return group
    middle = len(group) // 2
    return _changed(device, group[:middle]) + _changed(device, group[middle:])
