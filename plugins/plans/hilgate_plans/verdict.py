"""From what happened in a run to its verdict, and to the short result that its caller gets."""

from __future__ import annotations

from typing import Any, cast

import attrs

from hilgate_plans.model import Plan
from hilgate_plans.recording import StepRecord
from hilgate_plans.stepping import Ending, describe
from hilgate_sdk import HilError, Result, Unmet
from hilgate_sdk.run_report import CaptureLog, Chore, Outcome, Recovery, Report, StepReport, walk

MAX_LISTED_STEPS = 128
_WORTH_TELLING = ("ok", "summary", "captured_value", "matched_text", "frame")
_FOR_THE_REPORT = ("judged", "likely_causes")
# These actions expect nothing of the board, unless they have one of those keys.
_PASSIVE = (
    *("delay", "flash", "reset", "can_open", "can_send", "can_close"),
    *("uart_open", "uart_write", "uart_read", "uart_close"),
)
_CLAIMS = ("comparator", "fail_on", "capture")


@attrs.define
class Course:
    records: list[StepRecord]
    refusal: Result | None = None
    ending: Ending | None = None
    diagnosis: list[Chore] = attrs.Factory(list)
    cleanup: list[Chore] = attrs.Factory(list)
    recovery: Recovery | None = None
    captures: list[CaptureLog] = attrs.Factory(list)
    images: list[tuple[str, str]] = attrs.Factory(list)
    warnings: list[str] = attrs.Factory(list)

    @property
    def unclosed(self) -> list[Result]:
        return [cast(Result, chore.result) for chore in self.cleanup if not chore.result["ok"]]


def conclude(plan: Plan, course: Course) -> tuple[Outcome, Result]:
    if refusal := course.refusal:
        refusal["summary"] = f"No step was run. {refusal.summary}"
        return "refused", refusal
    ending, unclosed = course.ending, course.unclosed
    if ending is None:
        runs = sum(_runs(record) for record in course.records)
        verdict = Result(f"{plan.name} passed: {runs} step(s).")
        if not any(_may_judge(record) for record in course.records):
            verdict["summary"] += " None of them checks what the board did."
    else:
        verdict = _stopped(plan, course) if ending.stopped else _failed(plan, ending)
    if unclosed:
        summary = f"{verdict.summary} But a session did not close: {unclosed[0].summary}"
        causes = [*unclosed[0]["likely_causes"], *verdict.get("likely_causes", ())]
        verdict.update(HilError("cleanup_failed", summary, causes).result())
        verdict.exit_code = HilError.exit_code
    for chore in course.diagnosis:
        if chore.result.get("found"):
            verdict["summary"] += f" {chore.result['summary']}"
    for chore in course.recovery.actions if course.recovery else ():
        lead = "" if chore.result["ok"] else f"Recovering {chore.device} failed too: "
        verdict["summary"] += f" {lead}{chore.result['summary']}"
    stopped = verdict.error_type == "run_stopped"
    return "success" if verdict.ok else "stopped" if stopped else "failure", verdict


def _may_judge(record: StepRecord) -> bool:
    if record.inner:
        return any(map(_may_judge, record.inner))
    step = record.step
    return step.action not in _PASSIVE or any(step.keys.get(key) for key in _CLAIMS)


def _runs(record: StepRecord) -> int:
    return sum(map(_runs, record.inner)) if record.inner else record.runs


def _stopped(plan: Plan, course: Course) -> Result:
    done = sum(record.verdict == "passed" for record in course.records)
    summary = f"{plan.name} was stopped after {done} of {len(course.records)} step(s)."
    hint = "It was cancelled or asked to stop, so it has no verdict: run it again for one."
    return HilError("run_stopped", summary, [hint], stopped=True, stopped_after_step=done).result()


def _failed(plan: Plan, ending: Ending) -> Result:
    cause, where = ending.result, "at its end"
    fields: dict[str, Any] = {"step_error_type": cause.error_type}
    if record := ending.record:
        step = record.step
        where = f"at step {step.number} (line {step.line}, {describe(record, ending.iteration)})"
        fields["failed_step"] = int(step.path[1]) + 1
    fields |= {key: cause[key] for key in ("log_path", "permission") if key in cause}
    summary = f"{plan.name} failed {where}: {cause.summary}"
    verdict = HilError(str(cause.error_type), summary, cause["likely_causes"], **fields).result()
    # Steps have run by now, so this is never the exit code of a plan that does not load.
    verdict.exit_code = Unmet.exit_code if cause.exit_code == Unmet.exit_code else 1
    return verdict


def agent_result(verdict: Result, report: Report) -> Result:
    executed = [step for step in report.steps if step.runs]
    result = Result(verdict.summary)
    result |= verdict | {
        "name": report.plan.name,
        "run": report.run,
        "test_config_path": report.plan.path,
        "test_config_sha256": report.plan.sha256,
        "steps": [_brief(step) for step in executed[-MAX_LISTED_STEPS:]],
        "cleanup_ok": all(chore.result["ok"] for chore in report.cleanup),
        "audit_ok": True,
    }
    result.exit_code = verdict.exit_code
    if failure := next((s.failure for s in walk(executed) if s.failure and not s.steps), None):
        told = (*_FOR_THE_REPORT, "summary", "ok", "error_type")
        result["steps"][-1]["result"] |= {k: v for k, v in failure.items() if k not in told}
    if recovery := report.recovery:
        result["recovery"] = {
            "attempted": recovery.outcome != "skipped",
            "actions": [a for c in recovery.actions for a in c.result.get("actions", [c.action])],
            "outcome": recovery.outcome,
        }
    if report.warnings:
        result["warnings"] = report.warnings
    return result


def _brief(step: StepReport) -> dict[str, Any]:
    whole = step.failure or step.executions[-1].result
    if step.steps or step.failure:
        result = {key: value for key, value in whole.items() if key not in _FOR_THE_REPORT}
    else:
        result = {key: whole[key] for key in _WORTH_TELLING if key in whole}
    return {
        "index": int(step.number),
        "route": step.route,
        "action": step.action,
        "elapsed_ms": round(step.elapsed_ms, 1),
        "result": result,
    }
