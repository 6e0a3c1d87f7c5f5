"""A bus's capture as frames: following it live, reading it again, and showing a frame."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from hilgate_can.dbc import Dbc
from hilgate_sdk import Capture, Deadline, Frame, HilError, Journal, Position, Record
from hilgate_sdk.can import BUS_OFF
from hilgate_sdk.sessions import between, data_lost, device_lost

_BUS_OFF = Frame(0, error=BUS_OFF).encode()


def judged_records(journal: Journal, judged: Mapping[str, Any]) -> Iterator[Record]:
    start, end = Position(*judged["start"]), Position(*judged["end"])
    if not start <= end <= journal.end:
        raise data_lost("the log", "it ends before the step did")
    return between(journal, start, end)


class Following:
    """The records from `start` on, as they come, for `seconds`. `end` is how far they were read."""

    def __init__(
        self,
        capture: Capture,
        start: Position,
        seconds: float,
        deadline: Deadline,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> None:
        self.start = self.end = start
        self._capture, self._seconds, self._deadline = capture, seconds, deadline
        self._meanwhile = meanwhile

    def __iter__(self) -> Iterator[Record]:
        journal = self._capture.journal
        for pause in self._deadline.slices(self._seconds):
            for record in journal.read(self.end, pause):
                self.end = record.end
                yield record
            self._meanwhile()
        self._capture.catch_up()
        for record in between(journal, self.end, journal.end):
            self._deadline.check()
            self.end = record.end
            yield record

    def span(self) -> dict[str, Any]:
        return {"start": list(self.start), "end": list(self.end)}


def require_whole(record: Record, bus: str) -> None:
    """Raise if this record says that frames may be missing from the capture."""
    if record.kind == "rx":
        if record.data == _BUS_OFF:
            summary = f"The controller of {bus} went bus-off, so it missed what followed."
            causes = [
                "The bit rate differs from the board's: check both.",
                "The bus is shorted or not terminated: check the wiring, then restart the adapter.",
            ]
            raise HilError("can_bus_off", summary, causes, device=bus)
    elif record.kind == "gone":
        raise device_lost(bus, record.data.decode())
    elif record.kind == "lost":
        raise data_lost(bus, record.data.decode())


def frame_of(record: Record) -> Frame:
    return Frame.decode(record.data, record.time)


def show(frame: Frame, dbc: Dbc | None = None) -> dict[str, Any]:
    shown: dict[str, Any] = {
        "id": frame.id,
        "id_hex": hex(frame.id),
        "extended": frame.extended,
        "rtr": frame.rtr,
        "data_hex": frame.data.hex(),
        "dlc": len(frame.data),
    }
    if frame.fd:
        shown["fd"] = True
    if frame.time:
        shown["time"] = frame.time
    if dbc and (message := dbc.describing(frame)):
        shown |= {"message": message.name, "signals": message.decode(frame.data)}
    return shown


def count(frames: int | Sequence[object]) -> str:
    number = frames if isinstance(frames, int) else len(frames)
    return f"{number} frame{'s' * (number != 1)}"
