import json
import signal
import subprocess

import psutil
import pytest

from hilgate_openocd.banks import role
from hilgate_sdk.flashed import flashed_elfs_in
from support.project import HILGATE, eventually
from support.tools import need

FULL = {"image_path": "app.elf", "full": True}


def replacing(command, body):
    """Tcl that replaces one of OpenOCD's commands once it exists."""
    replace = f'rename "{command}" {{}}; proc "{command}" args {{{body}}}'
    return f"lappend post_init_commands {{{replace}}}"


@pytest.mark.parametrize(
    ("settings", "error_type", "quoted"),
    [
        ({"executable": "no-such-openocd"}, "debugger_not_found", "no-such-openocd"),
        ({"target_cfg": "target/none.cfg"}, "debugger_config_not_found", "target/none.cfg"),
        ({"probe_id": "NOT-THIS-ONE"}, "adapter_not_found", "OpenOCD"),
        ({"transport": "carrier-pigeon"}, "debugger_error", "carrier-pigeon"),
    ],
)
def test_a_failure_to_connect_has_a_type(configure, settings, error_type, quoted):
    result = configure(**settings).call("probe_target")
    assert (result.error_type, quoted in result.summary) == (error_type, True), result


def test_a_board_without_power_is_told_from_a_missing_probe(configure, board):
    board.switch_power(False)
    assert configure().call("probe_target").error_type == "target_not_detected"


def test_an_error_line_in_a_good_reset_is_a_warning(configure, target_script):
    script = target_script(
        "[target current] configure -event reset-end {catch {flash erase_address 4 4}}"
    )
    result = configure(target_cfg=script).call("reset_target")
    assert result.ok
    assert result["warnings"][0].startswith("OpenOCD: ")


@pytest.mark.parametrize(
    ("command", "body", "error_type"),
    [
        ("flash erase_address", "error {sector 0 is protected}", "flash_erase_failed"),
        ("flash write_image", "error {sector 0 is protected}", "flash_failed"),
        ("flash write_image", "", "verify_failed"),
    ],
)
def test_a_failed_flash_says_which_step(configure, target_script, command, body, error_type):
    bench = configure(target_cfg=target_script(replacing(command, body)))
    bench.call("verify_firmware", {"image_path": "app.elf"}).require()
    result = bench.call("flash_firmware", FULL)
    assert (result.error_type, result["flash_contents"]) == (error_type, "unknown")
    assert not body or "sector 0 is protected" in result.summary
    assert flashed_elfs_in(bench.source.usable().state_dir, "dut") == []


@pytest.mark.parametrize("ending", ["timeout", signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_hanging_flash_is_ended_with_its_children(
    project, configure, target_script, tmp_path, ending
):
    pids, wrapper = tmp_path / "pids", tmp_path / "openocd-with-a-child"
    wrapper.write_text(
        f'#!/bin/sh\nsleep 600 &\necho $! $$ > {pids}.draft\nexec {need("openocd")} "$@"\n'
    )
    wrapper.chmod(0o755)
    hang = f"file rename {pids}.draft {pids}; while 1 {{echo busy; sleep 5}}"
    configure(
        executable=str(wrapper),
        target_cfg=target_script(replacing("flash write_image", hang)),
        timeout_s=2 if ending == "timeout" else 60,
    )
    command = [HILGATE, "flash", "app.elf", "--full", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as flashing:
        eventually(pids.exists)
        if ending != "timeout":
            flashing.send_signal(ending)
        output = flashing.communicate()[0]
    if ending != signal.SIGKILL:
        result = json.loads(output)["result"]
        assert result["error_type"] == ("timeout" if ending == "timeout" else "cancelled")
        assert "flash contents are unknown" in result["summary"]
        assert not psutil.pid_exists(int(pids.read_text().split()[1]))
    assert configure().call("flash_firmware", FULL).ok
    eventually(lambda: not any(map(alive, pids.read_text().split())))


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("name", "driver", "start", "expected"),
    [
        ("stm32f4x.flash", "stm32f2x", 0x08000000, "main"),
        ("stm32h7x.bank2.cpu0", "stm32h7x", 0x08100000, "main"),
        ("stm32l5x.flash_alias_s", "stm32l4x", 0x0C000000, "main"),
        ("nrf52.flash", "nrf5", 0, "main"),
        ("k64.pflash", "kinetis", 0, "main"),
        ("main_flash_cm4", "psoc6", 0x10000000, "main"),
        ("stm32f4x.otp", "stm32f2x", 0x1FFF7800, "otp"),
        ("mine.flash", "stm32f2x", 0x1FFF7800, "other"),
        ("nrf52.uicr", "nrf5", 0x10001000, "options"),
        ("lockbits.flash", "efm32", 0x0FE04000, "options"),
        ("mdr_info.flash", "mdr", 0, "options"),
        ("numicro.flash_config", "numicro", 0x00300000, "options"),
        ("super_flash_key_cm0", "psoc6", 0x16005A00, "options"),
        ("stm32f4x.qspi", "stmqspi", 0x90000000, "external"),
        ("rp2040.flash", "rp2040_flash", 0x10000000, "external"),
        ("psoc5lp.eeprom", "psoc5lp_eeprom", 0x40008000, "other"),
    ],
)
def test_only_what_is_surely_main_flash_counts_as_such(name, driver, start, expected):
    assert role(name, driver, start) == expected
