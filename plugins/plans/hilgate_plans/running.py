"""One run of a plan: check, lease, step, tidy up, report."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

import attrs

from hilgate_plans.aftermath import close_sessions, recover, run_hooks
from hilgate_plans.model import Plan, Step, walk
from hilgate_plans.provenance import git_head, tool_versions
from hilgate_plans.recording import StepRecord
from hilgate_plans.registry import RunState
from hilgate_plans.stepping import Ending, Stepper
from hilgate_plans.stopping import Stopper
from hilgate_plans.verdict import Course, agent_result, conclude
from hilgate_sdk import OUTPUT, Call, Device, Driver, HilError, Result, now, unique_name
from hilgate_sdk.run_report import PlanFile, Report, Seal, content_sha256
from hilgate_sdk.text import json_ready


def run(call: Call, plan: Plan, state: RunState) -> tuple[Result, Report]:
    """Raises only if no step has run, and no evidence can be kept."""
    with state.living(plan.name):
        try:
            result, report = _Run(call, plan, state).carry_out()
        except HilError as error:
            state.finish(error.result())
            raise
        state.finish(result)
        return result, report


class _Run:
    def __init__(self, call: Call, plan: Plan, state: RunState) -> None:
        self._call, self._plan, self._state = call, plan, state
        self._routes: dict[Step, str] = {}
        self._devices: dict[str, Device[Any]] = {}

    def carry_out(self) -> tuple[Result, Report]:
        call, plan, started = self._call, self._plan, now()
        config, stem = call.config, unique_name("run")
        copy_path = f"{OUTPUT}/logs/{stem}-plan{PurePath(plan.path).suffix[:8]}"
        plan_file = PlanFile(
            name=plan.name,
            path=plan.path,
            sha256=hashlib.sha256(plan.source).hexdigest(),
            copy_path=call.workspace.write(copy_path, plan.source),
            values=dict(plan.values),
        )
        first = call.audit("run_started", run=self._state.run, plan_sha256=plan_file.sha256)
        git = git_head(config.workspace)
        with Stopper(call.deadline, self._state.stop_path) as stopper:
            course = self._take_course(stopper)
        outcome, verdict = conclude(plan, course)
        report = Report(
            run=self._state.run,
            outcome=outcome,
            exit_code=verdict.exit_code,
            summary=verdict.summary,
            error=None if verdict.ok else verdict,
            started=round(started, 6),
            elapsed_ms=round((now() - started) * 1000, 1),
            plan=plan_file,
            images=[{"path": path, "sha256": digest} for path, digest in course.images],
            config_sha256=config.sha256,
            git=git,
            tools=tool_versions(call.cleanup(), self._devices),
            devices={n: {"kind": d.kind, "plugin": d.plugin} for n, d in self._devices.items()},
            warnings=list(dict.fromkeys([*call.warnings, *course.warnings])),
            steps=[record.report() for record in course.records],
            diagnosis=course.diagnosis,
            cleanup=course.cleanup,
            recovery=course.recovery,
            captures=course.captures,
            first_audit_seq=first.seq,
        )
        result = agent_result(verdict, report)
        self._store(report, f"{OUTPUT}/reports/{stem}.json", result)
        return result, report

    def _take_course(self, stopper: Stopper) -> Course:
        stoppable = self._call.cleanup()
        stoppable.deadline = stopper.deadline
        try:
            self._check(stoppable)
            reservation = stoppable.reserve(list(self._devices), self._plan.name)
        except HilError as refusal:
            records = self._records(self._plan.steps)
            if refusal.error_type == "cancelled":
                return Course(records, ending=Ending(refusal.result(), stopped=True))
            return Course(records, refusal=refusal.result())
        try:
            self._state.update(state="running")
            return self._step_through(Course(self._records(self._plan.steps)), stopper)
        finally:
            reservation.release()

    def _check(self, call: Call) -> None:
        for step in walk(self._plan.steps):
            with self._blaming(step):
                call.deadline.check()
                if step.operation:
                    call.check(step.operation, step.arguments)
                    device = call.device_of(step.operation, step.arguments)
                else:
                    device = call.device(Driver, step.device) if step.device else None
            self._routes[step] = device.name if device else "-"
        # The checks have also taken the devices that a step names in its other keys.
        names = sorted(slot.name for slot in call.root.slots)
        shared = {name.partition("/")[0] for name in names if "/" in name}
        self._devices = {n: self._call.device(Driver, n) for n in names if n not in shared}

    @contextlib.contextmanager
    def _blaming(self, step: Step) -> Iterator[None]:
        try:
            yield
        except HilError as error:
            field = "".join(f"[{k}]" if isinstance(k, int) else f".{k}" for k in step.path)[1:]
            place = {"step": int(step.path[1]) + 1, "field": field, "line": step.line}
            error.fields["validation_error"] = place | {"summary": error.summary}
            error.summary = f"{self._plan.path}:{step.line}: {step.action}: {error.summary}"
            raise

    def _records(self, steps: Sequence[Step]) -> list[StepRecord]:
        return [
            StepRecord(step, self._routes.get(step, step.device or "-"), self._records(step.steps))
            for step in steps
        ]

    def _step_through(self, course: Course, stopper: Stopper) -> Course:
        call, devices = self._call, self._devices
        callers_own = call.sessions()
        stepper = Stepper(call, course.records, devices, stopper, self._state)
        try:
            course.ending = stepper.run()
            if _calls_for_recovery(course.ending):
                course.diagnosis = run_hooks(call, "diagnose", devices)
        finally:
            course.cleanup = close_sessions(call, devices, callers_own)
        if _calls_for_recovery(course.ending) or course.unclosed:
            course.diagnosis = course.diagnosis or run_hooks(call, "diagnose", devices)
            course.recovery = recover(call, devices)
        course.captures = stepper.captures.logs()
        course.images, course.warnings = list(stepper.images), list(stepper.warnings)
        return course

    def _store(self, report: Report, path: str, result: Result) -> None:
        """A run whose evidence is missing does not pass."""
        content = json_ready(attrs.asdict(report))
        digest, failure = content_sha256(content), None
        try:
            link = self._call.audit(
                "run_report", run=report.run, outcome=report.outcome, sha256=digest
            )
            content["seal"] = attrs.asdict(Seal(sha256=digest, seq=link.seq, hash=link.hash))
        except HilError as error:
            result["audit_ok"], failure = False, HilError("audit_failed", str(error), error.causes)
        try:
            self._call.workspace.write(path, json.dumps(content, indent=1).encode())
            result["report_path"] = result["canonical_report_path"] = path
        except (OSError, HilError) as error:
            hint = "The disk is full, or .hilgate is not writable: fix that, and run it again."
            failure = HilError("report_failed", f"No report was written: {error}", [hint])
        if failure and result.ok:
            failure.summary = f"{result.summary} But it has no evidence. {failure.summary}"
            result.update(failure.result())
            result.exit_code = failure.exit_code
        elif failure:
            result["warnings"] = [*result.get("warnings", ()), failure.summary]


def _calls_for_recovery(ending: Ending | None) -> bool:
    """A stop leaves the board as it is, unless it cut an action or a flash short."""
    if ending is None or not ending.stopped:
        return ending is not None
    status = ending.result.get("side_effect_status")
    operation = ending.record.step.operation if ending.record else None
    destructive = operation is not None and operation.effect == "destructive"
    return status == "unknown" or (status == "partial" and destructive)
