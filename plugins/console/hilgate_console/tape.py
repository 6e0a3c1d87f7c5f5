"""Reading a journal in pieces whose size suits the distance already covered."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator
from typing import NamedTuple

from hilgate_sdk import Journal, Position, Record

FIRST_PIECE_BYTES = 1 << 9
MAX_PIECE_BYTES = 1 << 16


class Piece(NamedTuple):
    """One event, or a run of received bytes with the time of its last."""

    kind: str
    time: float
    data: bytes
    end: Position


class Tape:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._batch: list[Record] = []  # kept, as step after step may start within it

    def pieces(
        self, start: Position, end: Position, deadline: float = math.inf, limit: float = math.inf
    ) -> Iterator[Piece]:
        """What lies between two positions, up to a time and up to `limit` received bytes."""
        run, size, last = bytearray(), FIRST_PIECE_BYTES, (0.0, start)
        for record in self._records(start, end):
            if record.time > deadline or limit <= 0:
                break
            if record.kind != "rx":
                if run:
                    yield Piece("rx", last[0], bytes(run), last[1])
                    run.clear()
                yield Piece(record.kind, record.time, record.data, record.end)
                continue
            taken, length = 0, len(record.data)
            if record.start.record == end.record:
                length = end.skip - record.start.skip
            while taken < length and limit > 0:
                count = int(min(length - taken, size - len(run), limit))
                run += record.data[taken : taken + count]
                taken, limit = taken + count, limit - count
                last = record.time, record.after(taken)
                if len(run) == size:
                    yield Piece("rx", last[0], bytes(run), last[1])
                    run, size = bytearray(), min(2 * size, MAX_PIECE_BYTES)
        if run:
            yield Piece("rx", last[0], bytes(run), last[1])

    def _records(self, position: Position, end: Position) -> Iterator[Record]:
        while position < end:
            batch = self._batch
            if not (batch and batch[0].start <= position < batch[-1].end):
                self._batch = batch = self.journal.read(position)
                if not batch or batch[0].kind == "gone":  # nothing follows, and it is no run
                    yield from batch[:1]
                    return
            first = bisect.bisect_right(batch, position, key=lambda each: each.start) - 1
            for index in range(first, len(batch)):
                record = batch[index]
                if position > record.start:
                    data = record.data[position.skip - record.start.skip :]
                    record = record._replace(data=data, start=position)
                if position >= end:
                    return
                yield record
                position = record.end
