"""The ways to start a run: here, here with a JUnit file, or in a process of its own."""

from __future__ import annotations

from pathlib import Path, PurePath

from hilgate_plans.loading import default_path, load_plan, read_plan
from hilgate_plans.model import Plan
from hilgate_plans.operations import RunArguments
from hilgate_plans.registry import RunState
from hilgate_plans.running import run
from hilgate_sdk import Call, HilError, Misuse, Result


def _load(call: Call, arguments: RunArguments) -> Plan:
    workspace = call.workspace
    name = arguments.test_config_path or default_path(workspace)
    source = read_plan(workspace, name)
    path = workspace.relative(workspace.resolve(name))
    return load_plan(source, path, arguments.values or {}, call.bench.operations)


def start(call: Call, arguments: RunArguments) -> Result:
    plan = _load(call, arguments)
    if arguments.detach:
        from hilgate_plans.detaching import detach

        return detach(call, plan)
    return run(call, plan, RunState.create(call))[0]


def start_with_junit(call: Call, arguments: RunArguments, file: str) -> Result:
    from hilgate_sdk.run_report_junit import junit_xml

    if arguments.detach:
        summary = "--junit-xml needs the run's end, which --detach does not wait for."
        hint = "Drop one of them. `hilgate run-evidence` writes JUnit XML from any report."
        raise Misuse("junit_xml_requires_synchronous_run", summary, [hint])
    name, path = PurePath(arguments.test_config_path or "testconfig").stem, Path(file)
    # Written first, so that a run that is killed leaves no earlier pass in its place.
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(junit_xml(name, [], HilError("run_worker_gone", "It never ended.").result()))
    try:
        result, report = run(call, _load(call, arguments), RunState.create(call))
    except HilError as error:
        path.write_bytes(junit_xml(name, [], error.result()))
        raise
    path.write_bytes(junit_xml(report.plan.name, report.steps, None if result.ok else result))
    result["junit_xml"] = file
    return result
