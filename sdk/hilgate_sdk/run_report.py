"""The report that a plan run leaves: written by the runner, read by the evidence tools."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import attrs

from hilgate_sdk import field

FORMAT = "hilgate-run"
FORMAT_VERSION = 1
MAX_VALUE = 1e300  # so that values can be subtracted and drawn

Outcome = Literal["success", "failure", "stopped", "refused"]
Verdict = Literal["passed", "failed", "stopped", "skipped"]


def _amount() -> Any:
    return field("A time or a count.", minimum=0, maximum=1e11)


def _value() -> Any:
    return field("A captured value.", minimum=-MAX_VALUE, maximum=MAX_VALUE)


@attrs.frozen(kw_only=True)
class Execution:
    """One time that a step ran."""

    ordinal: int  # how many steps other than repeats had ended before it began
    iteration: tuple[int, ...]  # of each repeat around it, from 1
    started: float = _amount()
    elapsed_ms: float = _amount()
    exit_code: int
    result: dict[str, Any]
    detail: dict[str, Any] = attrs.Factory(dict)
    fault: dict[str, Any] | None = None  # what an open session objected to, after a good result

    @property
    def failure(self) -> dict[str, Any] | None:
        return self.fault if self.result.get("ok") is True else self.result


@attrs.frozen(kw_only=True)
class Span:
    """The captured values of consecutive runs of a step."""

    first_run: int = _amount()
    count: int = _amount()
    min: int | float = _value()
    max: int | float = _value()
    mean: float = _value()


@attrs.frozen(kw_only=True)
class StepReport:
    number: str  # "4.2" is the second step in the repeat that is step 4
    line: int
    action: str
    route: str
    arguments: dict[str, Any]
    verdict: Verdict = "skipped"
    runs: int = 0
    elapsed_ms: float = 0.0  # of all runs
    values: list[Span] = attrs.Factory(list)
    executions: list[Execution] = attrs.Factory(list)  # in order; not all, if there were many
    steps: list[StepReport] = attrs.Factory(list)

    @property
    def failure(self) -> dict[str, Any] | None:
        return self.executions[-1].failure if self.executions else None


@attrs.frozen(kw_only=True)
class PlanFile:
    name: str
    path: str
    sha256: str
    copy_path: str
    values: dict[str, str]  # as given with --set


@attrs.frozen(kw_only=True)
class CaptureLog:
    device: str
    path: str
    sha256: str
    complete: bool  # if not, its session outlived the run, and the hash is of the log's start


@attrs.frozen(kw_only=True)
class Chore:
    """What the runner did to a device after the steps: diagnose, close or recover."""

    action: str
    device: str
    result: dict[str, Any]
    detail: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Recovery:
    outcome: Literal["recovered", "failed", "skipped"]
    actions: list[Chore]


@attrs.frozen(kw_only=True)
class Seal:
    """The hash of the rest of the report, and the record of the audit chain that holds it."""

    sha256: str
    seq: int
    hash: str


@attrs.frozen(kw_only=True)
class Report:
    format: str = FORMAT
    version: int = FORMAT_VERSION
    run: str
    outcome: Outcome
    exit_code: int
    summary: str
    error: dict[str, Any] | None
    started: float = _amount()
    elapsed_ms: float = _amount()
    plan: PlanFile
    images: list[dict[str, str]]  # path and sha256
    config_sha256: str
    git: dict[str, str]
    tools: dict[str, str]
    devices: dict[str, dict[str, str]]  # kind and plugin
    warnings: list[str]
    steps: list[StepReport]
    diagnosis: list[Chore]
    cleanup: list[Chore]
    recovery: Recovery | None
    captures: list[CaptureLog]
    first_audit_seq: int
    seal: Seal | None = None


def walk(steps: Iterable[StepReport]) -> Iterator[StepReport]:
    """Each step, and after a repeat the steps in it."""
    for step in steps:
        yield step
        yield from walk(step.steps)


def content_sha256(report: Mapping[str, Any]) -> str:
    """The hash of what a report says, whatever its layout or line endings."""
    content = {key: value for key, value in report.items() if key != "seal"}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
