"""The whole loop on every front-end, through real OpenOCD to the simulated board."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support.board import segments
from support.mcp_client import agent
from support.project import HILGATE, REPOSITORY, eventually
from support.tools import need

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the board's port is a pty")

CONFIG = """\
version: 1
workspace_root: {root}
devices:
  dut:
    plugin: openocd
    interface_cfg: interface/stlink.cfg
    target_cfg: target/stm32f4x.cfg
    probe_id: "{serial}"
    permissions: {{allow_flash: true, allow_reset: true, allow_debug_execution: true}}
  dut_uart:
    plugin: serial
    device: {pty}
    baudrate: 115200
    permissions: {{allow_write: true}}
  dut_can:
    plugin: socketcan
    channel: can0
    permissions: {{allow_write: true}}
"""
PLAN = """\
version: 6
steps:
  - {device: dut, action: flash, image_path: build/app.elf}
  - {device: dut_uart, action: uart_open}
  - {device: dut, action: reset}
  - {device: dut_uart, action: uart_read, comparator: {equals: %s}, timeout_s: %s}
"""
LOOP = [
    ("flash_firmware", {"image_path": "build/app.elf"}),
    ("com_session_start", {"port_id": "dut_uart"}),
    ("reset_target", {}),
    ("com_read", {"port_id": "dut_uart", "until": "Hello World"}),
]


@pytest.fixture(autouse=True)
def bench_like_a_real_one(project, board, firmware, tmp_path, monkeypatch):
    """The config is that of a real Nucleo. Only OpenOCD's ST-Link script is led to the board."""
    stock = Path(need("openocd")).resolve().parents[1] / "share/openocd/scripts"
    script = tmp_path / "scripts/interface/stlink.cfg"
    script.parent.mkdir(parents=True)
    script.write_text(
        f"source {{{stock}/interface/stlink.cfg}}\nhla_stlink_backend tcp {board.stlink_port}\n"
    )
    monkeypatch.setenv("OPENOCD_SCRIPTS", str(script.parents[1]))
    project.config_path.parent.mkdir(parents=True)
    project.config_path.write_text(
        CONFIG.format(root=project.root, serial=board.serial, pty=board.pty)
    )
    project.write("build/app.elf", firmware.read_bytes())


def is_flashed(board, firmware):
    flash = board.flash_contents()
    return all(flash[at - 0x0800_0000 :].startswith(data) for at, data in segments(firmware))


def command(project, *words):
    ran = project.cli(*words, "--json")
    envelope = json.loads(ran.stdout)
    assert envelope["exit_code"] == ran.returncode
    return ran.returncode, envelope["result"]


def test_an_agent_reads_the_banner(project, board, firmware):
    with agent(project.root) as host:
        assert {name for name, _ in LOOP} <= set(host.tools())
        progress = []
        results = [host.call(name, arguments, progress) for name, arguments in LOOP]
    assert [result["summary"] for result in results if not result["ok"]] == []
    assert results[-1]["data"]["text"] == "Hello World"
    assert is_flashed(board, firmware)
    assert board.counters()["connections"] == 1
    assert progress
    assert sum(len(json.dumps(result)) for result in results) < 1600


def test_the_tool_list_of_this_bench_stays_small(project):
    with agent(project.root) as host:
        tools = host.tools().values()
    listed = [tool.model_dump_json(by_alias=True, exclude_unset=True) for tool in tools]
    assert sum(map(len, listed)) < 51_438 / 2  # Agentic HIL's list


def test_a_program_reads_the_banner(project, board, firmware):
    with project.bench() as bench:
        results = [bench.call(name, arguments).require() for name, arguments in LOOP]
    assert results[-1]["data"]["text"] == "Hello World"
    assert is_flashed(board, firmware)
    assert command(project, "audit", "verify")[0] == 0


def test_a_plan_reads_the_banner_and_can_fail(project, board, firmware):
    code, result = command(project, "run", project.write("plan.yaml", PLAN % ("Hello World", 30)))
    assert (code, [step["result"]["ok"] for step in result["steps"]]) == (0, [True] * 4)
    assert is_flashed(board, firmware)
    code, result = command(project, "run", project.write("plan.yaml", PLAN % ("Hello", 0.3)))
    assert (code, result["failed_step"]) == (3, 4)


def test_one_command_reads_the_banner_and_can_fail(project, board, firmware):
    words = ("flash", "app.elf", "--capture", "dut_uart", "--until", "Hello World")
    ran = project.cli(*words, cwd=project.root / "build")
    assert ran.returncode == 0, ran.stderr
    assert "Hello World" in ran.stdout
    assert is_flashed(board, firmware)
    wrong = ("--capture", "dut_uart", "--until", "Goodbye", "--wait-timeout-s", "0.3")
    assert command(project, "flash", "build/app.elf", *wrong)[0] == 3


def test_the_client_in_the_manual_works(project, board, firmware):
    manual = (REPOSITORY / "docs/command-line.md").read_text()
    client = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    assert len(client.splitlines()) <= 20
    project.write("checks/boot.toml", '[[check]]\nsymbol = "sensor.temperature_c"\nequals = 23.5')
    path = os.pathsep.join([os.path.dirname(HILGATE), os.environ["PATH"]])
    ran = subprocess.run(
        [sys.executable, "-c", client],
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ran.stdout.splitlines() == ["backend openocd", "flash ok", "verify ok", "check ok"]
    assert (ran.returncode, board.counters()["connections"]) == (0, 1)
    assert is_flashed(board, firmware)


@pytest.fixture
def holder():
    """Another hilgate process, which has just reset the board."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([HILGATE, "--json"], **pipes) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            return next(record for record in map(json.loads, process.stdout) if "end" in record)

        process.ask = ask
        assert ask("reset")["ok"]
        yield process


RESERVE = 'call bench_run_start {"label": "soak", "devices": [{"kind": "debugger", "id": "dut"}]}'


def test_a_held_device_is_refused_by_name_and_free_once_its_holder_is_killed(
    project, board, holder
):
    assert holder.ask(RESERVE)["ok"]
    resets = board.counters()["resets"]
    code, result = command(project, "reset")
    assert (code, result["error_type"]) == (1, "device_busy")
    assert f"process {holder.pid} " in result["summary"]
    assert "soak" in result["summary"]
    assert board.counters()["resets"] == resets
    children = psutil.Process(holder.pid).children(recursive=True)
    assert "openocd" in [child.name() for child in children]
    holder.kill()
    holder.wait()
    assert command(project, "reset")[0] == 0
    eventually(lambda: not any(map(is_alive, children)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_device_that_is_only_warm_is_handed_over_and_back(project, board, holder):
    assert "openocd" in [child.name() for child in psutil.Process(holder.pid).children()]
    assert command(project, "reset")[0] == 0
    assert holder.ask("reset")["ok"]
    assert board.counters()["connections"] == 3


def test_a_session_reports_a_lost_connection_and_replays_nothing(board, holder):
    resets = board.counters()["resets"]
    board.unplug_probe()
    assert holder.ask("reset")["exit_code"] == 1
    assert board.counters()["resets"] == resets
    assert holder.ask("reset")["ok"]
    holder.stdin.close()
    assert holder.wait() == 1
