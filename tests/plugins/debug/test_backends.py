"""The same debugging on real OpenOCD, real pyOCD, real QEMU and the simulator."""

import pytest

from support.debugging import BACKENDS, Dut, line_of, probe_entry, source
from support.project import eventually

FAULTS = {
    "null_call": "null function pointer",
    "bad_pointer": "address with no memory",
    "undefined_instruction": "undefined instruction",
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_session_variables_and_crashes(backend, request, project, variables, compile_firmware):
    dut = Dut(project, probe_entry(backend, request)).flash(variables).await_change()
    assert dut.value("sensor.temperature_c") == 21.7
    assert dut("diagnose_crash")["faulted"] is False
    dut.fails("target_running", "debug_read_registers")

    dut("debug_start_session", image_path="build/app.elf", mode="reset_halt")
    assert dut("debug_get_stop_reason")["stop"]["frame"]["function"] == "Reset_Handler"
    line = line_of("variables", "counted")
    dut("debug_set_breakpoint", location={"file": "main.c", "line": line})
    for count in range(2):
        frame = dut("debug_continue")["stop"]["frame"]
        assert (frame["function"], frame["line"], dut.value("ticks")) == ("tick", line, count)
    assert dut("debug_read_registers")["registers"]["pc"] == frame["address"]
    assert dut("debug_clear_breakpoints")["cleared"] == 1
    assert dut.fails("timeout", "debug_continue", timeout_s=0.05)["halt_confirmed"]
    dut("debug_continue", wait=False)
    dut("debug_set_breakpoint", location="ordered")
    dut.write("order", 1)
    assert dut("debug_continue")["stop"]["frame"]["function"] == "ordered"
    dut("debug_stop_session", resume=True)
    dut.await_change()

    for fault, words in FAULTS.items():
        for level in ("-Og", "-O2"):
            dut.flash(compile_firmware(source("crashes"), level, [f"FAULT={fault}"]))
            eventually(lambda: dut("diagnose_crash")["faulted"])
            crash = dut("diagnose_crash")
            assert (crash["function"], crash["line"]) == (fault, line_of("crashes", fault)), crash
            assert crash["file"].endswith("main.c")
            assert words in crash.summary
            callers = [frame["function"] for frame in crash["backtrace"]]
            assert callers == [fault, "outer", "main", "Reset_Handler"]


def test_symbols_and_memory_on_risc_v(project, qemu_riscv, assemble_riscv):
    dut = Dut(project, qemu_riscv.probe(flash_regions=[{"start": 0x20400000, "size": 65536}]))
    dut.flash(assemble_riscv(7)).await_change("counter")
    assert dut.value("marker") == 7
    dut.write("marker", 9)
    assert dut("debug_read_memory", location="0x80000004")["words"] == [9]
    dut.fails("memory_write_refused", "debug_write_memory", location="0x20400000", value=0)
    assert dut("run_until", location="count")["stop"]["frame"]["function"] == "count"
    assert set(dut("debug_read_registers")["registers"]) == {"pc", "sp"}
    dut.fails("not_supported", "diagnose_crash")
    other = project.write("other.elf", assemble_riscv(8).read_bytes())
    dut.fails("symbol_source_changed", "debug_symbol_value", symbol="marker", image_path=other)
