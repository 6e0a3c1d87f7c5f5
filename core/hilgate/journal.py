"""All that happened on one port or bus, in order, kept on disk for readers that hold positions."""

from __future__ import annotations

import json
import struct
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple, get_args

FORMAT_VERSION = 1

# rx and tx carry data. The others carry a reason: a reset or flash (mark), data that is missing
# (lost), a device that dropped out during a reset (down) and came back (up), or one that is gone.
Kind = Literal["rx", "tx", "mark", "lost", "down", "up", "gone"]
Event = tuple[Kind, float, bytes]

_KINDS: tuple[Kind, ...] = get_args(Kind)
_HEADER = struct.Struct("<BdI")
_BATCH_BYTES = 1 << 18


class Position(NamedTuple):
    """A place between two bytes. Positions compare in the order of events."""

    record: int = 0
    skip: int = 0


class Record(NamedTuple):
    kind: Kind
    time: float
    data: bytes
    start: Position

    def after(self, count: int) -> Position:
        """The position once `count` bytes of this record are consumed."""
        record, skip = self.start
        if count < len(self.data):
            return Position(record, skip + count)
        return Position(record + _HEADER.size + skip + len(self.data))

    @property
    def end(self) -> Position:
        return self.after(len(self.data))


def log_line(event: Event) -> str:
    """One line of a log file: `{"t": 1.5, "rx": "text"}`, or `rx_hex` if it is no text."""
    kind, time, data = event
    try:
        return f'{{"t":{time:.6f},"{kind}":{json.dumps(data.decode())}}}\n'
    except UnicodeDecodeError:
        return f'{{"t":{time:.6f},"{kind}_hex":"{data.hex()}"}}\n'


class Journal:
    def __init__(self, folder: Path | None = None) -> None:
        import tempfile

        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._changed = threading.Condition()
        self._unwritten: list[Record] = []
        self.end = Position()
        self.last_mark = Position()  # just after the latest one
        self.received = 0  # bytes in rx records

    @classmethod
    def from_log(cls, lines: Iterable[bytes]) -> Journal:
        """Rebuild a journal, with the positions that it had, from its log. Raises ValueError."""
        journal = cls()
        try:
            for line in lines:
                entry = json.loads(line)
                if "format" not in entry:
                    time = float(entry.pop("t"))
                    [(key, value)] = entry.items()
                    data = bytes.fromhex(value) if key.endswith("_hex") else value.encode()
                    journal.append([(key.removesuffix("_hex"), time, data)])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            journal.close()
            raise ValueError(f"not a capture log: {error}") from None
        return journal

    def append(self, events: Iterable[Event]) -> None:
        """Add events. On a full disk, the journal ends with `gone` and this raises OSError."""
        with self._changed:
            if self._unwritten:
                raise OSError("the capture has ended")
            block, mark, received = bytearray(), self.last_mark, 0
            for kind, time, data in events:
                # Rounded as in the log, so that a replay judges the very same times.
                block += _HEADER.pack(_KINDS.index(kind), round(time, 6), len(data)) + data
                received += len(data) if kind == "rx" else 0
                if kind == "mark":
                    mark = Position(self.end.record + len(block))
            self._changed.notify_all()
            try:
                self._file.seek(self.end.record)
                if self._file.write(block) != len(block):
                    raise OSError("the disk is full")
            except OSError as error:
                reason = f"its capture cannot be stored: {error}".encode()
                self._unwritten = [Record("gone", time, reason, self.end)]
                self.end = self._unwritten[0].end
                raise
            self.end = Position(self.end.record + len(block))
            self.last_mark = mark
            self.received += received

    def read(self, position: Position, wait_s: float = 0.0) -> list[Record]:
        """The next batch of records from `position`, waiting up to `wait_s` if there are none."""
        with self._changed:
            if wait_s and position >= self.end:
                self._changed.wait(wait_s)
            if position >= self.end:
                return []
            stored = self._unwritten[0].start if self._unwritten else self.end
            if position >= stored:
                return list(self._unwritten)
            self._file.seek(position.record)
            first = _HEADER.size + _HEADER.unpack(self._file.read(_HEADER.size))[2]
            self._file.seek(position.record)
            block = self._file.read(min(max(first, _BATCH_BYTES), stored.record - position.record))
        records, offset, skip = [], 0, position.skip
        while offset + _HEADER.size <= len(block):
            kind, time, size = _HEADER.unpack_from(block, offset)
            body = offset + _HEADER.size
            if body + size > len(block):
                break
            start = Position(position.record + offset, skip)
            records.append(Record(_KINDS[kind], time, block[body + skip : body + size], start))
            offset, skip = body + size, 0
        return records

    def close(self) -> None:
        """Free the disk space. A reader that still waits finds that the device is gone."""
        with self._changed:
            self._unwritten = [Record("gone", 0.0, b"its session was closed", Position())]
            self.end = Position(1 << 62)
            self._file.close()
            self._changed.notify_all()
