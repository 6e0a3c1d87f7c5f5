"""What a run keeps of its steps and captures, in memory that does not grow with its length."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from hilgate_plans.model import Step
from hilgate_sdk import Capture
from hilgate_sdk.run_report import MAX_VALUE, CaptureLog, Execution, Span, StepReport, Verdict

KEPT_AT_EACH_END = 5
MAX_SPANS = 200
SPARE_CAPTURES = 64


class StepRecord:
    """Keeps the first and last runs of a step, and those with its lowest and highest value."""

    def __init__(self, step: Step, route: str, inner: list[StepRecord]) -> None:
        self.step, self.route, self.inner = step, route, inner
        self.verdict: Verdict = "skipped"
        self.runs = 0
        self._elapsed_ms = 0.0
        self._first: list[Execution] = []
        self._last: deque[Execution] = deque(maxlen=KEPT_AT_EACH_END)
        self._extremes: list[tuple[float, Execution]] = []
        self._spans: list[Span] = []
        self._span_length = 1

    def add(self, execution: Execution, verdict: Verdict) -> None:
        self.verdict = verdict
        self.runs += 1
        self._elapsed_ms += execution.elapsed_ms
        (self._first if self.runs <= KEPT_AT_EACH_END else self._last).append(execution)
        value = execution.result.get("captured_value")
        if type(value) in (int, float) and value is not None and abs(value) < MAX_VALUE:
            lowest, highest = self._extremes or [(value, execution)] * 2
            self._extremes = [
                (value, execution) if value < lowest[0] else lowest,
                (value, execution) if value > highest[0] else highest,
            ]
            self._add_span(Span(first_run=self.runs, count=1, min=value, max=value, mean=value))

    def _add_span(self, span: Span) -> None:
        spans = self._spans
        if spans and spans[-1].count < self._span_length:
            spans[-1] = _joined(spans[-1], span)
            return
        if len(spans) == MAX_SPANS:
            spans[:] = map(_joined, spans[::2], spans[1::2])
            self._span_length *= 2
        spans.append(span)

    def kept(self) -> list[Execution]:
        executions = (*self._first, *(each for _, each in self._extremes), *self._last)
        return sorted({e.iteration: e for e in executions}.values(), key=lambda e: e.iteration)

    def report(self) -> StepReport:
        return StepReport(
            number=self.step.number,
            line=self.step.line,
            action=self.step.action,
            route=self.route,
            arguments=self.step.keys,
            verdict=self.verdict,
            runs=self.runs,
            elapsed_ms=round(self._elapsed_ms, 3),
            values=self._spans,
            executions=self.kept(),
            steps=[record.report() for record in self.inner],
        )


def _joined(first: Span, second: Span) -> Span:
    count = first.count + second.count
    return Span(
        first_run=first.first_run,
        count=count,
        min=min(first.min, second.min),
        max=max(first.max, second.max),
        mean=first.mean + (second.mean - first.mean) * second.count / count,
    )


def _logs_in_use(records: Iterable[StepRecord]) -> set[object]:
    paths: set[object] = set()
    for record in records:
        paths |= {each.result.get("log_path") for each in record.kept()}
        paths |= _logs_in_use(record.inner)
    return paths


class Captures:
    """The run's capture logs. Of very many, only those that a kept execution names."""

    def __init__(self, records: list[StepRecord]) -> None:
        self._records = records
        self._seen: dict[str, tuple[str, Capture]] = {}
        self._limit = SPARE_CAPTURES

    def note(self, device: str, capture: Capture) -> None:
        if len(self._seen) >= self._limit:
            wanted = _logs_in_use(self._records)
            self._seen = {p: e for p, e in self._seen.items() if p in wanted or not e[1].failure}
            self._limit = 2 * len(self._seen) + SPARE_CAPTURES
        self._seen[capture.log_path] = (device, capture)

    def logs(self) -> list[CaptureLog]:
        return [
            CaptureLog(
                device=device,
                path=path,
                complete=capture.failure is not None,  # nothing is recorded after its end
                sha256=capture.log_sha256,
            )
            for path, (device, capture) in self._seen.items()
        ]
