import pytest

from support.debugging import Dut, line_of, probe_entry, source
from support.project import eventually


@pytest.fixture
def crashed(project, board, compile_firmware):
    dut = Dut(project, board.probe())

    def crash(fault, level, *defines):
        dut.flash(compile_firmware(source("crashes"), level, [f"FAULT={fault}", *defines]))
        eventually(lambda: dut("diagnose_crash")["faulted"])
        return dut

    return crash


@pytest.mark.parametrize(
    ("fault", "level", "define", "callers"),
    [
        ("null_tail_call", "-O2", "PLAIN", ["main"]),
        ("inlined_write", "-O2", "PLAIN", ["main"]),
        ("bad_pointer", "-O0", "BUSY_HANDLER", ["main"]),
        ("null_call", "-O2", "BUSY_HANDLER", ["main"]),
        ("bad_pointer", "-O2", "IN_INTERRUPT", ["SVC_Handler", "main"]),
        ("undefined_instruction", "-Og", "IN_TASK", ["main"]),
    ],
)
def test_the_line_and_its_callers_are_found(crashed, fault, level, define, callers):
    crash = crashed(fault, level, define)("diagnose_crash")
    assert (crash["function"], crash["line"]) == (fault, line_of("crashes", fault))
    _, caller, *rest = crash["backtrace"]
    assert (caller["function"], caller["line"]) == ("outer", line_of("crashes", "calls the fault"))
    assert [frame["function"] for frame in rest][: len(callers)] == callers


def test_it_leaves_the_core_running_and_tells_what_it_may(crashed, board, project):
    dut = crashed("bad_pointer", "-O0", "BUSY_HANDLER")
    dut.await_change("sink")
    dut.configure("allow_debug_execution")
    halts = board.counters()["halts"]
    crash = dut("diagnose_crash")
    assert (crash["flags"], crash["fault_address"]) == (["PRECISERR"], "0x30000000")
    assert "allow_debug_execution" in crash["no_backtrace"]
    assert board.counters()["halts"] == halts


def test_another_build_gives_the_fault_and_no_wrong_line(crashed, board, compile_firmware):
    dut = crashed("bad_pointer", "-O2")
    board.load(compile_firmware(source("crashes"), "-Og", ["FAULT=undefined_instruction"]))
    eventually(lambda: dut("diagnose_crash").get("flags") == ["UNDEFINSTR"])
    crash = dut("diagnose_crash")
    assert "line" not in crash
    assert "not what is on the board" in crash["no_backtrace"]


def test_blank_flash_is_a_lockup(project, board):
    assert Dut(project, board.probe())("diagnose_crash")["fault"] == "Lockup"


@pytest.fixture
def on_qemu(request, project, compile_firmware):
    def crash(*defines):
        dut = Dut(project, probe_entry("gdb", request))
        dut.flash(compile_firmware(source("crashes"), "-Og", defines))
        eventually(lambda: dut("diagnose_crash")["faulted"])
        return dut("diagnose_crash")

    return crash


@pytest.mark.parametrize(
    ("define", "callers"), [("PLAIN", ["main"]), ("IN_INTERRUPT", ["SVC_Handler", "main"])]
)
def test_a_frame_with_floating_point_registers(on_qemu, define, callers):
    crash = on_qemu("FAULT=bad_pointer", "WITH_FLOATS", define)
    assert crash["line"] == line_of("crashes", "bad_pointer")
    functions = [frame["function"] for frame in crash["backtrace"]]
    assert functions == ["bad_pointer", "outer", *callers, "Reset_Handler"]


def test_a_stack_overflow_is_named_and_blames_no_line(on_qemu):
    crash = on_qemu("FAULT=overflow")
    assert "stack overflowed" in crash.summary
    assert "line" not in crash
