"""Finding and reading a report and its logs, all of which anyone may have edited."""

from __future__ import annotations

import json
import os
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import attrs

from hilgate_sdk import OUTPUT, Call, HilError, Invalid, Misuse, Refused, Workspace, structure
from hilgate_sdk.run_report import FORMAT, FORMAT_VERSION, Report, content_sha256

MAX_REPORT_BYTES = 256 << 20
REPORT_NAME = "report.json"


@attrs.frozen
class Evidence:
    path: Path
    source: bytes
    report: Report
    sha256: str

    @property
    def in_reports_folder(self) -> bool:
        return self.path.parent.parts[-2:] == (OUTPUT, "reports")

    @property
    def root(self) -> Path:
        """The folder that has `logs` in it: a bundle, or a workspace's own folder."""
        return self.path.parents[1] if self.in_reports_folder else self.path.parent

    def open_log(self, recorded_path: str) -> BinaryIO:
        return Workspace(self.root).open(log_name(recorded_path))


def log_name(recorded_path: str) -> str:
    return f"logs/{PurePosixPath(recorded_path).name}"


def read_evidence(call: Call, name: str) -> Evidence:
    # A result gives its report_path from the workspace's root, wherever its reader stands.
    path = Path(os.path.realpath(name if os.path.exists(name) else call.workspace.root / name))
    path = path / REPORT_NAME if path.is_dir() else path
    source, content = _read(path)
    if content.get("format") != FORMAT:
        # last-report.json and the output of `hilgate --json run` both name the report.
        result = content["result"] if isinstance(content.get("result"), dict) else content
        if not isinstance(named := result.get("canonical_report_path"), str):
            raise _not_a_report(path, f"it says: {str(result.get('summary', 'nothing'))[:300]}")
        beside = path.with_name(PurePosixPath(named).name or REPORT_NAME)
        path = beside if beside.is_file() else call.workspace.resolve(named)
        source, content = _read(path)
    if (content.get("format"), content.get("version")) != (FORMAT, FORMAT_VERSION):
        raise _not_a_report(path, f"this release reads version {FORMAT_VERSION} of the format")
    try:
        return Evidence(path, source, structure(content, Report), content_sha256(content))
    except (Invalid, RecursionError) as error:
        raise _not_a_report(path, str(error)) from None


def _read(path: Path) -> tuple[bytes, dict[str, Any]]:
    try:
        source = Workspace(path.parent).read(path.name, MAX_REPORT_BYTES)
        content = json.loads(source, object_pairs_hook=_each_key_once)
    except Refused as refusal:
        hint = "The path is wrong: use the report_path that the run gave."
        raise HilError("report_not_found", refusal.summary, [hint]) from None
    except (ValueError, RecursionError) as error:
        raise _not_a_report(path, f"it is not JSON: {error}") from None
    if not isinstance(content, dict):
        raise _not_a_report(path, "it is not a JSON object")
    return source, content


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """With a key given twice, a reviewer would read one value and the hash cover the other."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found


def _not_a_report(path: Path, reason: str) -> Misuse:
    hint = "It is another file, or was edited: use the report_path that the run gave."
    return Misuse("report_invalid", f"{path.name} is no report of a plan run; {reason}", [hint])
