"""Comparing an image with what is on the target. No record on the host is ever trusted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from hilgate_sdk import Checksumming, Device, HilError, LinkLost, Probe, Segment
from hilgate_sdk.sectors import Sector, clip, filled

READ_BYTES = 64 << 10  # each read has its own deadline
CHEAP_READ_BYTES = 16 << 10  # a checksum costs about a hundred exchanges with the probe
# Neighbours share a checksum. A mismatch halves the group, so it has few checksums' worth.
SMALL_GROUP_BYTES, LARGE_GROUP_BYTES = 32 << 10, 256 << 10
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
    for group in neighbours(sectors, _share_a_checksum):
        changed += _changed(device, group)
        done += len(group)
        progress(done)
    return changed


def _share_a_checksum(first: Sector, last: Sector) -> bool:
    sizes, span = (first.size, last.size), last.end - first.start
    if max(sizes) < CHEAP_READ_BYTES:
        return span <= SMALL_GROUP_BYTES
    return min(sizes) > CHEAP_READ_BYTES and span <= LARGE_GROUP_BYTES


def neighbours(
    sectors: Sequence[Sector], together: Callable[[Sector, Sector], bool] = lambda *_: True
) -> Iterator[list[Sector]]:
    """Runs of sectors with no gap, each as long as `together(first, last)` allows."""
    group: list[Sector] = []
    for sector in sectors:
        if group and (
            sector.start != group[-1].end
            or sector.bank is not group[0].bank
            or not together(group[0], sector)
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
