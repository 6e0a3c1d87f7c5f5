"""The plugin, in pytest processes of their own."""

import inspect
import re
import shutil
import subprocess
import sys

import pytest

from support.project import REPOSITORY, eventually
from support.tools import need

EXAMPLE = REPOSITORY / "examples/nucleo-f446re_demo"
IMAGE = "build/Debug/nucleo-f446re_demo.elf"


def run_pytest(project, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-rA", f"--rootdir={project.root}", *arguments]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=False)
    verdicts = re.findall(r"^(PASSED|FAILED|ERROR) \S+::(\S+)", done.stdout, re.MULTILINE)
    return {name: verdict for verdict, name in verdicts}, done.stdout


@pytest.fixture
def bench_project(project, board, firmware):
    shutil.copy(EXAMPLE / "demo.dbc", project.root)
    project.write(IMAGE, firmware.read_bytes())
    devices = {"dut": board.probe(), "dut_uart": board.port(), "dut_can": board.bus(dbc="demo.dbc")}
    project.configure(devices)
    return project


def test_the_example_passes_with_workers_that_share_its_board(bench_project):
    shutil.copytree(EXAMPLE, bench_project.root, dirs_exist_ok=True, ignore=lambda *_: ["build"])
    verdicts, output = run_pytest(bench_project, "-n", "2")
    assert list(verdicts.values()) == ["PASSED"] * 5, output
    assert {"testconfig", "testconfig-can"} < set(verdicts)


def test_the_example_fails_with_a_planted_defect(bench_project):
    need("arm-none-eabi-gcc")
    root = bench_project.root
    shutil.copytree(EXAMPLE, root, dirs_exist_ok=True, ignore=lambda *_: ["build"])
    for step in (["--preset", "Defect"], ["--build", "--preset", "Defect"]):
        subprocess.run([need("cmake"), *step], cwd=root, check=True, capture_output=True)
    shutil.copy(root / IMAGE.replace("Debug", "Defect"), root / IMAGE)
    verdicts, output = run_pytest(bench_project)
    failed = {name for name, verdict in verdicts.items() if verdict != "PASSED"}
    assert failed == {"testconfig", "testconfig-can", "test_the_temperature_is_plausible"}, output
    # Each failure shows the board's own log.
    assert output.count("[tx temp]\ntemp=31C") >= 2, output


SUITE = f"""
import pytest
{inspect.getsource(eventually)}
import time

def test_agentic_hil_style(agentic_hil):
    assert agentic_hil.call("bench_run_start", {{"devices": [{{"kind": "debugger"}}]}})["ok"]
    assert agentic_hil.call("flash_firmware", {{"image_path": "{IMAGE}"}})["ok"]
    assert agentic_hil.call("bench_run_stop")["ok"]
    assert agentic_hil.call("com_session_start", {{"port_id": "dut_uart"}})["ok"]
    assert agentic_hil.call("com_read", {{"port_id": "nope"}})["ok"] is False

def test_a_run_that_is_left_open(agentic_hil):
    assert agentic_hil.call("bench_run_start", {{"devices": [{{"kind": "debugger"}}]}})["ok"]

def test_sessions_do_not_leak(hilgate):
    assert not hilgate.call("bench_run_status")["run_active"]
    assert hilgate.call("com_read", {{"port_id": "dut_uart"}}).error_type == "session_not_active"

def test_a_fault_that_nobody_reads(hilgate, dut):
    uart = hilgate.uart(fail_on=["Hello"])
    dut.reset()
    while dut.read("heartbeat_count") == 0:
        pass

def test_a_second_helper_keeps_the_output(hilgate, dut, uart, can_bus):
    dut.reset()
    eventually(lambda: dut.read("heartbeat_count"))
    hilgate.uart().expect("Hello World", within_ms=20000)
    hilgate.bus().expect(id=0x100, field={{}}, range=(0, 0), within_ms=20000)

def test_fail_on_of_a_board_that_never_ran(hilgate, dut):
    dut.flash("{IMAGE}", reset=False)
    hilgate.bus(fail_on=[{{"id": 0x7DF}}])

def test_old_output_is_no_answer(dut, uart):
    dut.reset("halt")
    uart.expect("Hello World", timeout_s=0.1)

def test_a_detached_run(hilgate):
    run = hilgate.require("test_reactor_run", test_config_path="reset.yaml", detach=True)["run"]
    eventually(lambda: hilgate.call("test_reactor_status", {{"run": run}}).get("run_ok"))

@pytest.fixture(scope="module")
def wide_run(hilgate_bench):
    hilgate_bench.call("bench_run_start", {{"devices": [{{"kind": "debugger"}}]}}).require()

def test_inside_a_wider_run(wide_run, dut):
    assert dut.read("main")

def test_a_part_is_not_the_whole(dut):
    dut.flash("large.elf")
    assert not any(dut.read("large"))
"""


def test_verdicts_and_cleanup(bench_project, compile_firmware):
    large = "volatile int large[2000]; int main(void) { for (;;) large[1999] = 1; }"
    bench_project.write("large.elf", compile_firmware(large).read_bytes())
    bench_project.write("reset.yaml", "version: 6\nsteps: [{device: dut, action: reset}]")
    bench_project.write("test_it.py", SUITE)
    verdicts, output = run_pytest(bench_project)
    assert verdicts == {
        "test_agentic_hil_style": "PASSED",
        "test_a_run_that_is_left_open": "PASSED",
        "test_sessions_do_not_leak": "PASSED",
        "test_a_detached_run": "PASSED",
        "test_inside_a_wider_run": "PASSED",
        "test_a_second_helper_keeps_the_output": "PASSED",
        "test_fail_on_of_a_board_that_never_ran": "FAILED",
        "test_a_part_is_not_the_whole": "FAILED",
        "test_a_fault_that_nobody_reads": "FAILED",
        "test_old_output_is_no_answer": "FAILED",
    }, output
    assert "left halted" in output
    assert "large is too large" in output
    assert "hilgate_pytest/helpers.py" not in output


@pytest.mark.parametrize(
    ("flags", "summary"), [([], "1 failed, 1 error"), (["--hilgate-skip-missing"], "2 skipped")]
)
def test_with_no_bench(project, flags, summary):
    project.write("test_it.py", "def test_it(dut): dut.reset()")
    project.write("boot.plan.yaml", "version: 6\nsteps: [{action: reset}]")
    assert summary in run_pytest(project, *flags)[1]


def test_a_project_without_hardware_tests_never_imports_hilgate(project):
    project.write("testconfig.yaml", "database: test")
    project.write("test_it.py", "import sys\ndef test_it(): assert 'hilgate' not in sys.modules")
    assert run_pytest(project)[0] == {"test_it": "PASSED"}
