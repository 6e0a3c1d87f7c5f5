"""A run as one HTML page, which runs no script and loads nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path

from hilgate_evidence.charts import lanes, plot
from hilgate_evidence.events import Event, run_events
from hilgate_evidence.failure import failure
from hilgate_evidence.markup import Markup, bullets, facts, json_block, tag
from hilgate_evidence.reading import Evidence, log_name
from hilgate_evidence.values import Measured, duration, measured
from hilgate_evidence.verification import OUTCOMES
from hilgate_sdk.run_report import Report, StepReport, walk

_HEAD = """<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">"""
_MARKS = {"passed": "✓", "failed": "✗", "stopped": "■", "skipped": "·"}
_DIRECTIONS = {"rx": "received", "tx": "sent", "mark": "restart"}


def render_page(evidence: Evidence, problems: Sequence[str]) -> str:
    report, events, error = evidence.report, run_events(evidence), evidence.report.error
    verdict = "unverified" if problems else OUTCOMES[report.outcome]
    style = Markup(Path(__file__).with_name("page.css").read_text("utf-8"))
    title = tag("title", f"{report.plan.name}: {verdict}")
    legend = [tag(f"span.key.{kind}", word) for kind, word in _DIRECTIONS.items()]
    cards = [_card(step, values) for step in walk(report.steps) if (values := measured(step))]
    body = tag(
        "main",
        _header(report, verdict),
        _section("This evidence does not hold", bullets(problems), "alert") if problems else None,
        _section("What went wrong", failure(report, error), "alert") if error else None,
        _section("Warnings", bullets(report.warnings)) if report.warnings else None,
        _section(["Timeline", tag("span.legend", legend)], lanes(report, events))
        if events
        else None,
        tag("div.cards", cards) if cards else None,
        _section("Steps", tag("div.steps", map(_step, walk(report.steps)))),
        _section("Log", tag("table.log", (_event(e, report) for e in events))) if events else None,
        _section("Provenance", facts(dict(_provenance(report)))),
        tag(
            "footer", "Check these files with ", tag("code", "hilgate evidence verify report.json")
        ),
    )
    head = tag("head", Markup(_HEAD), title, tag("style", style))
    return "<!doctype html>\n" + tag("html", head, tag("body", body), lang="en")


def _section(title: object, content: object, style: str = "plain") -> Markup:
    return tag(f"section.{style}", tag("h2", title), content)


def _header(report: Report, verdict: str) -> Markup:
    steps = report.steps
    started = datetime(1970, 1, 1, tzinfo=timezone.utc) + timedelta(seconds=report.started)
    told = [
        f"{sum(step.verdict == 'passed' for step in steps)} of {len(steps)} steps passed",
        duration(report.elapsed_ms),
        f"{started:%Y-%m-%d %H:%M:%S} UTC",
        *([f"commit {report.git['commit'][:10]}"] if "commit" in report.git else []),
        *(image.get("path", "") for image in report.images[:2]),
    ]
    return tag(
        "header",
        tag("h1", tag(f"span.verdict.{verdict}", verdict), report.plan.name),
        tag("p.facts", (tag("span", fact) for fact in told)),
    )


def _card(step: StepReport, values: Measured) -> Markup:
    limits = f"limits {values.limits}" if values.limits else None
    spread = f"{values.count:,} values, mean {values.mean:.6g}" if values.count > 1 else None
    return tag(
        f"figure.{step.verdict}",
        tag("figcaption", tag("b", f"Step {step.number}"), f" {step.action} on {step.route}"),
        tag("p.value", str(values), tag("small", " · ".join(filter(None, (spread, limits))))),
        plot(values, step.values),
    )


def _step(step: StepReport) -> Markup:
    last = step.executions[-1] if step.executions else None
    told = str((last.failure or last.result).get("summary", "")) if last else "not reached"
    record = {"line": step.line, "arguments": step.arguments}
    if last:
        record |= {"result": last.result, "fault": last.fault, "detail": last.detail}
    row = tag(
        "summary",
        tag("span.sign", _MARKS[step.verdict], title=step.verdict),
        tag("span.number", step.number),
        tag("span.action", step.action, style=f"padding-left:{step.number.count('.')}em"),
        tag("span.route", "" if step.route == "-" else step.route),
        tag("span.told", tag("b", f"{step.runs:,} runs. ") if step.runs > 1 else None, told),
        tag("span.time", duration(step.elapsed_ms) if last else ""),
    )
    return tag(f"details.{step.verdict}", row, json_block({k: v for k, v in record.items() if v}))


def _event(event: Event, report: Report) -> Markup:
    cells: list[object] = [f"{event.time - report.started:.4f} s", event.device.strip("-")]
    style = event.kind
    if (step := event.step) and (execution := event.execution):
        iteration = ".".join(map(str, execution.iteration))
        cells += [f"step {step.number}", step.action + (iteration and f", iteration {iteration}")]
        style += ".failed" if execution.failure else ""
    else:
        cells += [{**_DIRECTIONS, "gap": "⋮"}.get(event.kind, event.kind), event.text]
    return tag(f"tr.{style}", (tag("td", cell) for cell in cells))


def _provenance(report: Report) -> Iterator[tuple[str, str]]:
    yield "run", report.run
    if report.git:
        yield "commit", "  ".join(report.git.values())
    yield "plan", f"{report.plan.sha256}  {report.plan.path}"
    if report.plan.values:
        yield "values", "\n".join(f"{name}={text}" for name, text in report.plan.values.items())
    if report.images:
        yield "images", "\n".join(f"{i.get('sha256')}  {i.get('path')}" for i in report.images)
    yield "config", report.config_sha256
    if report.captures:
        yield "captures", "\n".join(f"{c.sha256}  {log_name(c.path)}" for c in report.captures)
    yield "devices", ", ".join(f"{n} ({d.get('plugin')})" for n, d in report.devices.items())
    yield "tools", ", ".join(" ".join(tool) for tool in report.tools.items())
    if seal := report.seal:
        yield "report", seal.sha256
        yield "audit chain", f"{seal.hash}  records {report.first_audit_seq} to {seal.seq}"
