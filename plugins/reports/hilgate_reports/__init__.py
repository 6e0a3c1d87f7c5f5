"""Looking back: the last report, the last failure, and the audit chain."""

from __future__ import annotations

import json
from typing import Any

from hilgate_sdk import (
    LAST_FAILURE,
    LAST_REPORT,
    Call,
    Command,
    HilError,
    NoArguments,
    Refused,
    Result,
    operation,
)

MAX_REPORT_BYTES = 64 << 20


def _stored(call: Call, path: str, what: str) -> dict[str, Any]:
    try:
        return dict(json.loads(call.workspace.read(path, MAX_REPORT_BYTES)))
    except Refused as error:
        summary = f"There is no {what} yet." if error.reason == "missing" else error.summary
    except (ValueError, TypeError, RecursionError):
        summary = f"{path} is no report: something else has written to it."
    raise HilError("report_not_found", summary, ["Each hardware call writes one: make a call."])


@operation(command=Command("last-report", "hilgate last-report"))
def get_last_report(call: Call, _arguments: NoArguments) -> Result:
    """The full report of the last hardware call or plan. Its verdict is report.ok."""
    report = _stored(call, LAST_REPORT, "report")
    verdict = "succeeded" if report.get("ok") is True else "failed"
    return Result(f"The last call, {report.get('tool')}, {verdict}.", report=report)


@operation(command=Command("last-error", "hilgate last-error"))
def classify_last_error(call: Call, _arguments: NoArguments) -> Result:
    """The type and likely causes of the last failed hardware call or plan."""
    report = _stored(call, LAST_FAILURE, "failure")
    facts = {
        key: report[key] for key in ("error_type", "likely_causes", "log_path") if key in report
    }
    summary = f"{report.get('tool')} failed: {report.get('summary')}"
    return Result(summary, source_tool=report.get("tool"), report_path=LAST_FAILURE, **facts)


@operation(tool=False, command=Command("audit verify", "hilgate audit verify"))
def audit_verify(call: Call, _arguments: NoArguments) -> Result:
    """Check every record of the project's audit chain. A fault starts a quarantine."""
    chain = call.chain
    end = chain.verify()
    summary = f"The audit chain is whole: {end.seq} record(s)."
    return Result(summary, records=end.seq, last_hash=end.hash, path=str(chain.path))


OPERATIONS = [get_last_report, classify_last_error, audit_verify]
