"""What pytest loads in every project. It imports hilgate only once a test asks for the bench."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hilgate_pytest.helpers import CanBus, Dut, Uart
    from hilgate_pytest.turn import Turn
    from hilgate_sdk import Bench

BENCH: pytest.StashKey[Bench] = pytest.StashKey()
TURN: pytest.StashKey[Turn] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hilgate")
    group.addoption(
        "--hilgate-skip-missing",
        action="store_true",
        help="skip hardware tests when the project has no bench; by default they fail",
    )
    group.addoption(
        "--hilgate-wait-s",
        type=float,
        default=600.0,
        help="how long a test queues for devices that another process holds (default: 600)",
    )
    parser.addini(
        "hilgate_plans",
        "names of the plan files to collect as tests",
        type="args",
        default=["testconfig*.yaml", "testconfig*.yml", "*.plan.yaml", "*.plan.yml"],
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "hilgate(*devices): hold only these devices, not all")


def pytest_unconfigure(config: pytest.Config) -> None:
    if BENCH in config.stash:
        config.stash[BENCH].close()


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    named = file_path.suffix in (".yaml", ".yml") and parent.session.isinitpath(file_path)
    if named or any(map(file_path.match, parent.config.getini("hilgate_plans"))):
        from hilgate_pytest.plans import collect

        return collect(file_path, parent)
    return None


def bench_of(config: pytest.Config) -> Bench:
    """The one bench of this process. With no config, the test fails or, if asked, is skipped."""
    from hilgate_sdk import Bench, HilError

    if BENCH not in config.stash:
        config.stash[BENCH] = Bench.open(workspace=config.rootpath)
    try:
        config.stash[BENCH].source.current()
    except HilError as error:
        missing, lines = error.error_type == "config_file_not_found", [error.summary, *error.causes]
    else:
        return config.stash[BENCH]
    if missing and config.getoption("hilgate_skip_missing"):
        pytest.skip("this project has no hilgate bench")
    if missing:
        lines.append("To skip hardware tests where there is no bench, pass --hilgate-skip-missing.")
    pytest.fail("\n".join(lines), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, Any]:
    __tracebackhide__ = True
    outcome = yield
    if TURN in item.stash:
        item.stash[TURN].check_sessions()
    return outcome


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, pytest.TestReport]:
    report: pytest.TestReport = yield
    if report.failed and TURN in item.stash:
        report.sections += item.stash[TURN].logs()
    return report


@pytest.fixture(scope="session")
def hilgate_bench(pytestconfig: pytest.Config) -> Bench:
    """The project's Bench, for fixtures that outlive a test."""
    return bench_of(pytestconfig)


@pytest.fixture
def hilgate(request: pytest.FixtureRequest) -> Iterator[Turn]:
    """The bench, held for this test. `call(name, arguments)` returns a tool's result."""
    from hilgate_pytest.turn import Turn

    marker = request.node.get_closest_marker("hilgate")
    turn = Turn(bench_of(request.config), request.config.getoption("hilgate_wait_s"))
    request.node.stash[TURN] = turn
    with turn.holding(marker.args if marker else (), request.node.nodeid):
        yield turn


@pytest.fixture
def agentic_hil(hilgate: Turn) -> Turn:
    """`hilgate`, under the name that suites written for Agentic HIL use."""
    return hilgate


@pytest.fixture
def dut(hilgate: Turn) -> Dut:
    """The bench's only probe: flash, reset, verify, read."""
    return hilgate.dut()


@pytest.fixture
def uart(hilgate: Turn) -> Uart:
    """The bench's only port, open and capturing: expect, command, write, absent."""
    return hilgate.uart()


@pytest.fixture
def can_bus(hilgate: Turn) -> CanBus:
    """The bench's only CAN bus, open and capturing: expect, command, send, absent."""
    return hilgate.bus()
