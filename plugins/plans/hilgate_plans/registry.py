"""The state of each plan run, outside the workspace, where other processes can see and stop it.

A run holds a file lock for as long as it lives, so a dead one is known without trusting a pid.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hilgate_sdk import Call, HilError, Result
from hilgate_sdk.notes import store, stored

KEPT_RUNS = 100
LISTED_RUNS = 10
ACTIVE = ("starting", "running")


def _root(call: Call) -> Path:
    return call.state_dir / "runs"


def _timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


class RunState:
    def __init__(self, folder: Path) -> None:
        self.folder, self.run = folder, folder.name
        self.stop_path = folder / "stop"
        self._state: dict[str, Any] = {"run": self.run}

    @classmethod
    def create(cls, call: Call) -> RunState:
        state = cls(_root(call) / f"run-{os.urandom(8).hex()}")
        state.folder.mkdir(parents=True)
        for old in _newest_first(call)[KEPT_RUNS:]:
            if not old.is_alive():
                shutil.rmtree(old.folder, ignore_errors=True)
        return state

    @contextlib.contextmanager
    def living(self, name: str) -> Iterator[None]:
        from filelock import lock_descriptor

        with (self.folder / "lock").open("wb") as lock:
            lock_descriptor(lock.fileno(), poll_interval=0.001)
            self.update(state="starting", name=name, started_at=_timestamp(time.time()))
            yield

    def update(self, file: str = "state.json", **fields: Any) -> None:
        self._state |= fields
        # A state that cannot be stored shows as a worker that is gone. It must not end the run.
        with contextlib.suppress(OSError):
            store(self.folder / file, self._state)

    def finish(self, result: Result) -> None:
        state = "stopped" if result.get("stopped") else "finished"
        # A new file, as Windows cannot replace one that a status call is reading.
        self.update("end.json", state=state, result=result, exit_code=result.exit_code)

    def is_alive(self) -> bool:
        from filelock import lock_descriptor

        with contextlib.suppress(FileNotFoundError), (self.folder / "lock").open("r+b") as lock:
            return not lock_descriptor(lock.fileno(), blocking=False)
        return False

    def read(self) -> dict[str, Any] | None:
        state = self._stored()
        if state and state["state"] in ACTIVE and not self.is_alive():
            state = self._stored()  # it may have ended in between
            if state and state["state"] in ACTIVE:
                state["state"] = "worker_gone"
        return state

    def _stored(self) -> dict[str, Any] | None:
        return stored(self.folder / "end.json") or stored(self.folder / "state.json") or None


def _newest_first(call: Call) -> list[RunState]:
    folders = []
    for folder in _root(call).glob("run-*"):
        with contextlib.suppress(FileNotFoundError):
            folders.append((folder.stat().st_mtime, folder))
    return [RunState(folder) for _, folder in sorted(folders, reverse=True)]


def _find(call: Call, run: str) -> tuple[RunState, dict[str, Any]]:
    found = RunState(_root(call) / run)
    if (state := found.read()) is None:
        hint = "It is another project's, or old: test_reactor_status lists the recent runs."
        raise HilError("run_not_found", f"This project has no run {run}.", [hint])
    return found, state


def _gone(run: str) -> HilError:
    summary = f"The process of {run} died, so it has no verdict. Its devices are free."
    hint = "It was killed, or the machine restarted: reset the board, and run the plan again."
    return HilError("run_worker_gone", summary, [hint], run=run, state="worker_gone")


def run_status(call: Call, run: str) -> Result:
    found, state = _find(call, run)
    fields = {key: state[key] for key in ("run", "state", "name", "started_at")}
    with contextlib.suppress(FileNotFoundError):
        fields["stop_requested_at"] = _timestamp(found.stop_path.stat().st_mtime)
    if state["state"] in ACTIVE:
        at = f", at {state['step']}" if "step" in state else ""
        return Result(f"{run} is {state['state']}{at}.", **fields)
    result = state.get("result") or _gone(run).result()
    verdict = ("error_type", "likely_causes", "failed_step", "canonical_report_path")
    fields |= {key: result[key] for key in verdict if key in result}
    return Result(result["summary"], run_ok=result["ok"], **fields)


def list_runs(call: Call) -> Result:
    states = [state for found in _newest_first(call) if (state := found.read())]
    active = [state["run"] for state in states if state["state"] in ACTIVE]
    runs = [
        {key: state[key] for key in ("run", "state", "name")}
        | ({"run_ok": state["result"]["ok"]} if "result" in state else {})
        for place, state in enumerate(states)
        if place < LISTED_RUNS or state["run"] in active
    ]
    return Result(f"{len(active)} run(s) are active.", runs=runs, active_runs=active)


def request_stop(call: Call, run: str) -> Result:
    found, state = _find(call, run)
    if state["state"] == "worker_gone":
        raise _gone(run)
    if active := state["state"] in ACTIVE:
        found.stop_path.touch()
    summary = f"{run} was asked to stop." if active else f"{run} has already ended."
    return Result(summary, run=run, state=state["state"], stop_requested=active)
