"""Two runs of the example's plan, in a project of their own."""

from __future__ import annotations

import math
import tempfile
from importlib import resources
from pathlib import Path
from typing import Any

from hilgate_demo.story import tell
from hilgate_sdk import Bench, Call, HilError, Result, Unmet

IMAGE = "build/Debug/nucleo-f446re_demo.elf"
PLAN, WRONG_PLAN = "testconfig.yaml", "wrong-expectation.yaml"
RIGHT_RANGE, WRONG_RANGE = "{min: 20, max: 30}", "{min: 80, max: 90}"
DEVICES = {
    "dut": {"plugin": "sim", "permissions": {"allow_flash": True, "allow_reset": True}},
    "dut_uart": {"plugin": "sim_uart", "permissions": {"allow_write": True}},
}


def run_demo(call: Call) -> Result:
    folder = Path(tempfile.mkdtemp(prefix="hilgate-demo-")).resolve()
    project = _lay_out(folder / "project")
    config = {
        "version": 1,
        "workspace_root": str(project),
        "state_root": str(folder / "state"),
        "devices": DEVICES,
    }
    with Bench.open(config, plugins=call.bench.plugins) as bench:
        try:
            right = _run(call, bench, PLAN)
            if not right.ok:
                raise _surprise("The example's plan should pass, and did not", right, project)
            wrong = _run(call, bench, WRONG_PLAN)
        finally:
            bench.call("sim_stop")
        if wrong.exit_code != Unmet.exit_code or wrong.get("failed_step") != len(right["steps"]):
            raise _surprise("The wrong expectation should be unmet, and was not", wrong, project)
        runs = [_with_evidence(bench, project, right), _with_evidence(bench, project, wrong)]
    summary = "The plan passed on the simulated board, and failed on a wrong expectation."
    return Result(summary, runs=runs, document=tell(*runs))


def _lay_out(project: Path) -> Path:
    shipped = resources.files("hilgate_demo")
    plan = (shipped / PLAN).read_text(encoding="utf-8")
    (project / IMAGE).parent.mkdir(parents=True)
    (project / IMAGE).write_bytes((shipped / "firmware.elf").read_bytes())
    (project / PLAN).write_text(plan, encoding="utf-8")
    (project / WRONG_PLAN).write_text(plan.replace(RIGHT_RANGE, WRONG_RANGE), encoding="utf-8")
    return project


def _run(call: Call, bench: Bench, plan: str) -> Result:
    remaining = call.deadline.remaining()
    result = bench.call(
        "test_reactor_run",
        {"test_config_path": plan},
        timeout_s=None if math.isinf(remaining) else remaining,
        cancel=call.deadline.cancel,
    )
    call.deadline.check("The demo")
    return result


def _with_evidence(bench: Bench, project: Path, run: Result) -> dict[str, Any]:
    report, out = project / run["report_path"], project.parent / ("passed" if run.ok else "failed")
    arguments = {"report": str(report), "out": str(out), "step_summary": False}
    bundle = bench.call("run_evidence", arguments).require()
    return {
        "ok": run.ok,
        "summary": run.summary,
        "steps": run["steps"],
        "plan_path": str(project / run["test_config_path"]),
        "report_path": str(report),
        "page_path": bundle["page"],
    }


def _surprise(what: str, run: Result, project: Path) -> HilError:
    hint = f"This is a fault in hilgate or its installation: report it, with the folder {project}."
    return HilError("demo_failed", f"{what}: {run.summary}", [*run.get("likely_causes", ()), hint])
