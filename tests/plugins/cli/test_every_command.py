"""Each declared command's own example, with --json, in every state that a bench can be in."""

import contextlib
import json
import shlex
import shutil
import subprocess
import sys

import pytest

from hilgate_cli.commands import Grammar, Request
from hilgate_sdk import PROJECT_PERMISSIONS, Bench, Operation
from support.board import EXAMPLE, Board
from support.forked import Forker
from support.supply import StandInSupply
from support.tools import need

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="forks, and needs ptys")

GRAMMAR = Grammar(Bench.open())
COMMANDS = {each.command.name: each.command for each in GRAMMAR.listings.values()}

# Two would change the installation under test. The demo uses no bench, and has tests of its own.
NOT_RUN = {"upgrade", "uninstall", "demo"}
NEED_THE_BOARD = {"run", "doctor", "exchange", "monitor"}  # besides those that declare a device
ENDINGS = {"monitor": " --eof-idle-timeout-s 0.1"}
PLAN = "run quick.yaml"
FIRST = {
    "last-report": ["probe"],
    "last-error": ["ram no_such_symbol"],
    "evidence verify": [PLAN],
    "run-evidence": [PLAN],
}
REFUSED_HERE = {
    "grant": "confirmation_required",  # no terminal
    "adopt-hardware": "adapter_not_found",  # no USB probe
    "import-config": "config_exists",
    "test-reactor-stop": "run_not_found",
}
CHECKS = """
[[check]]
symbol = "sensor.temperature_c"
equals = 23.5
"""
EFFECTS = ("resets", "sector_erases", "bytes_programmed", "uart_bytes_in", "can_frames_in")


@pytest.fixture(scope="module")
def forker():
    with contextlib.closing(Forker()) as made:
        yield made


@pytest.fixture(scope="module")
def board():
    with Board() as shared:
        yield shared


@pytest.fixture(scope="module")
def supply():
    with contextlib.closing(StandInSupply("rs3005p")) as made:
        yield made


@pytest.fixture(scope="module")
def ram_image(tmp_path_factory):
    elf = tmp_path_factory.mktemp("ram") / "ram.elf"
    flags = ["-mcpu=cortex-m4", "-mthumb", "-nostdlib", "-Wl,-Ttext=0x20001000,--nmagic"]
    compiler = [need("arm-none-eabi-gcc"), *flags, "-xc", "-", "-o", elf]
    subprocess.run(compiler, input=b"void _start(void) { for (;;); }", check=True)
    return elf.read_bytes()


@pytest.fixture
def unplugged(board, tmp_path, tag):
    """A probe whose board has no power, and real backends with nothing behind them."""
    writable = {"permissions": {"allow_write": True}}
    yield {
        "dut": board.probe(),
        "dut_uart": {"plugin": "serial", "device": str(tmp_path / "ttyACM0"), **writable},
        "dut_can": {"plugin": "socketcan", "channel": tag[:12], **writable},
    }
    board.switch_power(True)


@pytest.fixture
def run(forker):
    def run(line):
        ran = forker.run(["--json", *shlex.split(line)])
        envelope = json.loads(ran.stdout)
        result = envelope["result"]
        assert list(envelope) == ["command", "ok", "exit_code", "result"]
        assert envelope["exit_code"] == ran.returncode, ran.stderr
        assert envelope["ok"] is result["ok"] is (ran.returncode == 0)
        assert result["ok"] or result["likely_causes"], result
        assert result.get("error_type") != "internal_error", result
        assert "Traceback" not in ran.stderr
        run.last = result
        return ran.returncode, None if result["ok"] else result["error_type"]

    return run


def test_every_plugin_loads_so_no_command_is_missed():
    plugins = GRAMMAR.bench.plugins.installed
    assert [plugin.problem for plugin in plugins if plugin.problem] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_its_help_has_an_example_of_itself(name):
    GRAMMAR.parse([*name.split(), "--help"], request := Request())
    program, *words = shlex.split(request.target["document"].splitlines()[-1])
    GRAMMAR.parse(words, request := Request())
    assert (program, request.command) == ("hilgate", name)


@pytest.mark.parametrize("name", COMMANDS)
def test_it_gives_one_object_and_the_right_exit_code(
    name, project, run, board, supply, firmware, ram_image, unplugged
):
    example = COMMANDS[name].example.removeprefix("hilgate ")
    assert run(f"{example} --no-such-option") == (2, "invalid_usage")
    if name in NOT_RUN:
        return
    example += ENDINGS.get(name, "")
    GRAMMAR.parse(shlex.split(example), request := Request())
    uses = isinstance(request.target, Operation) and request.target.uses
    needs_board = uses or name in NEED_THE_BOARD

    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True)
    project.write("build/app.elf", firmware.read_bytes())
    project.write("build/ram.elf", ram_image)
    project.write("checks/boot.toml", CHECKS)
    project.write("quick.yaml", "{version: 6, steps: [{action: reset}]}")
    board.load(firmware)
    devices = {
        "dut": board.probe(),
        "dut_uart": board.port(),
        "dut_can": board.bus(),
        "supply": supply.entry(),
    }
    granted = dict.fromkeys(PROJECT_PERMISSIONS, True)

    project.configure(devices, permissions=granted)
    for line in FIRST.get(name, ["flash build/app.elf"] if uses else []):
        run(line)
    refusal = REFUSED_HERE.get(name)
    assert run(example) == (1 if refusal else 0, refusal), run.last
    changes_the_board = run.last.get("side_effect_status") == "committed"

    project.configure({key: {**entry, "permissions": {}} for key, entry in devices.items()})
    board.load(firmware)
    before = board.counters(), list(supply.changes)
    outcome = run(example)
    if changes_the_board:
        assert outcome == (1, "permission_denied"), run.last
    if needs_board:
        assert [board.counters()[key] for key in EFFECTS] == [before[0][key] for key in EFFECTS]
        assert supply.changes == before[1]

    gone = supply.entry(device=str(project.config_path.with_name("ttyACM1")))
    project.configure({**unplugged, "supply": gone}, permissions=granted)
    board.switch_power(False)
    outcome = run(example)
    if needs_board and name != "debugger-info":  # which asks the program, and not the board
        assert outcome[0] == 1, run.last
        assert not outcome[1].startswith("config"), run.last

    project.config_path.write_text("version: 1\ndevices: [")
    outcome = run(example)
    assert not needs_board or outcome == (1, "config_invalid"), run.last

    project.config_path.unlink()
    outcome = run(example)
    assert not needs_board or outcome == (1, "config_file_not_found"), run.last
