"""Plans as people write them, across probe, port and bus, on boards that did not earn a pass."""

import json

import pytest

from hilgate_sdk.run_report import content_sha256
from support.debugging import Dut, probe_entry
from support.project import eventually

PRINTING = '#include "uart.h"\nint main(void) { uart_init(); uart_print("%s\\r\\n"); for (;;) {} }'
SELF_TEST = "volatile int passed; int main(void) { passed = %d; for (;;) {} }"
FLASH = {"device": "dut", "action": "flash", "image_path": "build/app.elf"}
RESET = {"device": "dut", "action": "reset"}
BRIEFLY = {"duration_s": 0.02}
DELAY = {"device": "dut", "action": "delay", "duration_ms": 20}
SILENCES = {
    "uart_absent": [
        {"device": "uart", "action": "uart_open"},
        {"device": "uart", "action": "uart_absent", "comparator": {"text": "ERROR"}, **BRIEFLY},
    ],
    "can_absent": [
        {"device": "bus", "action": "can_open"},
        {"device": "bus", "action": "can_absent", "comparator": {"id": 0x7DF}, **BRIEFLY},
    ],
    "uart fail_on": [{"device": "uart", "action": "uart_open", "fail_on": ["ERROR"]}],
    "can fail_on": [{"device": "bus", "action": "can_open", "fail_on": [{"id": 0x7DF}]}],
}


def run(dut, *steps):
    plan = dut.project.write("plan.json", json.dumps({"version": 6, "steps": steps}))
    return dut.bench.call("test_reactor_run", {"test_config_path": plan})


def expect(text, device="uart", seconds=20):
    return {"device": device, "action": "uart_expect", "text": text, "timeout_s": seconds}


@pytest.fixture
def dut(project, board, firmware):
    streams = {"uart": board.port(), "bus": board.bus(), "supply": board.power()}
    return Dut(project, board.probe(), **streams).flash(firmware)


@pytest.mark.parametrize("silence", SILENCES)
def test_a_board_that_never_ran_is_not_silent(dut, board, silence):
    opening, *claim = SILENCES[silence]
    after_flash = run(dut, opening, FLASH, *claim, DELAY)
    assert "left halted by a flash" in after_flash.summary
    assert (after_flash.error_type, after_flash.exit_code) == ("target_halted", 1)
    assert "left halted by a failed run" in run(dut, opening, *claim).summary
    board.press_reset()
    assert run(dut, opening, *claim).ok
    assert run(dut, opening, RESET, *claim, DELAY, FLASH).ok


@pytest.mark.parametrize("silence", ["uart_absent", "can_absent"])
def test_a_board_that_stopped_at_an_assertion_is_not_silent(dut, compile_firmware, silence):
    dut.flash(compile_firmware('int main(void) { __asm__ volatile("bkpt"); for (;;) {} }'))
    eventually(lambda: dut.bench.call("debug_read_registers").ok)
    assert run(dut, *SILENCES[silence])["step_error_type"] == "target_halted"


@pytest.mark.parametrize("backend", ["sim", "openocd"])
def test_a_variable_of_the_firmware_before_meets_no_claim(
    backend, request, project, compile_firmware
):
    dut = Dut(project, probe_entry(backend, request)).flash(compile_firmware(SELF_TEST % 1))
    eventually(lambda: dut.value("passed") == 1)
    project.write("build/app.elf", compile_firmware(SELF_TEST % 2).read_bytes())
    claim = {"action": "read_symbol", "symbol": "passed", "comparator": {"equals": 1}}
    start = {"action": "debug_start", "image_path": "build/app.elf", "mode": "load"}
    for before in ([FLASH], [], [start]):
        assert run(dut, *before, claim)["step_error_type"] == "target_halted"
    assert "left over" in dut("debug_symbol_value", symbol="passed")["warnings"][0]
    claim["comparator"] = {"equals": 0}
    assert run(dut, start, {"action": "run_until_breakpoint", "location": "main"}, claim).ok


@pytest.mark.parametrize(
    "restart",
    [
        [FLASH],
        [{"device": "supply", "action": "power_output", "on": False}],
        [{"action": "debug_start", "image_path": "build/app.elf", "mode": "reset_halt"}],
        [{"action": "run_until_breakpoint", "location": "main", "reset": True}],
    ],
    ids=["flash", "power", "debug_start", "run_until"],
)
def test_a_banner_from_before_a_restart_meets_no_expectation(dut, restart):
    opening = [{"device": "uart", "action": "uart_open"}, RESET, expect("Hello")]
    result = run(dut, *opening, *restart, expect("World", seconds=0.05))
    assert (result["failed_step"], result["step_error_type"]) == (5, "uart_expect_timeout")


def test_a_power_cycle_starts_the_output_and_the_clock_again(dut):
    heartbeat = {"id": 0x100, "field": {}, "equals": 0}
    result = run(
        dut,
        {"device": "uart", "action": "uart_open", "fail_on": ["HardFault"]},
        {"device": "bus", "action": "can_open", "fail_on": [{"id": 0x7DF}]},
        {**RESET, "mode": "halt"},
        {"device": "supply", "action": "power_cycle", "off_s": 0.5},
        {**expect("Hello World"), "within_ms": 20000},
        {"device": "bus", "action": "can_read", "comparator": heartbeat, "within_ms": 20000},
        SILENCES["uart_absent"][1],
    )
    assert result.ok, result
    verified = dut.bench.call(
        "evidence_verify", {"report": str(dut.project.root / result["report_path"])}
    )
    assert verified.get("replayed") == 5, verified


@pytest.mark.parametrize("linked", [True, False])
def test_another_boards_reset_excuses_no_error(project, make_board, compile_firmware, linked):
    first, second = make_board(), make_board()
    first.load(compile_firmware(PRINTING % "boot ERROR"))
    second.load(compile_firmware(PRINTING % "boot"))
    port = first.port(debugger="dut") if linked else first.port()
    dut = Dut(project, first.probe(), other=second.probe(), uart=port)
    opening, absence = SILENCES["uart_absent"]
    steps = [opening, RESET, expect("boot"), {"device": "other", "action": "reset"}]
    assert run(dut, *steps, absence)["step_error_type"] == "comparator_unmet"
    result = run(dut, *steps, expect("ERROR", seconds=20 if linked else 0.05))
    assert result.ok if linked else "`debugger`" in str(result["likely_causes"])


@pytest.mark.parametrize("silence", ["uart fail_on", "can fail_on"])
def test_fail_on_may_be_repeated_but_not_added_to_the_callers_session(dut, silence):
    [opening] = SILENCES[silence]
    assert run(dut, {"action": "repeat", "count": 2, "steps": [opening]}).ok
    dut("com_session_start")
    dut("can_session_start")
    refused = run(dut, RESET, opening)
    assert (refused.error_type, refused["steps"]) == ("session_already_active", [])


@pytest.mark.parametrize(
    "opening",
    [
        {"device": "uart", "action": "uart_open", "fail_on": ["Hello"]},
        {"device": "bus", "action": "can_open", "fail_on": [{"id": 0x100}]},
    ],
    ids=["uart", "can"],
)
def test_a_run_that_fail_on_ended_cannot_be_edited_into_a_pass(dut, opening):
    result = run(dut, {**RESET, "mode": "halt"}, opening, RESET, {**DELAY, "duration_ms": 60000})
    assert result.error_type == "fail_on_matched"
    path = dut.project.root / result["report_path"]
    assert dut.bench.call("evidence_verify", {"report": str(path)}).ok
    report = json.loads(path.read_text())
    report.update(outcome="success", error=None, exit_code=0)
    for step in report["steps"][2:]:
        step.update(verdict="passed", executions=report["steps"][0]["executions"])
    report["seal"]["sha256"] = content_sha256(report)
    path.write_text(json.dumps(report))
    assert (
        "Step 2 is reported as" in dut.bench.call("evidence_verify", {"report": str(path)}).summary
    )
