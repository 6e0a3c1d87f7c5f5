"""The process of a detached run. It outlives its caller, and ends with its plan."""

from __future__ import annotations

import json
import signal
import sys
from pathlib import Path

from hilgate_plans.loading import load_plan
from hilgate_plans.registry import RunState
from hilgate_plans.running import run
from hilgate_sdk import Bench, Call, Plugins, Result, operation


def work(folder: Path) -> None:
    job, state = json.loads((folder / "job.json").read_text()), RunState(folder)

    @operation(reported=True)
    def test_reactor_run(call: Call, arguments: object) -> Result:
        source = (folder / "plan").read_bytes()
        plan = load_plan(source, job["path"], job["values"], call.bench.operations)
        return run(call, plan, state)[0]

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: state.stop_path.touch())
    with Bench.open(job["config"], plugins=Plugins(operations=[test_reactor_run])) as bench:
        print(json.dumps(bench.call(test_reactor_run.name, wait_s=job["wait_s"]), default=str))


if __name__ == "__main__":
    work(Path(sys.argv[1]))
