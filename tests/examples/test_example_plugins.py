"""The out-of-tree plugins, installed as the separate packages that they are."""

import contextlib
import json
import runpy
import shutil

import pytest

from support.environments import Environment
from support.project import REPOSITORY
from support.tools import need

TCP_SERIAL = REPOSITORY / "examples" / "hilgate-tcp-serial"
JSONL = REPOSITORY / "examples" / "hilgate-jsonl"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    made = Environment(tmp_path_factory.mktemp("environment"))
    made.install(TCP_SERIAL, JSONL)
    return made


def test_tcp_serial_passes_its_own_suite_against_ser2net(environment, tmp_path):
    need("ser2net")
    shutil.copytree(TCP_SERIAL / "tests", tmp_path / "tests")
    assert "skipped" not in environment.succeed(environment.python, "-m", "pytest", cwd=tmp_path)


def test_the_example_plan_runs_through_ser2net(environment, project, board, firmware, tmp_path):
    need("ser2net")
    ser2net = runpy.run_path(str(TCP_SERIAL / "tests" / "test_ser2net.py"))["Server"]
    with contextlib.closing(ser2net(tmp_path)) as server:
        server.device.unlink()
        server.device.symlink_to(board.pty)
        port = {**server.entry, "permissions": {"allow_write": True}}
        project.configure({"dut": board.probe(), "dut_uart": port})
        project.write("app.elf", firmware.read_bytes())
        shutil.copy(REPOSITORY / "examples/nucleo-f446re_demo/testconfig.yaml", project.root)
        run = [*environment.hilgate, "run", "testconfig.yaml", "--set", "image=app.elf", "--json"]
        assert json.loads(environment.succeed(*run))["ok"]
        server.stop()
        assert "com_port_open_failed" in environment.run(*run).stdout


def test_jsonl_serves_tools_and_nothing_else(environment, project, board, firmware):
    board.load(firmware)
    project.configure({"dut": board.probe(), "dut_uart": board.port()})
    example = (JSONL / "README.md").read_text().split("```json\n")[1].split("```")[0]
    output = environment.succeed(*environment.hilgate, "jsonl", input=example)
    assert "Hello World" in json.loads(output.splitlines()[2])["data"]["text"]

    lines = '[]\n\n{\n{"tool": "new_plugin"}\n{"tool": "reset_target", "mode": "walk"}\n'
    done = environment.run(*environment.hilgate, "jsonl", input=lines)
    errors = [json.loads(line)["error_type"] for line in done.stdout.splitlines()]
    assert errors == ["invalid_usage", "invalid_usage", "unknown_tool", "invalid_argument"]
    assert done.returncode == 2
