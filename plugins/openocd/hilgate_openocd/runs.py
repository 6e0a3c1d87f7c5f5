"""Turning segments into the runs that OpenOCD erases and writes, one command each."""

from __future__ import annotations

from collections.abc import Sequence

from hilgate_sdk import FlashBank, Segment
from hilgate_sdk.sectors import by_sector, clip, filled, outside

WRITE_ALIGNMENT = 32  # the widest flash word; not every driver pads to its own


def write_runs(
    segments: Sequence[Segment], banks: Sequence[FlashBank]
) -> list[tuple[Segment, FlashBank]]:
    """What to write, in order: neighbours joined, and no flash word written twice."""
    runs, rest = [], list(segments)
    for bank in sorted(banks, key=lambda bank: bank.start):
        sectors, loose = by_sector(rest, [bank])
        groups = [list(sector.pieces) for sector in sectors]
        if not bank.sectors:
            groups = [[piece] for s in loose if (piece := clip(s, bank.start, bank.end)).data]
        width = 1 if bank.role == "otp" else WRITE_ALIGNMENT
        spans: list[tuple[int, int, list[Segment]]] = []
        for pieces in groups:
            start = max(bank.start, pieces[0].address - pieces[0].address % width)
            end = min(bank.end, pieces[-1].end + -pieces[-1].end % width)
            if spans and start <= spans[-1][1]:
                start, _, earlier = spans.pop()
                earlier += pieces
                pieces = earlier
            spans.append((start, end, pieces))
        runs += [(filled(p, start, end, bank.erased_value), bank) for start, end, p in spans]
        rest = outside(rest, [bank])
    return runs
