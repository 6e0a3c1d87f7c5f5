"""An open bus: its reader's place, the frames that fail a run, and what is sent periodically."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from hilgate_can.matching import Finding, Matcher
from hilgate_can.periodic import Repeater
from hilgate_can.records import frame_of, judged_records, require_whole, show
from hilgate_sdk import Bus, Device, Frame, HilError, Journal, Position, Record, Unmet
from hilgate_sdk.sessions import CaptureSession, already_open, between, data_lost


class BusSession(CaptureSession):
    def __init__(self, bus: Device[Bus]) -> None:
        super().__init__(bus)
        self.cleared: dict[str, Position] = {}  # how far each absence check has found nothing
        self.repeaters: dict[tuple[int, bool], Repeater] = {}
        self.closed = False
        self.sending = threading.Lock()  # for `repeaters` and `closed`
        self.reading = threading.Lock()  # for `position`; never held while waiting
        self._forbidden: Sequence[Matcher] = ()
        self._watched = self._watched_from = Position()
        self._watching = threading.Lock()

    @property
    def fresh(self) -> Position:
        """Where a verdict starts: after what was consumed, and after the last reset."""
        return max(self.position, self.capture.journal.last_mark)

    def consume(self, end: Position) -> None:
        with self.reading:
            self.position = max(self.position, end)

    def forbid(self, matchers: Sequence[Matcher], already_active: bool) -> None:
        with self._watching:
            if not already_active:
                self._forbidden, self.watching = matchers, bool(matchers)
                self._watched = self._watched_from = self.position
            elif matchers and _written(matchers) != _written(self._forbidden):
                raise already_open(self.name)

    def watched(self) -> dict[str, Any]:
        """What `replay_watch` needs."""
        bases = [matcher.basis() for matcher in self._forbidden]
        return {"start": list(self._watched_from), "fail_on": bases}

    def watch(self) -> None:
        """Raise for what has been recorded by now that fails a run."""
        if stopped := self.stopped_by_itself():
            hint = "The board has missed its stimulus: remove the cause, then run it again."
            raise HilError("can_periodic_stopped", stopped, [hint], device=self.name)
        if self.capture.lost_bytes:  # nothing is recorded any more, so no verdict can tell
            raise data_lost(self.name, self.capture.loss or "the capture is full")
        if self._forbidden:
            self._scan()

    def check(self, device: Device[Any]) -> None:
        super().check(device)
        self.watch()
        self._scan()

    def _scan(self) -> None:
        journal = self.capture.journal
        with self._watching:
            for record in between(journal, self._watched, journal.end):
                require_whole(record, self.name)
                for matcher in self._forbidden:
                    if found := forbidden(record, matcher):
                        raise self._seen(record, matcher, found[0])
                self._watched = record.end

    def _seen(self, record: Record, matcher: Matcher, frame: Frame) -> Unmet:
        return Unmet(
            "fail_on_matched",
            f"{self.name} carried {record.data.decode()}, and fail_on names {matcher}.",
            ["The board reported a fault: read the log up to this frame."],
            device=self.name,
            frame=show(frame),
            log_path=self.capture.log_path,
        )

    def stopped_by_itself(self) -> str | None:
        for repeater in list(self.repeaters.values()):
            if repeater.failure:
                return f"Periodic sending of id {repeater.frame.id:#x} stopped: {repeater.failure}"
        return None

    def close(self, device: Device[Any]) -> None:
        with self.sending:
            self.closed = True
            for repeater in self.repeaters.values():
                repeater.stop()


def _written(matchers: Sequence[Matcher]) -> list[dict[str, Any]]:
    return [{"comparator": each.comparator.written(), **each.basis()} for each in matchers]


def replay_watch(step: Any, result: Mapping[str, Any], journal: Journal) -> bool:
    if not step.fail_on:
        return True
    judged = {**result["judged"], "end": journal.end}
    pairs = zip(step.fail_on, judged["fail_on"], strict=True)
    matchers = [Matcher.recorded(comparator, basis) for comparator, basis in pairs]
    try:
        for record in judged_records(journal, judged):
            require_whole(record, "")
            if any(forbidden(record, matcher) for matcher in matchers):
                return False
    except HilError:
        return False
    return True


def forbidden(record: Record, matcher: Matcher) -> tuple[Frame, Finding] | None:
    """The record's frame if it matches, or is too short to show that it does not."""
    if record.kind == "rx" and record.data.startswith(matcher.prefix):
        frame = frame_of(record)
        finding = matcher.judge(frame)
        if finding and (finding.miss is None or finding.unreadable):
            return frame, finding
    return None


def session_of(bus: Device[Bus]) -> BusSession:
    return bus.require_session(BusSession, "can_session_start")
