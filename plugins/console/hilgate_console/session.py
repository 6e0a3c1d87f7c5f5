"""A session on a port: how far its reader has come, and waiting for more."""

from __future__ import annotations

import codecs
import contextlib
import math
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hilgate_console.tape import Piece, Tape
from hilgate_console.transcript import Dialect, Place, Transcript
from hilgate_console.watch import Watch
from hilgate_sdk import Call, Device, HilError, Position, Transport, now
from hilgate_sdk.sessions import CaptureSession, data_lost, device_lost

WAKE_S = 0.05  # how soon a wait sees that it is cancelled


class Consumed(NamedTuple):
    size: int
    data: bytes  # only if it was asked for


class Console(CaptureSession):
    def __init__(self, device: Device[Transport], fail_on: Sequence[str] = ()) -> None:
        super().__init__(device)
        self.name, self.journal = device.name, self.capture.journal
        self.debugger: str | None = device.config.debugger
        self.dialect = Dialect(device.config.encoding, device.config.prompt)
        self.place, self.tape = Place(), Tape(self.journal)
        self.decoder = codecs.getincrementaldecoder(self.dialect.encoding)("replace")
        self.watch = Watch(self.name, self.dialect, self.journal, fail_on) if fail_on else None
        self._consumed = 0
        self._moving = threading.Lock()  # never held while waiting
        self._told = False  # whether closing has nothing new to report

    @property
    def unread(self) -> int:
        return self.journal.received - self._consumed

    def consume(
        self, end: Position, limit: float = math.inf, *, keep: bool = False, answered: bool = False
    ) -> Consumed:
        """Move on to `end`, or by `limit` received bytes if that is nearer."""
        with self._moving:
            transcript, kept = Transcript(self.dialect, self.place), []
            for piece in self.tape.pieces(self.place.position, end, limit=limit):
                transcript.forget_before(transcript.end)
                transcript.feed(piece)
                kept += [piece.data] if keep and piece.kind == "rx" else []
            if answered:  # so any echo has had its turn, and the next send replaces these
                for sent in transcript.echo.sent:
                    sent.time = 0.0
            if transcript.received and not keep:
                self.decoder.reset()
            self.place, self.position = transcript.place(), transcript.position
            self._consumed += transcript.received
        return Consumed(transcript.received, b"".join(kept))

    def skip_backlog(self) -> None:
        super().skip_backlog()
        self.consume(self.position)

    def skip_to_mark(self) -> int:
        """Pass what came before the last reset or flash. Returns how many bytes that was."""
        self.capture.sync()
        mark = self.journal.last_mark
        return self.consume(mark).size if mark > self.position else 0

    def skip_to_send(self, start: Position) -> None:
        """Pass all before the first send that follows `start`."""
        sends = (p.end for p in self.tape.pieces(start, self.journal.end) if p.kind == "tx")
        self.consume(next(sends, start))

    def follow(
        self, call: Call, start: Position, deadline: float, *, drain: bool = False
    ) -> Iterator[Piece]:
        """All from `start` that arrives by `deadline`. With `drain`, all that was under way too."""
        position = start
        while True:
            call.deadline.check()
            if over := now() >= deadline:
                if drain:
                    time.sleep(self.capture.settle_s)
                self.capture.sync()
            for piece in self.tape.pieces(
                position, self.journal.end, math.inf if drain else deadline
            ):
                yield piece
                position = piece.end
                call.deadline.check()
            self.check_watch()
            if self.capture.failure and position >= self.journal.end:
                raise device_lost(self.name, self.capture.failure)
            if self.capture.lost_bytes and position >= self.journal.end:  # nothing more is recorded
                raise data_lost(self.name, str(self.capture.loss))
            if over:
                return
            if (pause := min(WAKE_S, deadline - now(), call.deadline.remaining())) > 0:
                self.journal.read(position, pause)

    @contextlib.contextmanager
    def telling(self) -> Iterator[None]:
        """Give errors the log's path, and keep closing from reporting them a second time."""
        try:
            yield
        except HilError as error:
            error.fields.setdefault("log_path", self.capture.log_path)
            self._told |= error.error_type in ("data_lost", "device_lost")
            raise

    def check_watch(self, ended: bool = False) -> None:
        try:
            if self.watch:
                self.watch.check(self.journal.end, ended)
        except HilError:
            self._told = True
            raise

    def check(self, device: Device[Any]) -> None:
        with self.telling():
            self.capture.sync()
            self.check_watch()
            super().check(device)

    def check_finally(self, device: Device[Any]) -> None:
        self._told = True
        if self.watch:
            time.sleep(self.capture.settle_s)
        self.check(device)
        with self.telling():
            self.check_watch(ended=True)

    def close(self, device: Device[Any]) -> None:
        if self.watch and not self._told:
            self.check_finally(device)
