"""Carrying out a plan's steps on devices that are already leased."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from hilgate_plans.model import Delay, Repeat
from hilgate_plans.recording import Captures, StepRecord
from hilgate_plans.registry import RunState
from hilgate_plans.stopping import Stopper
from hilgate_sdk import Call, Device, HilError, Result, Session, Stream, now
from hilgate_sdk.run_report import Execution, Verdict
from hilgate_sdk.sessions import CaptureSession

PROGRESS_EVERY_S = 0.2
MAX_WARNINGS = 10
MAX_IMAGES = 1000


@attrs.frozen
class Ending:
    """Why a run ended before its last step had passed."""

    result: Result
    record: StepRecord | None = None
    iteration: tuple[int, ...] = ()
    stopped: bool = False


class Stepper:
    def __init__(
        self,
        call: Call,
        records: list[StepRecord],
        devices: Mapping[str, Device[Any]],
        stopper: Stopper,
        state: RunState,
    ) -> None:
        self._call = call.cleanup()
        self._call.deadline, self._call.detail = stopper.deadline, {}
        self._call.progress = self._progress_within_step
        self._progress = call.progress
        self._records, self._devices, self._stopper, self._state = records, devices, stopper, state
        self._position = (0, "")
        self._shown_at = 0.0
        self._steps_done = 0
        self.captures = Captures(records)
        self._call.on_capture = self.captures.note
        for device in devices.values():
            if device.is_open and device.supports(Stream):
                self.captures.note(device.name, device.capture)
        self.images: dict[tuple[str, str], None] = {}
        self.warnings: dict[str, None] = {}

    def run(self) -> Ending | None:
        if ending := self._run_all(self._records, ()):
            return ending
        self._progress(len(self._records), len(self._records), "all steps done")
        self._stopper.in_effect = False
        fault = self._session_fault(at_end=True)
        return Ending(fault, stopped=fault.error_type == "cancelled") if fault else None

    def _run_all(self, records: Sequence[StepRecord], iteration: tuple[int, ...]) -> Ending | None:
        for record in records:
            operation = record.step.operation
            self._stopper.in_effect = operation is not None and operation.effect != "none"
            if self._stopper.due:
                return Ending(HilError("run_stopped", "It was stopped.").result(), stopped=True)
            self._announce(record, iteration)
            if ending := self._run(record, iteration):
                return ending
        return None

    def _run(self, record: StepRecord, iteration: tuple[int, ...]) -> Ending | None:
        step, ordinal, started = record.step, self._steps_done, now()
        ending = fault = None
        if isinstance(step.arguments, Repeat):
            result, ending = self._repeat(record, step.arguments, iteration)
        else:
            if step.operation:
                result = self._call.attempt(step.operation.name, step.arguments)
                self._note(result)
            else:
                result = self._delay(step.arguments)
            self._steps_done += 1
            fault = self._session_fault()
            if not result.ok:
                stopped = result.error_type == "cancelled"
                ending, fault = Ending(result, record, iteration, stopped), None
            elif fault := fault or _doubt(result):
                ending = Ending(fault, record, iteration)
        detail, self._call.detail = self._call.detail, {}
        execution = Execution(
            ordinal=ordinal,
            iteration=iteration,
            started=round(started, 6),
            elapsed_ms=round((now() - started) * 1000, 3),
            exit_code=result.exit_code,
            result=result,
            detail=detail,
            fault=fault,
        )
        verdict: Verdict = "passed" if not ending else "stopped" if ending.stopped else "failed"
        record.add(execution, verdict)
        return ending

    def _repeat(
        self, record: StepRecord, repeat: Repeat, outer: tuple[int, ...]
    ) -> tuple[Result, Ending | None]:
        end = now() + (repeat.duration_s or math.inf)
        for count in itertools.count(1):
            if ending := self._run_all(record.inner, (*outer, count)):
                return _ended_repeat(ending, count, len(record.step.path)), ending
            if count == repeat.count or now() >= end:
                break
        reason = "count" if count == repeat.count else "duration_s"
        summary = f"{count} iteration(s) passed."
        return Result(summary, iterations_run=count, exit_reason=reason), None

    def _delay(self, delay: Delay) -> Result:
        deadline = self._call.deadline
        try:
            for pause in deadline.slices(delay.duration_ms / 1000, "The run"):
                if fault := self._session_fault():
                    return fault
                deadline.cancel.wait(pause)
        except HilError as error:
            return error.result()
        return Result(f"Waited {delay.duration_ms} ms.")

    def _session_fault(self, at_end: bool = False) -> Result | None:
        faults = []
        for device in self._devices.values():
            if session := device.session(Session):
                try:
                    if at_end and isinstance(session, CaptureSession):
                        session.check_finally(self._call, device)
                    else:
                        session.check(device)
                except Exception as error:
                    faults.append(as_result(error, device.name))
        return faults[0] if faults else None

    def _note(self, result: Result) -> None:
        for warning in result.get("warnings", ()):
            if len(self.warnings) < MAX_WARNINGS:
                self.warnings[warning] = None
        for image in _images({**self._call.detail, **result}):
            if len(self.images) < MAX_IMAGES:
                self.images[image] = None

    def _announce(self, record: StepRecord, iteration: tuple[int, ...]) -> None:
        if iteration and now() - self._shown_at < PROGRESS_EVERY_S:
            return
        step, self._shown_at = record.step, now()
        what = f"step {step.number}: {describe(record, iteration)}"
        self._position = (int(step.path[1]), what)
        self._progress(self._position[0], len(self._records), what)
        self._state.update(step=what)

    def _progress_within_step(self, done: float, total: float | None, doing: str) -> None:
        index, what = self._position
        share = min(done / total, 0.99) if total else 0.0
        self._progress(index + share, len(self._records), f"{what}: {doing}")


def describe(record: StepRecord, iteration: Sequence[int]) -> str:
    where = f" on {record.route}" if record.route != "-" else ""
    when = f", iteration {'.'.join(map(str, iteration))}" if iteration else ""
    return f"{record.step.action}{where}{when}"


def as_result(error: Exception, device: str) -> Result:
    """A plugin's own fault must not keep a run from closing, recovering and reporting."""
    if not isinstance(error, HilError):
        hint = "This is a fault in hilgate or a plugin: report it, with the run's report."
        error = HilError("internal_error", f"{device}: {type(error).__name__}: {error}", [hint])
    return error.result()


def _images(fields: object) -> Iterator[tuple[str, str]]:
    """The path and hash of each image that a result, or the session in it, names."""
    if isinstance(fields, dict):
        for image in (fields.get("artifact"), *fields.get("artifacts", ())):
            if isinstance(image, dict) and "sha256" in image:
                yield str(image.get("path")), str(image["sha256"])
        yield from _images(fields.get("session"))


def _doubt(result: Result) -> Result | None:
    """A step passes only if it is also certain."""
    if result.get("target_ok") is False or result.get("side_effect_status") == "unknown":
        hint = "The board is in an unexpected state: see this step in the report."
        error_type = result.get("target_error_type") or "unconfirmed"
        return HilError(error_type, result.summary, [hint]).result()
    return None


def _ended_repeat(ending: Ending, count: int, depth: int) -> Result:
    cause = ending.result
    if ending.record and not ending.stopped:
        summary = f"Iteration {count}: {cause.summary}"
        fields = {"iterations_run": count, "exit_reason": "step_failed", "failed_iteration": count}
        fields["failed_nested_step"] = int(ending.record.step.path[depth + 1]) + 1
    else:
        summary = f"It was stopped after {count - 1} whole iteration(s)."
        fields = {"iterations_run": count - 1, "exit_reason": "stopped"}
    result = HilError(str(cause.error_type), summary, cause["likely_causes"], **fields).result()
    result.exit_code = cause.exit_code
    return result
