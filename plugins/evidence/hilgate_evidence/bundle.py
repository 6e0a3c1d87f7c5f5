"""The folder that `run-evidence` writes."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from pathlib import Path

from hilgate_evidence.page import render_page
from hilgate_evidence.reading import REPORT_NAME, Evidence, log_name
from hilgate_evidence.summaries import markdown_summary, run_summary
from hilgate_evidence.verification import OUTCOMES, verify
from hilgate_sdk import Call, HilError, Refused, Result, Workspace
from hilgate_sdk.run_report_junit import junit_xml

PAGE_NAME = "report.html"


def write_bundle(call: Call, evidence: Evidence, out: str, step_summary: str | None) -> Result:
    """Evidence that does not hold is written too, marked as such in each file, and is an error."""
    report, doubt = evidence.report, None
    try:
        verify(call, evidence)
    except HilError as error:
        if error.error_type != "evidence_invalid":
            raise
        doubt = error.result()
    problems = doubt["problems"] if doubt else []
    markdown = markdown_summary(report, holds=not doubt).encode()
    files = {
        REPORT_NAME: evidence.source,
        PAGE_NAME: render_page(evidence, problems).encode(),
        "job-summary.md": markdown,
        "run-summary.json": json.dumps(run_summary(report, holds=not doubt), indent=1).encode(),
        "junit.xml": junit_xml(report.plan.name, report.steps, doubt or report.error),
    }
    folder = Workspace(Path(os.path.realpath(out)))
    for name, content in files.items():
        folder.write(name, content)
    if folder.root != evidence.root:
        _copy_logs(evidence, folder)
    if step_summary:
        with open(step_summary, "ab") as file:
            file.write(markdown)
    if doubt:
        return doubt
    page = os.path.join(out, PAGE_NAME)
    summary = f"Wrote the evidence of {report.plan.name} ({OUTCOMES[report.outcome]}): see {page}."
    return Result(summary, outcome=report.outcome, out=out, page=page)


def _copy_logs(evidence: Evidence, folder: Workspace) -> None:
    report = evidence.report
    for path in (report.plan.copy_path, *(capture.path for capture in report.captures)):
        with contextlib.suppress(Refused), evidence.open_log(path) as log:  # `verify` has told
            folder.resolve(log_name(path), ["logs"]).unlink(missing_ok=True)
            with folder.create(log_name(path))[0] as copy:
                shutil.copyfileobj(log, copy)
