"""Laying an image's segments over a flash map."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Sequence

import attrs

from hilgate_sdk import FlashBank, Region, Segment


@attrs.frozen(kw_only=True)
class Sector(Region):
    """A sector, with the parts of an image that fall into it."""

    bank: FlashBank
    pieces: tuple[Segment, ...]


def outside(segments: Iterable[Segment], regions: Iterable[Region]) -> list[Segment]:
    """What is left of the segments once the regions are cut out."""
    left = list(segments)
    for region in regions:
        halves = ((clip(s, 0, region.start), clip(s, region.end, s.end)) for s in left)
        left = [half for pair in halves for half in pair if half.data]
    return left


def clip(segment: Segment, start: int, end: int) -> Segment:
    """The part within these addresses. It may be empty."""
    start = max(start, segment.address)
    end = max(start, end)
    return Segment(start, segment.data[start - segment.address : end - segment.address])


def filled(pieces: Iterable[Segment], start: int, end: int, value: int) -> Segment:
    """One segment from `start` to `end`, with `value` wherever the pieces have nothing."""
    data = bytearray([value]) * (end - start)
    for piece in pieces:
        data[piece.address - start : piece.end - start] = piece.data
    return Segment(start, bytes(data))


def by_sector(
    segments: Sequence[Segment], banks: Iterable[FlashBank]
) -> tuple[list[Sector], list[Segment]]:
    """The sectors that the segments touch, in order, and what lies in no known sector."""
    sectors, rest = [], sorted(segments, key=lambda segment: segment.address)
    for bank in (bank for bank in banks if bank.sectors):
        edges = list(itertools.accumulate(bank.sectors, initial=bank.start))
        touched: dict[int, list[Segment]] = {}
        for segment in rest:
            first = max(0, bisect.bisect_right(edges, segment.address) - 1)
            for index in range(first, min(bisect.bisect_left(edges, segment.end), len(edges) - 1)):
                touched.setdefault(index, []).append(clip(segment, edges[index], edges[index + 1]))
        sectors += [
            Sector(start=edges[index], size=bank.sectors[index], bank=bank, pieces=tuple(pieces))
            for index, pieces in touched.items()
        ]
        rest = outside(rest, [Region(start=bank.start, size=edges[-1] - bank.start)])
    return sorted(sectors, key=lambda sector: sector.start), rest
