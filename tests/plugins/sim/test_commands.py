"""The board as a user meets it: in a config, and through `hilgate sim`."""

import json
import shlex
import subprocess
import sys

import pytest

from support.tools import need

PROBE = {"plugin": "sim", "permissions": {"allow_flash": True, "allow_reset": True}}
PORT = {"plugin": "sim_uart", "permissions": {"allow_write": True}}


@pytest.fixture
def bench(project, firmware):
    project.configure({"dut": PROBE, "dut_uart": PORT})
    project.write("app.elf", firmware.read_bytes())
    yield (opened := project.bench())
    opened.close()
    project.configure({"dut": PROBE})
    project.bench().call("sim_stop").require()


def test_the_board_keeps_its_firmware_between_processes_and_restarts(project, bench):
    assert project.cli("flash", "app.elf").returncode == 0
    status = json.loads(project.cli("sim", "status", "--json").stdout)["result"]
    assert (status["counters"]["sector_erases"], status["open_to_outside_tools"]) == (1, False)
    assert bench.call("sim_stop")["stopped"]
    assert not bench.call("sim_status")["running"]
    bench.call("com_session_start").require()
    bench.call("com_write", {"port_id": "dut_uart", "text": "ping\n"}).require()
    assert bench.call("com_read", {"until": "pong", "wait_timeout_s": 20})["data"][
        "text"
    ].startswith("pong")


def test_the_printed_openocd_command_reaches_the_board(bench):
    need("openocd")
    command = shlex.split(bench.call("sim_start")["openocd"])
    script = (
        "gdb_port disabled; tcl_port disabled; telnet_port disabled; program app.elf verify exit"
    )
    subprocess.run([*command, "-c", script], check=True, capture_output=True)
    assert bench.call("sim_status")["counters"]["sector_erases"] == 1


def test_a_board_that_is_in_use_is_neither_stopped_nor_opened(bench):
    bench.call("com_session_start").require()
    assert bench.call("sim_stop").error_type == "device_busy"
    assert bench.call("sim_start").error_type == "device_busy"


def test_a_named_board_needs_no_config_and_is_shared(project):
    bench = project.bench()
    assert "needs no config" in bench.call("sim_start")["likely_causes"][-1]
    serial = bench.call("sim_start", {"board": "Lab"})["probe_id"]
    project.configure({"dut": PROBE | {"board": "lab"}})
    assert serial in str(bench.call("probe_target").require())
    project.configure({"dut": PROBE | {"board": "lab"}, "other": PROBE})
    assert bench.call("sim_stop").error_type == "ambiguous_device"
    assert bench.call("sim_stop", {"board": "lab"})["stopped"]


@pytest.mark.parametrize("name", ["../up", "a/b", "", "x" * 61, "/a\0b", "WORKSPACE"])
def test_a_board_is_never_put_in_a_strange_place(project, name):
    project.configure(
        {"dut": PROBE | {"board": name.replace("WORKSPACE", str(project.root / "b"))}}
    )
    assert project.bench().call("probe_target").error_type == "config_invalid"
    assert not (project.root / "b").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pty")
def test_other_backends_share_the_boards_leases(project, board):
    need("openocd")
    devices = {
        "sim": board.probe(),
        "openocd": board.probe("openocd"),
        "sim_uart": board.port(),
        "serial": board.port("serial"),
    }
    project.configure(devices)
    holder, other = project.bench(), project.bench()
    holder.call(
        "bench_run_start",
        {"devices": [{"kind": "debugger", "id": "sim"}, {"kind": "uart", "id": "sim_uart"}]},
    ).require()
    assert other.call("probe_target", {"debugger_id": "openocd"}).error_type == "device_busy"
    assert other.call("com_session_start", {"port_id": "serial"}).error_type == "device_busy"
