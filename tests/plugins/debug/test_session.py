import json
import threading

import pytest

from support.debugging import Dut, elf_at, line_of, link, source
from support.project import eventually
from support.standins import in_thread

RAM_SCRIPT = """
ENTRY(start)
SECTIONS { . = 0x20001000; .text : { KEEP(*(.vectors)) *(.text*) } .data : { *(.data*) } }
"""
RAM_SOURCE = """
volatile unsigned ticks = 1, marker = 77, zero;
void start(void) { for (;;) ticks++; }
__attribute__((section(".vectors"))) void *const vectors[] = {(void *)0x20008000, start};
"""


def running(dut):
    return dut("debug_get_session_status")["status"] == "running"


def test_without_a_session(dut):
    for tool in ("debug_stop_session", "debug_get_session_status", "debug_list_breakpoints"):
        assert dut(tool)["active"] is False
    for tool in (
        "debug_continue",
        "debug_halt",
        "debug_get_stop_reason",
        "debug_clear_breakpoints",
    ):
        dut.fails("session_not_active", tool)


def test_a_refused_session_touches_nothing(dut, board):
    before = board.counters()
    dut.configure("allow_debug_execution")
    dut.fails("permission_denied", "debug_start_session")
    dut.configure("allow_reset")
    dut.fails("permission_denied", "debug_start_session", mode="reset_halt")
    dut.configure(permissions={**dut.entry["permissions"], "allow_raw_debugger_commands": True})
    dut.fails("permission_denied", "debug_start_session", mode="reset_halt")
    after = board.counters()
    assert (after["halts"], after["resets"]) == (before["halts"], before["resets"])


def test_load_flashes_and_a_session_keeps_flashing_out(project, board, variables):
    dut, image = Dut(project, board.probe()), project.write("app.elf", variables.read_bytes())
    assert (
        dut("debug_start_session", image_path=image, mode="load")["session"]["status"] == "halted"
    )
    dut.fails("session_already_active", "debug_start_session")
    dut.fails("resource_busy", "flash_firmware", image_path=image)
    dut("debug_set_breakpoint", location={"function": "main"})
    assert dut("debug_continue")["stop"]["breakpoint_id"] == 1
    assert dut("debug_stop_session")["core"] == "halted"
    unmet = dut.fails("comparator_unmet", "check_symbol", symbol="ticks", comparator={"equals": 5})
    assert "left halted" in unmet["likely_causes"][0]


@pytest.mark.parametrize("level", ["-Og", "-O2"])
def test_breakpoints_find_every_inlined_copy(project, board, compile_firmware, level):
    dut = Dut(project, board.probe()).flash(compile_firmware(source("variables"), level))
    dut.await_change()("debug_start_session")
    for location in ("inlined", f"main.c:{line_of('variables', 'inlined')}"):
        assert len(dut("debug_set_breakpoint", location=location)["breakpoint"]["addresses"]) == 2
        dut.write("order", 1)
        assert dut("debug_continue")["stop"]["frame"]["function"] == "inlined"
        dut("debug_clear_breakpoints")
        dut("run_until", location="tick")
    comment = line_of("variables", "a comment in tick")
    assert dut("run_until", location=f"main.c:{comment}")["stop"]["frame"]["line"] == comment + 1
    for location in ("main.c:1", "main.c:999", "ain.c:50", "sensor", "missing"):
        dut.fails("symbol_not_found", "debug_set_breakpoint", location=location)
    assert dut("debug_list_breakpoints")["breakpoints"] == []


def test_a_breakpoint_that_does_not_fit_is_not_half_set(dut):
    dut("debug_start_session")
    for name in ("main", "Reset_Handler", "Default_Handler", "HardFault_Handler", "uart_init"):
        dut("debug_set_breakpoint", location=name)
    assert not dut.bench.call("debug_set_breakpoint", {"location": "inlined"}).ok
    dut("debug_set_breakpoint", location="tick")
    assert dut("debug_continue")["stop"]["frame"]["function"] == "tick"


def test_a_wait_lets_other_calls_through_and_can_be_cancelled(dut):
    dut("debug_start_session")
    waiting = in_thread(lambda: dut.bench.call("debug_continue"))
    eventually(lambda: running(dut))
    dut.await_change().fails("stop_reason_not_available", "debug_get_stop_reason")
    assert dut("debug_halt")["stop_reason"] == waiting()["stop_reason"] == "halted"

    cancel = threading.Event()
    waiting = in_thread(lambda: dut.bench.call("run_until", {"location": "never"}, cancel=cancel))
    eventually(lambda: running(dut))
    cancel.set()
    assert waiting().error_type == "cancelled"
    assert dut("debug_get_session_status")["session"]["breakpoints"] == []
    dut("debug_halt")


def test_a_fault_or_a_foreign_stop_ends_the_wait(dut):
    dut("debug_start_session")
    dut.write("order", 3)
    foreign = dut.fails("unexpected_breakpoint", "debug_continue")
    assert foreign["stop"]["frame"]["line"] == line_of("variables", "asserts")
    assert dut("debug_get_stop_reason")["target_ok"] is False
    dut("run_until", location="tick", reset=True)
    dut.write("order", 2)
    fault = dut.fails("target_exception", "debug_continue")
    assert fault["stop"]["exception_type"] == "hardfault"
    assert fault["stop"]["crash"]["line"] == line_of("variables", "faults")


def test_run_until_exits_3_when_the_core_stops_elsewhere(dut, project):
    assert dut("run_until", location="Reset_Handler", reset=True)["stop_reason"] == "breakpoint_hit"
    assert dut("run_until", location="tick")["stop"]["frame"]["function"] == "tick"
    assert dut.fails("timeout", "run_until", location="never", timeout_s=0.05).exit_code == 3
    assert dut("debug_get_session_status")["active"] is False
    dut.write("order", 3)
    dut.bench.close()
    ran = project.cli("--json", "run-until", "never")
    result = json.loads(ran.stdout)["result"]
    assert (ran.returncode, result["error_type"]) == (3, "unexpected_stop")
    assert f"main.c:{line_of('variables', 'asserts')}" in result["summary"]


def test_a_lost_probe_ends_the_session(dut, board):
    dut("debug_start_session")
    board.unplug_probe()
    assert not dut.bench.call("debug_continue").ok
    assert dut("debug_get_session_status")["active"] is False
    dut("debug_start_session")


def test_an_image_runs_from_ram_until_the_next_reset(dut, board, project, tmp_path):
    elf = link(tmp_path, {"ram.c": RAM_SOURCE, "ram.ld": RAM_SCRIPT}, "-Tram.ld", "-Wl,-n")
    image, before = project.write("ram.elf", elf.read_bytes()), board.flash_contents()
    dut.fails("memory_write_refused", "load_ram", image_path="build/app.elf")
    dut.configure("allow_flash")
    dut.write(hex(elf_at(elf).find("zero")[0].address), 5)
    assert int(dut("load_ram", image_path=image)["entry"], 16) == elf_at(elf).entry - 1
    assert dut.await_change().value("marker") == 77
    assert dut.value("zero") == 0
    dut("reset_target")
    eventually(lambda: dut.value("marker") == 0x1234)
    assert board.flash_contents() == before
    for permission in ("allow_memory_write", "allow_debug_execution"):
        dut.configure(permission)
        dut.fails("permission_denied", "load_ram", image_path=image)


def test_a_load_with_no_reset_hides_the_old_firmwares_output(project, board, firmware, tmp_path):
    dut = Dut(project, board.probe(), uart=board.port())
    dut("uart_open")
    dut.flash(firmware)("uart_expect", text="Hello", timeout_s=30)
    dut.configure("allow_reset")
    elf = link(tmp_path, {"ram.c": RAM_SOURCE, "ram.ld": RAM_SCRIPT}, "-Tram.ld", "-Wl,-n")
    image = project.write("ram.elf", elf.read_bytes())
    eventually(lambda: dut.bench.call("load_ram", {"image_path": image}).ok)  # outside SysTick
    dut.fails("uart_expect_timeout", "uart_expect", text="World", timeout_s=0.05)


def test_the_plan_actions_and_a_crash_in_a_failed_run(dut, project):
    steps = [
        {"action": "debug_start", "image_path": "build/app.elf", "mode": "reset_halt"},
        {"action": "run_until_breakpoint", "location": {"symbol": "tick"}, "timeout_s": 30},
        {"action": "read_symbol", "symbol": "marker", "comparator": {"equals": 0x1234}},
        {"action": "dump_memory", "symbol": "samples", "output_path": "samples.hex"},
        {"action": "debug_stop", "resume": True},
    ]
    dut(
        "test_reactor_run",
        test_config_path=project.write("a.json", json.dumps({"version": 6, "steps": steps})),
    )
    assert (project.root / "samples.hex").exists()
    dut.write("order", 2)
    eventually(lambda: dut("diagnose_crash")["faulted"])
    steps = [{"action": "read_symbol", "symbol": "order", "comparator": {"equals": 0}}]
    plan = project.write("b.json", json.dumps({"version": 6, "steps": steps}))
    failed = dut.bench.call("test_reactor_run", {"test_config_path": plan})
    assert failed.exit_code == 3
    assert f"main.c:{line_of('variables', 'faults')}: it met an undefined" in failed.summary
