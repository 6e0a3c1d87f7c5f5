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
from hilgate_console.transcript import UNHEARD, Dialect, Place, Transcript
from hilgate_console.watch import Watch
from hilgate_sdk import Call, Device, HilError, Position, Transport, now
from hilgate_sdk.ports import Lookback, Searching
from hilgate_sdk.sessions import CaptureSession, data_lost, device_lost

WAKE_S = 0.05  # how soon a wait sees that it is cancelled


class Consumed(NamedTuple):
    size: int
    data: bytes  # only if it was asked for


class Console(CaptureSession):
    def __init__(self, device: Device[Transport], fail_on: Sequence[str] = ()) -> None:
        super().__init__(device)
        self.journal, self.fail_on = self.capture.journal, tuple(fail_on)
        self.dialect = Dialect(device.config.encoding, device.config.prompt)
        self.place, self.tape = Place(), Tape(self.journal)
        self.decoder = codecs.getincrementaldecoder(self.dialect.encoding)("replace")
        self.watch = Watch(self.name, self.dialect, self.journal, fail_on) if fail_on else None
        self.watching = bool(fail_on)
        self.cleared: dict[object, Place] = {}  # how far each absence check has found nothing
        self._consumed = 0
        self._moving = threading.Lock()  # never held while waiting
        # Bytes that come before this time may be the rest of a line that began unheard.
        self._doubt_until = now() + self.capture.settle_s if self.capture.settle_s else None
        if device.supports(Lookback) and (before := device.able(Lookback).before_opening()):
            transcript = Transcript(self.dialect, self.place)
            transcript.feed(Piece("rx", 0.0, before, Position()))
            self.place, self._doubt_until = transcript.place(), None

    def find_first_line(self) -> None:
        """A line starts at the first byte only if the port was quiet for a moment before it."""
        with self._moving:
            until, self._doubt_until = self._doubt_until, None
            if until is not None and not self.journal.last_mark.record:
                time.sleep(max(0.0, until - now()))
                self.capture.sync()
                first = next(self.tape.pieces(Position(), self.journal.end, until, 1), None)
                if first and first.kind == "rx":
                    self.place = self.place._replace(tail=UNHEARD)

    @property
    def unread(self) -> int:
        return self.journal.received - self._consumed

    def consume(
        self, end: Position, limit: float = math.inf, *, keep: bool = False, answered: bool = False
    ) -> Consumed:
        """Move on to `end`, or by `limit` received bytes if that is nearer."""
        self.find_first_line()
        with self._moving:
            kept: list[bytes] = []
            transcript = self.transcribe(self.place, end, limit, kept if keep else None)
            self.answered |= answered
            if answered:  # so any echo has had its turn, and the next send replaces these
                for sent in transcript.echo.sent:
                    sent.time = 0.0
            if transcript.received and not keep:
                self.decoder.reset()
            self.place, self.position = transcript.place(), transcript.position
            self._consumed += transcript.received
        return Consumed(transcript.received, b"".join(kept))

    def transcribe(
        self, place: Place, end: Position, limit: float, kept: list[bytes] | None = None
    ) -> Transcript:
        transcript = Transcript(self.dialect, place)
        for piece in self.tape.pieces(place.position, end, limit=limit):
            transcript.forget_before(transcript.end)
            transcript.feed(piece)
            if kept is not None and piece.kind == "rx":
                kept.append(piece.data)
        return transcript

    def skip_backlog(self) -> None:
        super().skip_backlog()
        self.consume(self.position)

    def skip_to_mark(self) -> int:
        """Pass what came before the last reset or flash. Returns how many bytes that was."""
        self.find_first_line()
        self.capture.sync()
        mark = self.journal.last_mark
        return self.consume(mark).size if mark > self.position else 0

    def skip_to_send(self, start: Position) -> float:
        """Pass all before the first send that follows `start`. Returns the time of that."""
        sends = (p for p in self.tape.pieces(start, self.journal.end) if p.kind == "tx")
        send = next(sends, Piece("tx", now(), b"", start))
        self.consume(send.end)
        return send.time

    def skip_to_time(self, moment: float) -> None:
        end = self.position
        for piece in self.tape.pieces(end, self.journal.end, moment):
            end = piece.end
        self.consume(end)

    def require_hearing(self, device: Device[Any]) -> None:
        """Raise unless the port would have heard the board."""
        if device.supports(Searching) and (reason := device.able(Searching).deafness()):
            summary = f"{self.name} cannot hear the board, so its silence proves nothing: {reason}."
            hint = "Flash firmware that sets the port up as it starts, or correct the config."
            raise HilError("port_deaf", summary, [hint], device=self.name)

    def follow(
        self, call: Call, start: Position, deadline: float, *, drain: bool = False
    ) -> Iterator[Piece]:
        """All from `start` that arrives by `deadline`. With `drain`, all that was under way too."""
        position = start
        while True:
            call.deadline.check()
            if over := now() >= deadline:
                if drain:
                    self.drain()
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
        """Give errors the log's path."""
        try:
            yield
        except HilError as error:
            error.fields.setdefault("log_path", self.capture.log_path)
            raise

    def check_watch(self, ended: bool = False) -> None:
        if self.watch:
            self.watch.check(self.journal.end, ended)

    def check(self, device: Device[Any]) -> None:
        with self.telling():
            self.capture.sync()
            self.check_watch()
            super().check(device)

    def check_finally(self, call: Call, device: Device[Any]) -> None:
        with self.telling():
            if self.watching:
                self.require_hearing(device)
            super().check_finally(call, device)
            self.check_watch(ended=True)
