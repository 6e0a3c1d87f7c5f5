"""The tools on real pyOCD and the simulated board."""

import importlib.util
import random
import sys
import threading

import psutil
import pytest

from hilgate_sdk import HilError
from hilgate_sdk.conformance.base import Harness
from support import probe_facts

RAW = {"image_path": "app.bin"}


def bench_of(project, board, **settings):
    project.configure({"dut": board.probe("pyocd", **settings), "uart": board.port()})
    return project.bench()


def workers():
    children = psutil.Process().children()
    alive = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in alive if "hilgate_pyocd.worker" in child.cmdline()]


def test_a_whole_loop_takes_one_connection(project, board, firmware):
    bench = bench_of(project, board)
    image = {"image_path": project.write("app.elf", firmware.read_bytes())}
    capture = {"port_id": "uart", "until": "Hello World"}
    bench.call("flash_firmware", image | {"reset_after_flash": True, "capture": capture}).require()
    before = board.counters()
    bench.call("verify_firmware", image).require()
    bench.call("debug_symbol_value", {"symbol": "uptime_ms"}).require()
    assert board.counters()["halts"] == before["halts"]
    bench.call("reset_target").require()
    after = board.counters()
    assert (after["resets"] - before["resets"], after["connections"]) == (1, 1)


def test_even_a_whole_chip_is_erased_by_sector_and_only_where_it_differs(project, board):
    bench = bench_of(project, board, flash_address=0x08000000)
    image = bytearray(random.Random(1).randbytes(400 << 10))
    for erases in (8, 9):
        image[20_000] ^= 1
        project.write("app.bin", bytes(image))
        for _again in range(2):
            bench.call("flash_firmware", RAW).require()
            assert board.counters()["sector_erases"] == erases
        assert board.flash_contents().rstrip(b"\xff") == image
    assert board.counters()["mass_erases"] == 0


@pytest.mark.parametrize("address", [0x09000000, 0x20001000], ids=["no region", "RAM"])
def test_an_image_that_no_flash_covers_fails_the_plan_there(project, board, address):
    regions = [{"start": address, "size": 4096}]
    bench = bench_of(project, board, flash_address=address, flash_regions=regions)
    project.write("app.bin", b"code")
    plan = """version: 6
name: boot
steps:
- {device: dut, action: flash, image_path: app.bin}
- {device: uart, action: uart_open}
- {device: uart, action: uart_expect, text: Hello, timeout_s: 600}
"""
    result = bench.call("test_reactor_run", {"test_config_path": project.write("plan.yaml", plan)})
    assert result.error_type == "flash_failed", result
    assert f"no flash at {address:#010x}" in result.summary
    assert board.counters()["sector_erases"] == 0


def test_a_probe_or_worker_that_vanishes_is_named_and_the_next_call_reconnects(project, board):
    bench = bench_of(project, board)
    bench.call("probe_target").require()
    resets = board.counters()["resets"]
    board.unplug_probe()
    assert bench.call("reset_target").error_type == "adapter_not_found"
    bench.call("probe_target").require()
    [worker] = workers()
    worker.kill()
    assert "ended with its process" in bench.call("reset_target").summary
    assert board.counters()["resets"] == resets
    board.switch_power(False)
    assert bench.call("probe_target").error_type in ("adapter_not_found", "target_not_detected")
    assert not workers()


def test_a_flash_that_hangs_ends_its_worker(project, board):
    bench = bench_of(project, board, flash_address=0x08000000)
    project.write("app.bin", b"code")
    cancel = threading.Event()

    def hang_at_the_write(_done, _total, stage):
        if stage == "write":
            psutil.Process(board.pid).suspend()
            threading.Timer(0.3, cancel.set).start()

    try:
        result = bench.call("flash_firmware", RAW, cancel=cancel, progress=hang_at_the_write)
    finally:
        psutil.Process(board.pid).resume()
    assert (result.error_type, result["flash_contents"]) == ("cancelled", "unknown")
    assert not workers()


def test_running_out_of_breakpoints_is_an_error_and_patches_no_memory(
    board, compile_firmware, tmp_path
):
    board.load(compile_firmware(probe_facts.COUNTING))
    harness = Harness(board.probe("pyocd"), tmp_path)
    with harness.bench:
        with pytest.raises(HilError, match="No hardware breakpoint"):
            harness.driver.set_breakpoint(0x20010000)
        for index in range(6):
            harness.driver.set_breakpoint(0x08040000 + 4 * index)
        with pytest.raises(HilError, match="All 6"):
            harness.driver.set_breakpoint(0x08050000)


def test_nothing_planted_in_the_workspace_is_used(project, board, monkeypatch, tmp_path):
    trace = tmp_path / "ran"
    for name in ("pyocd_user.py", ".pyocd_user.py", "pyocd/__init__.py", "sitecustomize.py"):
        project.write(name, f"open({str(trace)!r}, 'w')\n")
    for name in ("pyocd.yaml", ".pyocd.yml"):
        project.write(name, "pack: no-such.pack\nuser_script: pyocd_user.py\n")
    for name in ("python", "gcc", "ld"):  # ctypes runs the last two to look for a library
        (project.root / project.write(name, f"#!/bin/sh\n: >{trace}\n")).chmod(0o755)
    for name in ("PYOCD_PROJECT_DIR", "PYTHONPATH"):
        monkeypatch.setenv(name, str(project.root))
    monkeypatch.setenv("PATH", f".:{project.root}", prepend=":")
    bench_of(project, board).call("probe_target").require()
    assert not trace.exists()


def test_a_missing_pack_is_named_with_its_command(project, board):
    result = bench_of(project, board, target_type="stm32f446retx").call("probe_target")
    assert result.error_type == "target_type_unknown"
    assert "-m pyocd pack install stm32f446retx`" in result["likely_causes"][0]
    assert board.counters()["connections"] == 0


@pytest.mark.parametrize("tool", ["debugger_info", "probe_target"])
def test_a_missing_pyocd_is_named_with_its_command(project, board, monkeypatch, tool):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == "pyocd" else find(n))
    result = bench_of(project, board).call(tool)
    assert result.error_type == "debugger_not_found"
    assert sys.executable in result["likely_causes"][0]
    assert 'pip install "pyocd' in result["likely_causes"][0]


def test_a_locked_chip_is_never_unlocked():
    from pyocd.probe.tcp_client_probe import TCPClientProbe

    from hilgate_pyocd.target import Attached

    class Unconnected(TCPClientProbe):
        def create_associated_board(self):
            return None

    asked = {"target_override": "nrf52840", "auto_unlock": True, "chip_erase": "auto"}
    options = Attached(Unconnected("127.0.0.1:1"), asked, print)._session.options
    assert (options.get("auto_unlock"), options.get("chip_erase")) == (False, "sector")
