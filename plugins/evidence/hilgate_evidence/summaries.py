"""The summaries for a pull request. They name no hardware and no path outside the workspace."""

from __future__ import annotations

import os
import re
from typing import Any

from hilgate_evidence.values import duration, measured
from hilgate_evidence.verification import OUTCOMES
from hilgate_sdk import Unmet
from hilgate_sdk.run_report import Report, StepReport, walk
from hilgate_sdk.text import printable

FORMAT_VERSION = 1
MAX_ROWS = 200
MAX_QUOTED = 2000
_MARKS = {"passed": "✅", "failed": "❌", "stopped": "⏹️", "skipped": "⏭️", "refused": "⛔"}


def run_summary(report: Report, holds: bool) -> dict[str, Any]:
    error, variables = report.error or {}, os.environ
    summary = {
        "format": FORMAT_VERSION,
        "outcome": report.outcome if holds else "unverified",
        "plan": {key: getattr(report.plan, key) for key in ("name", "path", "sha256")},
        "firmware": {
            "repository": variables.get("GITHUB_REPOSITORY") or variables.get("CI_PROJECT_PATH"),
            "commit": report.git.get("commit"),
            "ref": report.git.get("ref"),
            "images": report.images,
        },
        "tools": report.tools,
        "bench": {
            "config_digest": report.config_sha256,
            "digest_algorithm": "sha256",
            "devices": report.devices,
        },
        "run": {
            "id": report.run,
            "failed_step": error.get("failed_step"),
            "error_type": error.get("error_type"),
            "cleanup_ok": error.get("error_type") != "cleanup_failed",
            "audit_ok": report.seal is not None,
            "recovery": report.recovery and report.recovery.outcome,
            "report_sha256": report.seal and report.seal.sha256,
        },
    }
    return _known(summary)


def _known(facts: dict[str, Any]) -> dict[str, Any]:
    return {k: _known(v) if isinstance(v, dict) else v for k, v in facts.items() if v is not None}


def markdown_summary(report: Report, holds: bool) -> str:
    verdict = OUTCOMES[report.outcome]
    title = f"{_MARKS[verdict]} {_code(report.plan.name)}: {verdict}"
    if not holds:
        title = f"⚠️ {_code(report.plan.name)}: the evidence does not hold"
    steps = list(walk(report.steps))
    shown = steps if len(steps) <= MAX_ROWS else [s for s in steps if s.failure or s.values]
    facts = [
        *([f"Commit {_code(report.git['commit'])}"] if "commit" in report.git else []),
        f"Plan {_code(report.plan.path)}, SHA-256 {_code(report.plan.sha256[:16])}",
        *(
            f"Image {_code(image.get('path', ''))}, SHA-256 {_code(image.get('sha256', '')[:16])}"
            for image in report.images
        ),
        "Tools " + ", ".join(_code(" ".join(tool)) for tool in report.tools.items()),
    ]
    if seal := report.seal:
        facts.append(f"Audit record {seal.seq}, report SHA-256 {_code(seal.sha256[:16])}")
    lines = [
        f"## {title}\n",
        *_failure(report),
        "| Step | Device | Action | Verdict | Value | Limits | Time |",
        "| --- | --- | --- | --- | --- | --- | --- |",
        *map(_row, shown[-MAX_ROWS:]),
        *([f"\nOf {len(steps)} steps, the rest are in the report."] if shown is not steps else []),
        "",
        *(f"- {fact}" for fact in facts),
    ]
    return "\n".join(lines) + "\n\n"


def _failure(report: Report) -> list[str]:
    if report.error is None:
        return []
    # What went wrong with the bench, unlike a failed claim, names its paths and serial numbers.
    told = report.summary if report.exit_code == Unmet.exit_code else "See the report."
    return [f"{_code(str(report.error.get('error_type')))}: {_code(told[:MAX_QUOTED])}\n"]


def _row(step: StepReport) -> str:
    values = measured(step)
    times = f" ({step.runs:,} runs)" if step.runs > 1 else ""
    cells = [
        *(_code(text.replace("|", r"\x7c")) for text in (step.number, step.route, step.action)),
        f"{_MARKS[step.verdict]} {step.verdict}{times}",
        str(values or ""),
        str((values and values.limits) or ""),
        duration(step.elapsed_ms) if step.runs else "",
    ]
    return f"| {' | '.join(cells)} |"


def _code(text: str) -> str:
    """A code span, in which nothing is markup, a link or a mention."""
    text = printable(text).strip() or "-"
    ticks = max(map(len, re.findall("`+", text)), default=0)
    fence, space = "`" * (ticks + 1), " " if ticks else ""
    return f"{fence}{space}{text}{space}{fence}"
