"""The drawings of the page: the run's lanes over time, and values against their limits."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from hilgate_evidence.events import Event
from hilgate_evidence.markup import Markup, tag
from hilgate_evidence.values import Measured, duration, number
from hilgate_sdk.run_report import Report, Span

Scale = Callable[[float], float]

_WIDTH, _LABELS, _LANE = 1040, 96, 30
_PLOT_WIDTH, _PLOT_HEIGHT = 320, 116
_CHARACTER = 6.8


def _scale(low: float, high: float, start: float, end: float) -> Scale:
    return lambda value: start + (end - start) * ((value - low) / ((high - low) or 1))


def _svg(width: int, height: int, label: str, *parts: object) -> Markup:
    return tag("svg", parts, viewBox=f"0 0 {width} {height}", role="img", aria_label=label)


def lanes(report: Report, events: Sequence[Event]) -> Markup:
    rows = {
        name: row for row, name in enumerate(dict.fromkeys(c.device for c in report.captures), 1)
    }
    total_s, bottom = max(report.elapsed_ms, 1) / 1000, (len(rows) + 1) * _LANE
    x = _scale(report.started, report.started + total_s, _LABELS, _WIDTH - 8)
    parts: list[object] = []
    for name, row in (("steps", 0), *rows.items()):
        top = row * _LANE
        parts += [
            tag("text.name", name[:13], x=0, y=top + 17),
            tag("rect.lane", x=_LABELS, y=top + 2, width=_WIDTH - 8 - _LABELS, height=22, rx=4),
        ]
    for seconds in _round_steps(total_s):
        at = x(report.started + seconds)
        label = f"{seconds * 1000:g} ms" if total_s < 1 else f"{seconds:g} s"
        parts += [
            tag("line.grid", x1=at, x2=at, y1=0, y2=bottom),
            tag("text.axis", label, x=at, y=bottom + 12, text_anchor="middle"),
        ]
    parts.append(_step_bars(report, x))
    for event in events:
        if event.until is not None:
            gapped = [row for name, row in rows.items() if event.device in ("", name)]
            parts += (_gap(x(event.time), x(event.until), row * _LANE) for row in gapped)
        elif event.kind != "step" and event.device in rows:
            top, height = {"tx": (4, 8), "rx": (13, 9)}.get(event.kind, (2, 22))
            y, title = rows[event.device] * _LANE + top, tag("title", event.text)
            parts.append(
                tag(f"rect.{event.kind}", title, x=x(event.time), y=y, width=2, height=height)
            )
    return _svg(_WIDTH, bottom + 16, "Steps and traffic over time", parts)


def _gap(left: float, right: float, top: int) -> list[Markup]:
    """So that traffic which the page leaves out does not look like silence."""
    line = tag("line.gap", x1=left, x2=right, y1=top + 18, y2=top + 18)
    label = tag(
        "text.axis", "only in the log", x=(left + right) / 2, y=top + 13, text_anchor="middle"
    )
    return [line, label] if right - left > 100 else [line]


def _round_steps(total: float) -> Iterator[float]:
    unit = 10 ** math.floor(math.log10(total / 8))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= total / 8)
    return (count * step for count in range(int(total * 0.98 / step) + 1))


def _step_bars(report: Report, x: Scale) -> Iterator[Markup]:
    for step in report.steps:
        for execution in step.executions:
            left = x(execution.started)
            width = max(2.0, x(execution.started + execution.elapsed_ms / 1000) - left - 1)
            title = tag("title", f"{step.number} {step.action}, {duration(execution.elapsed_ms)}")
            yield tag(f"rect.bar.{step.verdict}", title, x=left, y=2, width=width, height=22, rx=3)
            labels = (f"{step.number} {step.action}", step.number)
            if fitting := [text for text in labels if len(text) * _CHARACTER + 8 < width]:
                yield tag("text.on-bar", fitting[0], x=left + 5, y=17)


def plot(values: Measured, spans: Sequence[Span]) -> Markup:
    limits = (values.limits.min, values.limits.max) if values.limits else ()
    low, high = min((values.min, *limits)), max((values.max, *limits))
    margin = (high - low) * 0.14 or abs(high) * 0.1 or 1
    if values.count == 1:
        return _gauge(values, limits, _scale(low - margin, high + margin, 0, _PLOT_WIDTH))
    labels = {value: f"{value:.10g}" for value in limits or (low, high)}
    left = 10 + _CHARACTER * max(map(len, labels.values()))
    y = _scale(low - margin, high + margin, _PLOT_HEIGHT - 16, 0)
    x = _scale(spans[0].first_run, spans[-1].first_run, left + 6, _PLOT_WIDTH - 8)
    parts: list[object] = []
    if limits:
        top, height = y(limits[1]), max(1.0, y(limits[0]) - y(limits[1]))
        parts.append(tag("rect.band", x=left, y=top, width=_PLOT_WIDTH - left, height=height))
    for value, label in labels.items():
        parts.append(tag("text.axis", label, x=left - 6, y=y(value) + 4, text_anchor="end"))
    last_run = spans[-1].first_run + spans[-1].count - 1
    parts += [
        tag("text.axis", f"run {spans[0].first_run:,}", x=left, y=_PLOT_HEIGHT - 2),
        tag("text.axis", f"{last_run:,}", x=_PLOT_WIDTH, y=_PLOT_HEIGHT - 2, text_anchor="end"),
        tag(
            "polyline.mean", points=" ".join(f"{x(s.first_run):.1f},{y(s.mean):.1f}" for s in spans)
        ),
    ]
    for span in spans:
        at = x(span.first_run)
        if span.min != span.max:
            parts.append(tag("line.spread", x1=at, x2=at, y1=y(span.min), y2=y(span.max)))
        for value in {span.min, span.max}:
            if len(spans) <= 40 or _is_outside(value, values):
                parts.append(_dot(value, values, at, y(value), 2.6))
    return _svg(_PLOT_WIDTH, _PLOT_HEIGHT, f"{values.count} values, {values}", parts)


def _gauge(values: Measured, limits: Sequence[float], x: Scale) -> Markup:
    parts = [tag("rect.lane", x=0, y=10, width=_PLOT_WIDTH, height=14, rx=7)]
    if limits:
        width = max(1.0, x(limits[1]) - x(limits[0]))
        parts.append(tag("rect.band", x=x(limits[0]), y=10, width=width, height=14))
    parts += [tag("text.axis", f"{v:.10g}", x=x(v), y=40, text_anchor="middle") for v in limits]
    parts.append(_dot(values.min, values, x(values.min), 17, 6))
    return _svg(_PLOT_WIDTH, 44, f"The value {values}", parts)


def _is_outside(value: float, values: Measured) -> bool:
    return values.limits is not None and value not in values.limits


def _dot(value: float, values: Measured, x: float, y: float, radius: float) -> Markup:
    title = tag("title", number(value))
    if _is_outside(value, values):
        return tag("circle.outside", title, cx=x, cy=y, r=max(radius, 4))
    return tag("circle.inside", title, cx=x, cy=y, r=radius)
