"""The tools on a stand-in for the program, which drives the simulated board."""

import contextlib
import signal
import subprocess
import threading

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilgate_cubeprog.output import Output
from hilgate_cubeprog.places import usual_folders
from hilgate_sdk import HilError
from support.cubeprog_standin import StandIn
from support.project import HILGATE, eventually

IMAGE = {"image_path": "app.elf"}
VERIFIED = "File download complete\nDownload verified successfully"

pytestmark = pytest.mark.usefixtures("stand_in_usb")


@pytest.fixture
def program(project, board, firmware, tmp_path):
    program = StandIn(tmp_path / "tools", board)
    project.configure({"dut": program.probe(probe_id=board.serial), "uart": board.port()})
    project.write("app.elf", firmware.read_bytes())
    return program


def has_ended(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(("mode", "word"), [("hotplug", "mode=NORMAL"), ("under_reset", "mode=UR")])
def test_it_flashes_and_only_a_reset_resets(project, board, program, mode, word):
    project.configure({"dut": program.probe(connect_mode=mode), "uart": board.port()})
    bench, capture = project.bench(), {"port_id": "uart", "until": "Hello World"}
    bench.call("flash_firmware", IMAGE | {"reset_after_flash": True, "capture": capture}).require()
    before = board.counters()
    assert bench.call("probe_target").require()["device_name"] == "STM32F446xx"
    bench.call("verify_firmware", IMAGE).require()
    bench.call("debug_symbol_value", {"symbol": "uptime_ms"}).require()
    assert [board.counters()[k] for k in ("resets", "halts")] == [before["resets"], before["halts"]]
    bench.call("reset_target").require()
    assert board.counters()["resets"] == before["resets"] + 1
    assert word in program.runs()[-1]
    assert not {"-e", "-ob"} & {word for run in program.runs() for word in run}


def test_it_tells_its_version_and_cannot_debug(project, program):
    bench = project.bench()
    assert bench.call("debugger_info")["version"] == "2.17.0"
    assert bench.call("debug_start_session", IMAGE).error_type == "not_supported"


def test_an_erase_error_is_quoted_and_stops_the_plan(project, program):
    said = "Error: failed to erase memory\nST-LINK error (DEV_TARGET_RESET_ERR)"
    program.misbehave("-w", said, status=1)
    plan = """version: 6
name: boot
steps:
- {device: dut, action: flash, image_path: app.elf}
- {device: uart, action: uart_open}
- {device: uart, action: uart_expect, text: Hello, timeout_s: 600}
"""
    arguments = {"test_config_path": project.write("plan.yaml", plan)}
    result = project.bench().call("test_reactor_run", arguments)
    assert result.error_type == "flash_erase_failed", result
    assert "Error: failed to erase memory" in result.summary


@pytest.mark.parametrize(
    ("said", "status", "error_type"),
    [
        (f"Error: something broke\n{VERIFIED}", 0, "flash_failed"),
        (VERIFIED, 1, "flash_failed"),
        ("File download complete", 0, "flash_failed"),
        (VERIFIED, 0, "verify_failed"),
        ("Error: Data mismatch found at address 0x08000000", 0, "verify_failed"),
        ("ST-LINK error (DEV_USB_COMM_ERR)", 1, "adapter_not_found"),
        ("Error: Unable to get core ID", 1, "target_not_detected"),
    ],
)
def test_no_wording_or_status_passes_a_flash_that_failed(
    project, program, said, status, error_type
):
    program.misbehave("-w", said, status)
    assert project.bench().call("flash_firmware", IMAGE).error_type == error_type


def test_the_word_reset_in_its_banner_proves_no_reset(project, program):
    program.misbehave("-run")
    assert project.bench().call("reset_target").error_type == "reset_failed"


@pytest.mark.parametrize("how", ["timeout", "cancelled"])
def test_a_hung_program_ends_with_its_child(project, board, program, how):
    limit = {"timeout_s": 3} if how == "timeout" else {}
    project.configure({"dut": program.probe(probe_id=board.serial, **limit)})
    program.misbehave("-w", hang=True)
    bench, cancel = project.bench(), threading.Event()
    if how == "cancelled":
        threading.Thread(target=lambda: (eventually(program.hung_pids), cancel.set())).start()
    result = bench.call("flash_firmware", IMAGE, cancel=cancel)
    assert (result.error_type, result["flash_contents"]) == (how, "unknown")
    tool, its_child = program.hung_pids()
    assert not psutil.pid_exists(tool)
    eventually(lambda: has_ended(its_child))
    program.misbehave()
    project.bench().call("flash_firmware", IMAGE).require()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_hung_program_ends_with_hilgate(project, program, ending):
    program.misbehave("-w", hang=True)
    command = [HILGATE, "flash", "app.elf", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as hilgate:
        pids = eventually(program.hung_pids)
        hilgate.send_signal(ending)
        printed = hilgate.communicate()[0]
    assert ending == signal.SIGKILL or "flash contents are unknown" in printed
    eventually(lambda: all(map(has_ended, pids)))
    project.bench().call("probe_target").require()


@pytest.mark.parametrize(("count", "error"), [(0, "adapter_not_found"), (2, "ambiguous_hardware")])
def test_without_a_probe_id_there_must_be_one_probe(project, make_board, tmp_path, count, error):
    boards = [make_board() for _ in range(count)]
    program = StandIn(tmp_path / "tools", *boards)
    project.configure({"dut": program.probe()})
    result = project.bench().call("reset_target")
    assert result.error_type == error
    assert all(board.serial.upper() in result.summary for board in boards)
    assert program.runs() == [["-l", "st-link-only"]]


def test_it_is_found_in_its_usual_place_and_never_in_the_workspace(
    project, board, home, monkeypatch
):
    planted = StandIn(project.root, board)
    monkeypatch.setenv("PATH", f".:{project.root}")
    project.configure({"dut": planted.probe()})
    assert project.bench().call("probe_target").error_type == "config_invalid"
    project.configure({"dut": {"plugin": "cubeprog"}})
    assert project.bench().call("probe_target").error_type == "debugger_not_found"
    StandIn(home / "STMicroelectronics/STM32Cube/STM32CubeProgrammer/bin", board)
    project.bench().call("probe_target").require()
    assert planted.runs() == []


def test_on_windows_the_newest_toolset_comes_first(tmp_path, monkeypatch):
    for version in ("1.9.0", "1.18.0"):
        (tmp_path / "ST" / f"STM32CubeCLT_{version}").mkdir(parents=True)
    monkeypatch.setenv("SYSTEMDRIVE", str(tmp_path))
    versions = [path.parts[-3] for path in usual_folders("win32")[-2:]]
    assert versions == ["STM32CubeCLT_1.18.0", "STM32CubeCLT_1.9.0"]


def test_a_probe_id_cannot_add_an_argument(project, program):
    project.configure({"dut": program.probe(probe_id="1 -e all")})
    assert project.bench().call("probe_target").error_type == "config_invalid"


@pytest.mark.parametrize(
    ("line", "size"),
    [
        (b"Flash size  : 512 KBytes (default)\r\n", 512 << 10),
        (b"\x1b[39;49mNVM size  : 1.5 MBytes", 3 << 19),
        (b"Flash size  : \n2 MBytes", None),
    ],
)
def test_flash_sizes_are_read(line, size):
    assert Output(0, line).flash_size == size


@given(st.lists(st.sampled_from([b"Flash size:", b"\n", b"Error", b"9", b"KB"]) | st.binary()))
def test_no_output_gives_a_traceback_or_a_pass(pieces):
    output = Output(0, b"".join(pieces))
    assert (output.flash_size or 0) >= 0
    with pytest.raises(HilError):
        output.require("flash_failed", "Download verified successfully")
