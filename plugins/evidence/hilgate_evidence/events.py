"""What happened in a run, in order: its steps, and the lines and frames of its captures."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator

import attrs

from hilgate_evidence.markup import shortened
from hilgate_evidence.reading import Evidence
from hilgate_sdk import Bus, Frame, Journal, Position, Record, Refused
from hilgate_sdk.run_report import CaptureLog, Execution, StepReport, walk

# Of a long log only both ends are read, so a page costs the same for any capture.
END_BYTES = 1 << 19
EVENTS_AT_EACH_END = 500
MAX_TEXT = 400
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@attrs.frozen
class Event:
    time: float
    kind: str  # that of a journal's record, "step", or "gap" for what is left out
    device: str
    text: str
    step: StepReport | None = None
    execution: Execution | None = None
    until: float | None = None  # the end of a gap


def run_events(evidence: Evidence) -> list[Event]:
    report = evidence.report
    ran = [
        (each, step) for step in walk(report.steps) if not step.steps for each in step.executions
    ]
    ran.sort(key=lambda pair: pair[0].started)
    events = [Event(each.started, "step", step.route, "", step, each) for each, step in ran]
    edges = [-math.inf, report.started]  # a time after an even one of these is not shown
    for (before, _), (after, _) in itertools.pairwise(ran):
        if (skipped := after.ordinal - before.ordinal - 1) > 0:
            edges += [before.started + before.elapsed_ms / 1000, after.started]
            text = f"{skipped:,} more steps passed"
            events.append(Event(edges[-2], "gap", "", text, until=after.started))
    edges.append(report.started + report.elapsed_ms / 1000)
    for capture in report.captures:
        with contextlib.suppress(Refused, ValueError):  # the page tells of an unreadable log
            events += _traffic(evidence, capture, edges)
    return sorted(events, key=lambda event: event.time)


def _traffic(evidence: Evidence, capture: CaptureLog, edges: list[float]) -> list[Event]:
    is_bus = evidence.report.devices.get(capture.device, {}).get("kind") == Bus.kind
    read = _frames if is_bus else _lines

    def shown(block: bytes) -> list[Event]:
        records = _records(block.split(b"\n")[:-1])
        return [
            Event(time, kind, capture.device, shortened(text, MAX_TEXT))
            for time, kind, text in read(records)
            if bisect.bisect(edges, time) % 2 == 0
        ]

    with evidence.open_log(capture.path) as log:
        size = os.fstat(log.fileno()).st_size
        if size <= 2 * END_BYTES:
            first = shown(log.read())
            if len(first) <= 2 * EVENTS_AT_EACH_END:
                return first
            last = first
        else:
            first = shown(log.read(END_BYTES))
            log.seek(size - END_BYTES)
            last = shown(log.read(END_BYTES).partition(b"\n")[2])
    first, last = first[:EVENTS_AT_EACH_END], last[-EVENTS_AT_EACH_END:]
    start, end = first[-1].time if first else edges[1], last[0].time if last else edges[-1]
    note = Event(start, "gap", capture.device, f"the log of {capture.device} has more", until=end)
    return [*first, note, *last]


def _records(lines: Iterable[bytes]) -> Iterator[Record]:
    with contextlib.closing(Journal.from_log(lines)) as journal:
        position = Position()
        while batch := journal.read(position):
            yield from batch
            position = batch[-1].end


def _lines(records: Iterable[Record]) -> Iterator[tuple[float, str, str]]:
    """Each line at the time of its last byte. Whatever else happens also ends a line."""
    for kind, group in itertools.groupby(records, lambda record: record.kind):
        for chunks in [list(group)] if kind == "rx" else ([record] for record in group):
            ends = list(itertools.accumulate(len(chunk.data) for chunk in chunks))
            for line in _LINE.finditer(b"".join(chunk.data for chunk in chunks)):
                text = line[0].rstrip(b"\r\n").decode(errors="backslashreplace")
                if text or kind != "rx":
                    yield (
                        chunks[bisect.bisect_left(ends, line.end())].time,
                        kind,
                        _COLOUR.sub("", text),
                    )


def _frames(records: Iterable[Record]) -> Iterator[tuple[float, str, str]]:
    for record in records:
        text = record.data.decode(errors="backslashreplace")
        if record.kind in ("rx", "tx"):
            text = frame_text(Frame.decode(record.data))
        yield record.time, record.kind, text


def frame_text(frame: Frame) -> str:
    if frame.error:
        return f"error frame: {frame.error}"
    data = "remote" if frame.rtr else f"[{len(frame.data)}]  {frame.data.hex(' ')}"
    return f"0x{frame.id:0{8 if frame.extended else 3}x}{' FD' * frame.fd}  {data}"
