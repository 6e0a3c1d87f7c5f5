"""The declarations. Each imports its work when it runs, to keep every start quick."""

from __future__ import annotations

import attrs

from hilgate_sdk import Call, Command, Invalid, Result, field, operation
from hilgate_sdk.outputs import Output

_VALUES = "Text for each ${name} in the plan."


@attrs.frozen(kw_only=True)
class RunArguments:
    test_config_path: str | None = field("The plan; by default testconfig.yaml.", None, path=True)
    values: dict[str, str] | None = field(_VALUES, None)
    detach: bool = field("Return once it has started; follow it with test_reactor_status.", False)


@operation(RunArguments, effect="destructive", reported=True)
def test_reactor_run(call: Call, arguments: RunArguments) -> Result:
    """Run a test plan (YAML steps) on the board, and write its report.

    All steps are checked and all devices leased first. The first failing step ends the run.
    """
    from hilgate_plans.starting import start

    return start(call, arguments)


@attrs.frozen(kw_only=True)
class RunCommandArguments(RunArguments):
    junit_xml: str | None = field("Also write the result to this file, as JUnit XML.", None)


@operation(
    RunCommandArguments,
    effect="destructive",
    tool=False,  # it writes a file wherever its caller says
    reported=True,
    command=Command(
        "run",
        "hilgate run testconfig.yaml --set image=build/app.elf",
        positional=("test_config_path",),
        options={"--test-config": "test_config_path", "--set": "values"},
        aliases=("test-reactor",),
    ),
)
def run_plan(call: Call, arguments: RunCommandArguments) -> Result:
    """Run a test plan on the board, and write its report."""
    from hilgate_plans.starting import start, start_with_junit

    if arguments.junit_xml is None:
        return start(call, arguments)
    return start_with_junit(call, arguments, arguments.junit_xml)


@attrs.frozen(kw_only=True)
class CheckArguments:
    plans: tuple[str, ...] = field("The plan files.", minimum=1)
    values: dict[str, str] | None = field(_VALUES, None)
    strict: bool = field("Also fail on a device that the config does not declare.", False)


@operation(
    CheckArguments,
    tool=False,
    command=Command(
        "check-plan",
        "hilgate check-plan testconfig.yaml",
        positional=("plans",),
        options={"--set": "values"},
    ),
)
def check_plan(call: Call, arguments: CheckArguments) -> Result:
    """Find the mistakes in test plans, with no config and no board."""
    from hilgate_plans.checking import check_plans

    return check_plans(call, arguments)


@attrs.frozen(kw_only=True)
class OutlineArguments:
    plan: str = field("The plan file.")
    values: dict[str, str] | None = field(_VALUES, None)


@operation(OutlineArguments, tool=False)
def plan_outline(call: Call, arguments: OutlineArguments) -> Result:
    """List a plan's steps in order, each with its number, action and arguments."""
    from hilgate_plans.checking import outline

    return outline(call, arguments)


@operation(
    Output,
    tool=False,
    command=Command("test-schema", "hilgate test-schema --output plan.schema.json"),
)
def test_schema(call: Call, arguments: Output) -> Result:
    """Give the JSON Schema of test plans, with the actions of every installed plugin."""
    from hilgate_plans.schema import plan_schema

    return arguments.deliver(call, "the schema of plans", plan_schema(call.bench.operations))


def _check_handle(run: str | None) -> None:
    if run is not None and (len(run) != 20 or run.rstrip("0123456789abcdef") != "run-"):
        raise Invalid("must be 'run-' and 16 hex digits, as the run's result gives it", "run")


@attrs.frozen(kw_only=True)
class StatusArguments:
    run: str | None = field("The run; without it, recent runs are listed.", None)

    def __attrs_post_init__(self) -> None:
        _check_handle(self.run)


@operation(
    StatusArguments,
    command=Command("test-reactor-status", "hilgate test-reactor-status"),
)
def test_reactor_status(call: Call, arguments: StatusArguments) -> Result:
    """Tell how far a plan run is. Once it has ended, its verdict is run_ok."""
    from hilgate_plans.registry import list_runs, run_status

    return run_status(call, arguments.run) if arguments.run else list_runs(call)


@attrs.frozen(kw_only=True)
class StopArguments:
    run: str = field("The run.")

    def __attrs_post_init__(self) -> None:
        _check_handle(self.run)


@operation(
    StopArguments,
    effect="change",
    command=Command("test-reactor-stop", "hilgate test-reactor-stop --run run-0123456789abcdef"),
)
def test_reactor_stop(call: Call, arguments: StopArguments) -> Result:
    """Ask a plan run to stop. A flash or write that is under way is finished first."""
    from hilgate_plans.registry import request_stop

    return request_stop(call, arguments.run)


OPERATIONS = [
    test_reactor_run,
    run_plan,
    check_plan,
    plan_outline,
    test_schema,
    test_reactor_status,
    test_reactor_stop,
]
