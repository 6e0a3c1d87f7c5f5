"""Handing a run to a process of its own."""

from __future__ import annotations

import json
import subprocess
import sys
import threading

from hilgate_plans.model import Plan
from hilgate_plans.registry import RunState
from hilgate_sdk import Call, HilError, Result, now
from hilgate_sdk.processes import python_command

POLL_S = 0.01
REFUSAL_WAIT_S = 5.0  # longer than that, and it is queueing for a device

if sys.platform == "win32":
    _OWN_CONSOLE = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _OWN_CONSOLE = 0


def detach(call: Call, plan: Plan) -> Result:
    """Wait until the worker holds its devices, so that a refusal comes back from this call."""
    if call.config.path is None:
        summary = "A detached run needs a config file, and this bench was opened from a mapping."
        raise HilError("not_supported", summary, ["Run the plan without detach."])
    if call.open_run:
        summary = f"The run {call.open_run.label} is still open."
        raise HilError("run_already_active", summary, ["Stop it first."])
    state = RunState.create(call)
    job = {"config": str(call.config.path), "path": plan.path, "values": plan.values}
    (state.folder / "job.json").write_text(json.dumps(job | {"wait_s": call.wait_s}))
    (state.folder / "plan").write_bytes(plan.source)
    with (state.folder / "worker.log").open("wb") as log:
        worker = subprocess.Popen(
            [*python_command("hilgate_plans.worker"), str(state.folder)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=state.folder,
            start_new_session=True,
            creationflags=_OWN_CONSOLE,
        )
    reaper = threading.Thread(target=worker.wait, name="run reaper", daemon=True)
    reaper.start()
    try:
        return _await_start(call, state, reaper)
    except HilError:
        state.stop_path.touch()  # its caller will never learn its handle
        raise


def _await_start(call: Call, state: RunState, reaper: threading.Thread) -> Result:
    patience = now() + REFUSAL_WAIT_S
    while True:
        alive, seen = reaper.is_alive(), state.read()
        if seen and "result" in seen and not seen["result"].get("steps"):
            refusal = Result("", **seen["result"])
            refusal.exit_code = seen["exit_code"]
            return refusal
        if not alive and not (seen and "result" in seen):
            log = state.folder / "worker.log"
            summary = f"The process for the run ended early. Its output is in {log}."
            raise HilError("run_worker_gone", summary, ["Run it without detach to see why."])
        if seen and (seen["state"] != "starting" or (call.wait_s and now() > patience)):
            summary = f"{seen['name']} has started. Its verdict will be in test_reactor_status."
            return Result(summary, run=state.run, state=seen["state"], detached=True)
        call.deadline.check()
        reaper.join(POLL_S)
