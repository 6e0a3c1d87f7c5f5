"""A run's evidence: the bundle that a reviewer reads, and checking it with no board."""

from __future__ import annotations

import os

import attrs

from hilgate_sdk import Call, Command, Result, field, operation


@attrs.frozen(kw_only=True)
class VerifyArguments:
    report: str = field("A run's report, or the folder that run-evidence wrote.")


@operation(
    VerifyArguments,
    tool=False,
    command=Command(
        "evidence verify",
        "hilgate evidence verify .hilgate/reports/last-report.json",
        positional=("report",),
    ),
)
def evidence_verify(call: Call, arguments: VerifyArguments) -> Result:
    """Check a run's report: its hashes, and its verdicts against the recorded captures."""
    from hilgate_evidence.reading import read_evidence
    from hilgate_evidence.verification import verify

    return verify(call, read_evidence(call, arguments.report))


@attrs.frozen(kw_only=True)
class BundleArguments:
    report: str = field("A run's report, or a result that names one.")
    out: str = field("The folder to write to.")
    step_summary: bool = field("Append the summary to $GITHUB_STEP_SUMMARY, if that is set.", True)


@operation(
    BundleArguments,
    tool=False,
    command=Command(
        "run-evidence",
        "hilgate run-evidence --report .hilgate/reports/last-report.json --out evidence",
    ),
)
def run_evidence(call: Call, arguments: BundleArguments) -> Result:
    """Write a run's evidence for a reviewer: a page, summaries, JUnit XML and the logs."""
    from hilgate_evidence.bundle import write_bundle
    from hilgate_evidence.reading import read_evidence

    step_summary = os.environ.get("GITHUB_STEP_SUMMARY") if arguments.step_summary else None
    return write_bundle(call, read_evidence(call, arguments.report), arguments.out, step_summary)


OPERATIONS = [evidence_verify, run_evidence]
