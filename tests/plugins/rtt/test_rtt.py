import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilgate_rtt.block import IDENTIFIER, Unusable, read_ring
from hilgate_sdk import Probe
from support.debugging import BACKENDS, Dut, elf_at, probe_entry, source
from support.project import eventually

PORT = {"plugin": "rtt", "debugger": "dut", "permissions": {"allow_write": True}}


@pytest.fixture
def build(compile_firmware):
    return lambda *defines: compile_firmware(source("rtt"), "-Og", defines)


@pytest.fixture
def with_port(project, board):
    return lambda **settings: Dut(project, board.probe(), rtt=PORT | settings)


def listen(dut, clear_buffer=True):
    return dut("com_session_start", port_id="rtt", clear_buffer=clear_buffer)


def heard(dut, until, seconds=30):
    read = dut("com_read", port_id="rtt", until=until, wait_timeout_s=seconds)
    return read["data"]["text"] if read["until_matched"] else None


def booted(dut, elf):
    dut.flash(elf)
    eventually(lambda: dut.value("_SEGGER_RTT.up[0].written"))
    return dut


@pytest.mark.parametrize("backend", BACKENDS)
def test_it_follows_a_flash_and_carries_more_than_its_rings_hold(backend, request, project, build):
    dut = Dut(project, probe_entry(backend, request), rtt=PORT | {"find_timeout_s": 60})
    assert "no ELF" in listen(dut)["warnings"][0]
    dut.flash(build())
    assert heard(dut, "ready\n") == "ready\n"
    text = "".join(f"{number}a" for number in range(200)) + "end"
    dut("com_write", port_id="rtt", text=text)
    assert heard(dut, "END") == text.upper()
    dut.flash(build("MOVED", 'BANNER="moved\\n"'))
    assert heard(dut, "moved\n") == "moved\n"


def test_a_plan_runs_on_it_without_the_permission_to_write_memory(with_port, project, build):
    dut = with_port()
    dut.configure("allow_memory_write", "allow_debug_execution")
    steps = [
        {"device": "rtt", "action": "uart_open"},
        {
            "action": "flash",
            "image_path": project.write("a.elf", build().read_bytes()),
            "reset_after_flash": True,
        },
        {"device": "rtt", "action": "uart_expect", "text": "ready", "timeout_s": 30},
        {"device": "rtt", "action": "uart_write", "text": "hi\n"},
        {"device": "rtt", "action": "uart_read", "comparator": {"equals": "HI"}, "timeout_s": 30},
    ]
    plan = project.write("plan.json", json.dumps({"version": 6, "steps": steps}))
    assert len(dut("test_reactor_run", test_config_path=plan)["steps"]) == 5


def test_a_ring_left_by_an_earlier_firmware_meets_no_expectation(with_port, board, build, project):
    # The old ring lies beyond all that the other firmware clears.
    old = build("MOVED", 'BANNER="PASS\\n"')
    dut = booted(with_port(), old)
    booted(dut, build())
    assert b"PASS".hex() in dut("ram", location="0x20000000", words=1024)["hex"]
    listen(dut)
    dut.flash(old, reset=False)
    assert heard(dut, "PASS", 0.1) is None
    dut("reset_target")
    assert heard(dut, "PASS\n") == "PASS\n"
    assert heard(dut, "PASS", 0.1) is None


@pytest.mark.parametrize(("reset", "backlog"), [(True, None), (False, "ready")])
def test_a_halted_cores_ring_is_backlog_unless_it_was_reset(with_port, build, reset, backlog):
    dut = booted(with_port(), build())
    dut("debug_start_session", mode="reset_halt" if reset else "attach")
    listen(dut, clear_buffer=False)
    assert heard(dut, "ready", 0.1 if reset else 30) == backlog


@pytest.mark.parametrize(
    ("member", "value"),
    [
        ("down[0].buffer", "0x40023c04"),
        ("down[0].buffer", "0x2001f000"),
        ("down[0].buffer", "bystander"),
        ("down[0].buffer", "_SEGGER_RTT"),
        ("down[0].size", "4096"),
        ("down[0].written", "64"),
        ("ups", "1000"),
        ("id[0]", "0"),
    ],
)
def test_a_corrupt_block_gets_no_write(with_port, build, member, value):
    dut = booted(with_port(write_timeout_s=0, find_timeout_s=60), build())
    listen(dut)
    dut("debug_start_session")
    if value.isidentifier():
        value = dut("debug_symbol_info", symbol=value)["address"]
    dut.write(f"_SEGGER_RTT.{member}", value)
    before = dut("ram", location="0x20000000", words=256)["hex"]
    refused = dut.fails("serial_write_failed", "com_write", port_id="rtt", text="x" * 40)
    assert refused["side_effect_status"] == "not_started"
    assert dut("ram", location="0x20000000", words=256)["hex"] == before


def test_a_configured_address_needs_no_elf_but_ram_to_write(with_port, board, build):
    address = elf_at(build()).find("_SEGGER_RTT")[0].address
    board.load(build())
    dut = with_port(address=address, write_timeout_s=0)
    listen(dut, clear_buffer=False)
    assert heard(dut, "ready") == "ready"
    assert "`ram`" in dut.fails("serial_write_failed", "com_write", port_id="rtt", text="x").summary
    dut.bench.close()
    dut = with_port(address=address, ram=[{"start": 0x20000000, "size": 1024}])
    listen(dut)
    dut("com_write", port_id="rtt", text="x")
    assert heard(dut, "X") == "X"


def test_a_port_with_no_block_fails_and_is_not_just_silent(with_port, firmware):
    dut = with_port(find_timeout_s=0).flash(firmware)
    listen(dut)
    lost = dut.bench.call("com_read", {"port_id": "rtt", "until": "x", "wait_timeout_s": 30})
    assert not lost.ok
    assert "has no _SEGGER_RTT" in lost.summary


def test_an_overflow_is_lost_data(with_port, build, project):
    dut = booted(with_port(), build("MODE=1"))
    listen(dut)
    dut.write("flood", 100000)
    assert eventually(lambda: "filled up" in str(dut.bench.call("com_read", {"port_id": "rtt"})))


@pytest.mark.parametrize(("lines", "error_type"), [(1, None), (3, "data_lost")])
def test_a_message_that_was_skipped_whole_is_lost_data(with_port, build, board, lines, error_type):
    dut = booted(with_port(poll_ms=50), build("MODE=0"))
    listen(dut)
    with dut.bench.enter("a busy probe") as call, call.device(Probe).exclusive():
        dut.write("burst", lines)
        eventually(lambda: not dut.value("burst"))
    absence = {"comparator": {"text": "ERROR"}, "duration_s": 0.05}
    assert dut.bench.call("uart_absent", absence).error_type == error_type


def test_a_ring_that_overflows_before_the_first_poll_is_lost_data(with_port, build):
    dut = with_port(poll_ms=50)
    listen(dut)
    dut.flash(build("MODE=1", f'BANNER="{"x" * 3000}"'), reset=False)
    dut("debug_start_session")
    dut("debug_set_breakpoint", location="main")
    dut("debug_continue")
    dut.bench.call("com_read")  # which finds no block
    with dut.bench.enter("a busy probe") as call, call.device(Probe).exclusive():
        dut("debug_continue", wait=False)
        eventually(lambda: dut.value("_SEGGER_RTT.up[0].written") == 255)
    dut.fails("data_lost", "uart_absent", comparator={"text": "ERROR"}, duration_s=0.05)


@pytest.mark.parametrize("claim", ["uart_absent", "uart_close", "com_session_stop"])
def test_no_silence_passes_while_the_block_is_not_found(with_port, firmware, claim):
    dut = with_port(find_timeout_s=0.3).flash(firmware)
    dut("uart_open", fail_on=["HardFault"])
    absence = {"comparator": {"text": "ERROR"}, "duration_s": 0.01}
    result = dut.bench.call(claim, absence if claim == "uart_absent" else {})
    assert result.error_type in ("port_deaf", "device_lost")
    assert "has no _SEGGER_RTT" in result.summary


def test_an_absence_waits_for_a_block_that_comes_late(with_port, build):
    dut = with_port(find_timeout_s=60)
    listen(dut)
    dut.flash(build("LATE=300000", 'BANNER="ERROR"'))
    dut.fails("comparator_unmet", "uart_absent", comparator={"text": "ERROR"}, duration_s=1)


def test_the_rest_of_a_line_that_an_earlier_session_began_is_no_line(with_port, build):
    dut = booted(with_port(), build())
    dut("com_exchange", hex=b"not ".hex(), comparator={"text": "NOT "}, timeout_s=30)
    dut.fails(
        "comparator_unmet", "com_exchange", text="ok", comparator={"equals": "OK"}, timeout_s=0.3
    )


@pytest.mark.parametrize("backend", ["sim", "openocd"])
def test_the_commands_exchange_and_rtt(backend, request, project, build):
    dut = booted(Dut(project, probe_entry(backend, request), rtt=PORT), build())
    dut.bench.close()
    shown = project.cli("rtt", input="hi\n")
    assert (shown.returncode, shown.stdout) == (0, "ready\nHI\n")
    assert project.cli("exchange", "rtt", "ping", "--equals", "PING").returncode == 0
    stale = project.cli("exchange", "rtt", "a", "--equals", "PING", "--timeout-s", "0.1")
    assert stale.returncode == 3


def test_a_flood_and_a_wait_for_a_breakpoint_leave_the_probe_usable(with_port, build):
    dut = booted(with_port(), build())
    listen(dut)
    dut("debug_start_session")
    dut.write("flood", 1 << 30)
    dut.fails("timeout", "debug_continue", timeout_s=0.05)
    dut("debug_continue", wait=False)
    assert heard(dut, "x" * 256)
    dut.await_change("flood")
    dut("debug_halt")


def test_a_full_ring_is_an_incomplete_write(with_port, build):
    dut = booted(with_port(write_timeout_s=0), build())
    listen(dut)
    dut("debug_start_session")
    short = dut.fails("serial_write_incomplete", "com_write", port_id="rtt", text="x" * 100)
    assert short["bytes_written"] == 63


WORDS = st.lists(
    st.sampled_from([0, 1, 2, 63, 64, 200, 4096, 0xFFFFFFFF]), min_size=14, max_size=14
)


@given(WORDS, st.booleans())
def test_any_block_is_refused_or_keeps_access_within_its_buffer(words, down):
    memory = (IDENTIFIER.ljust(16) + struct.pack("<14I", *words)).ljust(4096, b"\0")
    try:
        ring = read_ring(lambda at, size: memory[at : at + size], 0, 0, down=down)
    except Unusable:
        return
    for address, size in ring.spans(ring.read, ring.pending) + ring.spans(ring.written, ring.free):
        assert 48 <= ring.start <= address < address + size <= ring.start + ring.size
