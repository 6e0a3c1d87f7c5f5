"""The three judgements on a stretch of capture: a frame came, none came, they came in time."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable
from typing import Any

from hilgate_can.matching import Finding, Matcher
from hilgate_can.records import count, frame_of, require_whole, show
from hilgate_can.session import forbidden
from hilgate_sdk import Frame, Record, Unmet
from hilgate_sdk.comparators import TIMING_HINT, Range, Timed

TAIL_FRAMES = 4
_SILENT = [
    "The firmware is not running, or sends nothing: check it with probe_target or its console.",
    "The bit rate, wiring or termination is wrong: compare the bus's config with the board.",
]


def expect(
    records: Iterable[Record],
    bus: str,
    matcher: Matcher,
    timing: Timed,
    stimulus: float | None,
    request: bytes | None = None,
) -> dict[str, Any]:
    """Find the first match, after the `request` if there is one. Raises `Unmet`."""
    if timing.timed and stimulus is None and request is None:
        timing.judge_time(0.0, None)
    # A cyclic message has matches from before the stimulus, and they are no answer to it.
    earliest = stimulus if timing.timed and stimulus else -math.inf
    misses = _Misses(matcher)
    for record in records:
        require_whole(record, bus)
        if request is not None:
            if record.kind == "tx" and record.data == request:
                earliest = stimulus = record.time
                request = None
        elif record.kind == "rx" and record.time >= earliest:
            frame = frame_of(record)
            finding = matcher.judge(frame)
            if finding and finding.miss is None:
                found = _evidence(frame, finding)
                try:
                    delay = timing.judge_time(record.time, stimulus)
                except Unmet as error:
                    error.fields |= found
                    raise
                return found if delay is None or delay < 0 else {**found, "delay_ms": delay}
            misses.add(frame, finding)
    raise misses.error(bus)


def _evidence(frame: Frame, finding: Finding) -> dict[str, Any]:
    decided = finding.value is not None and math.isfinite(finding.value)
    return {"frame": show(frame), **({"captured_value": finding.value} if decided else {})}


class _Misses:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._tail: collections.deque[Frame] = collections.deque(maxlen=TAIL_FRAMES)
        self._errors: collections.Counter[str] = collections.Counter()
        self._seen = 0
        self._nearest: tuple[Frame, Finding] | None = None
        self._namesake: Frame | None = None

    def add(self, frame: Frame, finding: Finding | None) -> None:
        if frame.error:
            self._errors[frame.error] += 1
            return
        self._seen += 1
        self._tail.append(frame)
        if finding is None:
            if frame.id == self._matcher.ids.id:
                self._namesake = frame
        elif self._nearest is None or finding.distance <= self._nearest[1].distance:
            self._nearest = frame, finding

    def error(self, bus: str) -> Unmet:
        fields: dict[str, Any] = {"frames_tail": [show(frame) for frame in self._tail]}
        summary = f"Expected {self._matcher}, but {bus} carried {count(self._seen)}"
        causes = _SILENT
        if self._seen:
            causes = ["The firmware sends something else: compare it with the expectation."]
        if self._nearest:
            frame, finding = self._nearest
            summary += f"; in the nearest, {finding.miss}"
            evidence = _evidence(frame, finding)
            fields |= {"nearest_miss": evidence.pop("frame"), **evidence}
        elif namesake := self._namesake:
            same_format = namesake.extended == self._matcher.ids.extended
            key = "rtr" if same_format else "extended"
            summary += f"; one had that id with {key}: {str(getattr(namesake, key)).lower()}"
            fields["nearest_miss"] = show(namesake)
        if self._errors:
            summary += f", and there were {self._errors.total()} error frames"
            fields["error_frames"] = dict(self._errors)
        return Unmet("comparator_unmet", f"{summary}.", causes, **fields)


def absent(records: Iterable[Record], bus: str, matcher: Matcher) -> None:
    for record in records:
        require_whole(record, bus)
        if found := forbidden(record, matcher):
            frame, finding = found
            doubt = f", and {finding.miss}" if finding.miss else ""
            raise Unmet(
                "comparator_unmet",
                f"Expected no {matcher}, but {bus} carried {record.data.decode()}{doubt}.",
                [
                    "The firmware sent it: read the log up to this frame.",
                    "It came before this step and was never read: set clear_rx_queue on the step.",
                ],
                **_evidence(frame, finding),
            )


def cyclic(
    records: Iterable[Record],
    bus: str,
    matcher: Matcher,
    window: tuple[float, float],
    period_ms: Range,
    max_jitter_ms: float | None,
) -> dict[str, Any]:
    """Measure the matches in the window. Raises `Unmet`."""
    seen, first, last, shortest, longest = 0, window[1], window[1], math.inf, 0.0
    for record in records:
        require_whole(record, bus)
        if (
            record.kind == "rx"
            and window[0] <= record.time <= window[1]
            and record.data.startswith(matcher.prefix)
            and (finding := matcher.judge(frame_of(record)))
            and finding.miss is None
        ):
            if seen:
                interval = (record.time - last) * 1000
                shortest, longest = min(shortest, interval), max(longest, interval)
            else:
                first = record.time
            seen, last = seen + 1, record.time
    if seen < 2:
        summary = f"{matcher} came {seen} times on {bus}, too few for a period."
        raise Unmet("period_unmet", summary, _SILENT, frames_seen=seen)
    mean = round((last - first) * 1000 / (seen - 1), 3)
    jitter = round(max(longest - mean, mean - shortest), 3)
    # A mean alone would pass a message that starts late, pauses or stops half-way.
    silence = round(max(longest, (first - window[0]) * 1000, (window[1] - last) * 1000), 3)
    allowed = period_ms.max + (period_ms.max if max_jitter_ms is None else max_jitter_ms)
    measured = {"captured_value": mean, "jitter_ms": jitter, "frames_seen": seen}
    if mean not in period_ms:
        fault = f"came every {mean:g} ms, not {period_ms} ms"
    elif max_jitter_ms is not None and jitter > max_jitter_ms:
        fault = f"had a jitter of {jitter:g} ms, above {max_jitter_ms:g} ms"
    elif silence > allowed:
        fault = f"stayed away for {silence:g} ms, above {allowed:g} ms"
    else:
        return measured
    raise Unmet("period_unmet", f"{matcher} {fault}.", [TIMING_HINT], **measured)
