"""Checking a report against its seal, its plan, its captures and the audit chain."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

from hilgate_evidence.reading import Evidence, log_name
from hilgate_sdk import (
    OUTPUT,
    Call,
    HilError,
    Journal,
    Operation,
    Refused,
    Result,
    Unmet,
    structure,
)
from hilgate_sdk.run_report import CaptureLog, Report, walk

MAX_PROBLEMS = 20
OUTCOMES = {"success": "passed", "failure": "failed", "stopped": "stopped", "refused": "refused"}


class Claim(NamedTuple):
    label: str
    operation: Operation
    arguments: Mapping[str, Any]
    result: Mapping[str, Any]


def verify(call: Call, evidence: Evidence) -> Result:
    """Raises `evidence_invalid`. The true report of a failed run is valid."""
    report, replay = evidence.report, _Replay(call, evidence)
    in_chain, chain_problems = _look_in_chain(call, evidence)
    problems = [
        *replay.problems(),
        *_plan_problems(call, evidence),
        *_contradictions(report),
        *_seal_problems(evidence),
        *chain_problems,
    ]
    if problems:
        raise HilError(
            "evidence_invalid",
            f"The evidence of {report.plan.name} does not hold. {problems[0]}",
            ["A file was edited, lost or converted after the run: get the original, or run again."],
            problems=problems[:MAX_PROBLEMS],
        )
    call.warnings.extend(_changed_since(call, report))
    chain = (
        "The audit chain holds this very report."
        if in_chain
        else "The bench's audit chain is not here, so only the files' own agreement was checked."
    )
    return Result(
        f"The evidence of {report.plan.name} ({OUTCOMES[report.outcome]}) holds: "
        f"{len(report.captures)} capture(s) match their hashes, and {replay.count} verdict(s) "
        f"came out the same again. {chain}",
        outcome=report.outcome,
        replayed=replay.count,
        audit_chain="matches" if in_chain else "not_available",
    )


def _sha256(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while block := file.read(1 << 20):
        digest.update(block)
    return digest.hexdigest()


def _seal_problems(evidence: Evidence) -> Iterator[str]:
    if (seal := evidence.report.seal) is None:
        yield "The report has no seal: the audit chain never recorded it."
    elif seal.sha256 != evidence.sha256:
        yield "The report was edited: its content does not have the hash in its seal."


def _plan_problems(call: Call, evidence: Evidence) -> Iterator[str]:
    plan, name = evidence.report.plan, log_name(evidence.report.plan.copy_path)
    try:
        with evidence.open_log(plan.copy_path) as file:
            edited = _sha256(file) != plan.sha256
        if edited:
            yield f"The copy of the plan, {name}, does not have the recorded hash."
            return
        outline = call.run(
            "plan_outline", {"plan": str(evidence.root / name), "values": plan.values}
        )
    except HilError as error:
        yield f"The copy of the plan cannot be loaded: {error.summary}"
        return
    reported = [
        {"number": step.number, "action": step.action, "arguments": step.arguments}
        for step in walk(evidence.report.steps)
    ]
    for written, told in itertools.zip_longest(outline["steps"], reported):
        if written != told:
            yield f"Step {(written or told)['number']} in the report is not the one in the plan."
            return


def _contradictions(report: Report) -> Iterator[str]:
    for step in walk(report.steps):
        clean = bool(step.executions) and not any(each.failure for each in step.executions)
        if (step.verdict == "passed") != clean:
            yield f"Step {step.number} is marked {step.verdict}, which its results contradict."
        elif report.outcome == "success" and not clean:
            yield f"The run is marked as passed, and step {step.number} as {step.verdict}."
    if len({report.outcome == "success", report.error is None, report.exit_code == 0}) > 1:
        yield "The run's outcome, error and exit code contradict each other."


class _Replay:
    """Judges each recorded claim again, with the matcher of the operation that judged it."""

    def __init__(self, call: Call, evidence: Evidence) -> None:
        self._call, self._evidence = call, evidence
        self.count = 0

    def problems(self) -> Iterator[str]:
        claims = defaultdict(list)
        for claim in self._claims():
            claims[str(claim.result.get("log_path"))].append(claim)
        for capture in self._evidence.report.captures:
            name, judged = log_name(capture.path), claims.pop(capture.path, [])
            try:
                with self._evidence.open_log(capture.path) as file:
                    if not (lines := _lines_as_recorded(file, capture)):
                        yield f"The capture {name} was edited: it does not have the recorded hash."
                    elif judged:
                        yield from self._judge(judged, Journal.from_log(lines))
            except (Refused, ValueError) as error:
                yield f"The capture {name} cannot be read: {error}"
        yield from self._judge([claim for rest in claims.values() for claim in rest], Journal())

    def _claims(self) -> Iterator[Claim]:
        report = self._evidence.report
        replaying = {op.action: op for op in self._call.bench.operations.values() if op.replay}
        for step in walk(report.steps):
            operation = replaying.get(step.action)
            # What opens a session claims something of all of it, which only a pass bears out.
            if not operation or (operation.session == "starts" and report.outcome != "success"):
                continue
            for each in step.executions:
                unmet = each.exit_code == Unmet.exit_code and "judged" in each.result
                if each.result.get("ok") or unmet:
                    iteration = ".".join(map(str, each.iteration))
                    label = f"Step {step.number}" + (iteration and f", iteration {iteration},")
                    yield Claim(label, operation, step.arguments, each.result)

    def _judge(self, claims: list[Claim], journal: Journal) -> Iterator[str]:
        with contextlib.closing(journal):
            for label, operation, keys, result in claims:
                self._call.deadline.check()
                try:
                    arguments: object = structure(keys, operation.arguments)
                    passed = operation.replay and operation.replay(arguments, result, journal)
                except Exception as error:  # an edited result can break a replay in any way
                    yield f"{label} cannot be judged again: {type(error).__name__}: {error}"
                    continue
                self.count += "judged" in result
                if passed != result.get("ok"):
                    told = "passed" if result.get("ok") else "failed"
                    yield f"{label} is reported as {told}, which its capture does not bear out."


def _lines_as_recorded(file: BinaryIO, capture: CaptureLog) -> Iterator[bytes] | None:
    """The lines that have the recorded hash: all, or the first ones of a log that went on."""
    count = None
    if not capture.complete:
        digest = hashlib.sha256()
        for number, line in enumerate(file, 1):
            digest.update(line)
            if digest.hexdigest() == capture.sha256:
                count = number
                break
        else:
            return None
    elif _sha256(file) != capture.sha256:
        return None
    file.seek(0)
    return itertools.islice(file, count)


def _look_in_chain(call: Call, evidence: Evidence) -> tuple[bool, list[str]]:
    report, seal = evidence.report, evidence.report.seal
    try:
        chain = call.chain
    except HilError:
        return False, []
    found = None
    try:
        with contextlib.suppress(ValueError, AttributeError):  # then `verify` names the record
            for record in chain.records():
                if record.get("event") == "run_report" and (
                    record.get("run") == report.run or (seal and record.get("hash") == seal.hash)
                ):
                    found = record
                    break
        if not found and evidence.root != call.workspace.root / OUTPUT:
            return False, []
        chain.verify()
    except HilError as error:
        return False, [error.summary]
    if found is None:
        problem = "It is among this project's reports, but the audit chain has no such run."
        if kept := next(chain.records(), {}).get("kept"):
            problem += f" The chain before a recovery, {kept}, is broken and vouches for nothing."
        return False, [problem]
    recorded = (found.get("sha256"), found.get("seq"), found.get("hash"))
    if seal is None or recorded != (evidence.sha256, seal.seq, seal.hash):
        return False, [f"Record {found.get('seq')} of the audit chain holds another report hash."]
    return True, []


def _changed_since(call: Call, report: Report) -> Iterator[str]:
    """Evidence outlives a rebuild, so this is for the reviewer to weigh, and no failure."""
    plan = {"path": report.plan.path, "sha256": report.plan.sha256}
    for entry in (plan, *report.images):
        with contextlib.suppress(Refused, KeyError), call.workspace.open(entry["path"]) as file:
            if _sha256(file) != entry["sha256"]:
                yield f"{entry['path']} in this folder is not the file that the run used."
