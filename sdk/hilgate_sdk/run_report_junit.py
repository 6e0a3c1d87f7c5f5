"""A plan run as JUnit XML: one test case for each top-level step."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

from hilgate_sdk.run_report import StepReport, walk
from hilgate_sdk.text import printable

_NOT_XML = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}
_OWN_CASES = {
    "evidence_invalid": "evidence",
    "cleanup_failed": "cleanup",
    "audit_failed": "audit",
    "report_failed": "audit",
}


def junit_xml(name: str, steps: Sequence[StepReport], error: Mapping[str, Any] | None) -> bytes:
    """`error` is the run's result, unless it passed. If no step accounts for it, a case does."""
    root = ElementTree.Element("testsuites")
    suite = _add(root, "testsuite", name=name)
    for step in steps:
        case = _add(
            suite, "testcase", name=f"{step.number}.{step.route}.{step.action}", classname=name
        )
        if step.runs:
            case.set("time", f"{step.elapsed_ms / 1000:.3f}")
        if step.verdict == "failed":
            innermost = [each for each in walk([step]) if each.failure][-1]
            _add_fault(case, "failure", step.failure or {}, innermost.failure)
        elif step.verdict != "passed":
            _add(case, "skipped", message="The run ended before this step did.")
    if error:
        own, ran = _OWN_CASES.get(str(error.get("error_type"))), any(step.runs for step in steps)
        if own or not any(step.verdict == "failed" for step in steps):
            case = _add(
                suite, "testcase", name=own or ("run" if ran else "preflight"), classname=name
            )
            _add_fault(case, "failure" if ran else "error", error, error)
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, suite):
        element.attrib |= {key: str(len(suite.findall(f".//{tag}"))) for key, tag in tags.items()}
        element.set("time", f"{sum(step.elapsed_ms for step in steps) / 1000:.3f}")
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    safe = {key: printable(str(value)).translate(_NOT_XML) for key, value in attributes.items()}
    return ElementTree.SubElement(parent, tag, safe)


def _add_fault(
    case: ElementTree.Element, tag: str, fault: Mapping[str, Any], record: object
) -> None:
    element = _add(case, tag, type=fault.get("error_type"), message=fault.get("summary"))
    element.text = json.dumps(record, indent=1, default=str)
