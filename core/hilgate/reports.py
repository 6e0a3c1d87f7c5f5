"""The last report and the last failure, and the limit on all that calls leave in the workspace."""

from __future__ import annotations

import contextlib
import json
import os
import time

from hilgate.call import Call
from hilgate.config import Config
from hilgate.deadline import now
from hilgate.results import HilError, Result
from hilgate.workspace import OUTPUT, Refused, Workspace

FORMAT_VERSION = 1
LAST_REPORT = f"{OUTPUT}/reports/last-report.json"
LAST_FAILURE = f"{OUTPUT}/reports/last-failure.json"
HOUR_S = 3600


def keep_report(call: Call, result: Result, started: float) -> None:
    try:
        config = call.bench.source.usable()
    except HilError:
        return
    workspace = call.workspace
    _prune_hourly(workspace, config)
    timing = {"started": round(started, 3), "elapsed_ms": round((now() - started) * 1000, 1)}
    report = {"format": FORMAT_VERSION, "tool": call.name, **timing, **result, **call.detail}
    data = json.dumps(report, default=str).encode()
    path = workspace.write(LAST_REPORT, data)
    result.setdefault("report_path", path if result.ok else workspace.write(LAST_FAILURE, data))


def _prune_hourly(workspace: Workspace, config: Config) -> None:
    """The time is kept on disk, or each command would read through all the logs that are kept."""
    stamp = config.state_dir / "pruned"
    with contextlib.suppress(OSError):
        if abs(time.time() - stamp.stat().st_mtime) < HOUR_S:
            return
    _prune(workspace, config.file.keep_logs_mb * (1 << 20))
    with contextlib.suppress(OSError):
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.touch()


def _prune(workspace: Workspace, keep_bytes: float) -> None:
    """Delete the oldest logs, reports and uploads past the limit, but none of the last hour."""
    files = []
    for folder in (f"{OUTPUT}/{name}" for name in ("logs", "reports", "artifacts")):
        with contextlib.suppress(OSError, Refused):
            for entry in os.scandir(workspace.resolve(folder, (folder,))):
                status = entry.stat(follow_symlinks=False)
                files.append((status.st_mtime, max(status.st_size, 4096), entry.path))
    for modified, size, path in sorted(files, reverse=True):
        keep_bytes -= size
        if keep_bytes < 0 and modified < time.time() - HOUR_S:
            with contextlib.suppress(OSError):
                os.unlink(path)
