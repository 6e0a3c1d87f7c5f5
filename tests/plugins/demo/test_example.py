"""The example project, built and run as its README says."""

import runpy
import shutil

import pytest

from support.board import EXAMPLE
from support.project import REPOSITORY
from support.tools import need

build = runpy.run_path(str(REPOSITORY / "plugins" / "demo" / "refresh.py"))["build"]
PLANS = ["testconfig.yaml", "testconfig-can.yaml"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    for program in ("cmake", "make", "arm-none-eabi-gcc"):
        need(program)
    folder = tmp_path_factory.mktemp("example")
    for preset in ("Debug", "Defect"):
        build(folder, preset)
    return folder


@pytest.fixture
def bench(project, built):
    shutil.copytree(built, project.root, dirs_exist_ok=True)
    config = (EXAMPLE / "hilgate.config.example.yaml").read_text()
    project.config_path.parent.mkdir(parents=True)
    project.config_path.write_text(
        config.replace(f"/absolute/path/to/{EXAMPLE.name}", str(project.root))
    )
    yield (opened := project.bench())
    opened.call("sim_stop").require()


@pytest.mark.parametrize("plan", PLANS)
def test_a_plan_passes_and_catches_the_planted_defect(bench, plan):
    good = bench.call("test_reactor_run", {"test_config_path": plan})
    assert good.ok, good.summary
    defect = {"image": f"build/Defect/{EXAMPLE.name}.elf"}
    bad = bench.call("test_reactor_run", {"test_config_path": plan, "values": defect})
    assert bad.exit_code == 3, bad.summary
    assert int(bad["steps"][-1]["result"]["captured_value"]) == 31


@pytest.mark.parametrize(
    ("command", "reply"),
    [
        ("version", "version=1.0.0"),
        ("echo two words", "two words"),
        ("pingg", "ERROR unknown command"),
        ("echo " + "x" * 122, "x" * 122),
        ("echo " + "x" * 123, "ERROR line too long"),
        ("crash", "HardFault"),
    ],
    ids=lambda text: text[:12],
)
def test_the_console_answers_as_the_readme_says(project, board, firmware, command, reply):
    board.load(firmware)
    project.configure({"dut_uart": board.port()})
    bench = project.bench()
    bench.call("com_session_start").require()
    bench.call("com_write", {"text": command + "\r\n"}).require()
    assert (
        bench.call("com_read", {"until": "\n", "wait_timeout_s": 20})["data"]["text"]
        == reply + "\r\n"
    )
