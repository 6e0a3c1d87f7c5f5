"""What the UART and the bus carry around resets and power cuts."""

import pytest

from hilgate_sdk import Driver, Frame, HilError, Position
from hilgate_sdk.conformance.base import Harness
from support.probe_facts import frozen
from support.project import eventually

CHATTY = """
#include "can.h"
#include "uart.h"
int main(void) {
    uint32_t boot = ++*(volatile uint32_t *)0x20010000;
    struct can_frame frame = {.id = boot, .length = 0, .words = {0, 0}};
    uart_init();
    can_init(0);
    for (;;) { uart_put('a' + boot); can_send(&frame); }
}
"""


def rig(board, folder):
    others = {"uart": board.port(), "can": board.bus(), "power": board.power()}
    return Harness(board.probe(), folder, other_devices=others)


def records(capture):
    capture.sync()
    log, end = [], capture.journal.end
    while (position := log[-1].end if log else Position(0, 0)) < end:
        log += capture.journal.read(position)
    return log


def heard(capture):
    return b"".join(record.data for record in records(capture) if record.kind == "rx")


@pytest.mark.parametrize("uart_delay_ms", [0, 15])
def test_nothing_from_before_a_reset_comes_after_its_mark(
    make_board, compile_firmware, tmp_path, uart_delay_ms
):
    board = make_board(uart_delay_ms=uart_delay_ms)
    board.load(compile_firmware(CHATTY))

    def reset_often(call):
        uart, can = (call.device(Driver, name).capture for name in ("uart", "can"))
        for boot in range(2, 12):
            call.device(Driver, "dut").driver.restart("run")
            eventually(lambda boot=boot: ord("a") + boot in heard(uart))
        return records(uart), records(can)

    harness = rig(board, tmp_path)
    with harness.bench:
        uart, can = harness.call(reset_often)
    for log, boots_in in (
        (uart, lambda data: {byte - ord("a") for byte in data}),
        (can, lambda data: {Frame.decode(data).id}),
    ):
        boot = 1
        for record in log:
            boot += record.kind == "mark"
            assert record.kind == "mark" or boots_in(record.data) == {boot}
        assert (boot, log[-1].kind) == (11, "rx")


def test_input_right_after_a_reset_and_in_a_burst_is_all_answered(board, firmware, tmp_path):
    board.load(firmware)
    peer = board.peer()
    lines = [b"line %d" % n for n in range(300)]

    def flood(call):
        port = call.device(Driver, "uart")
        capture = port.capture
        call.device(Driver, "dut").driver.restart("run")
        port.driver.send(b"".join(b"echo %s\n" % line for line in lines))
        for tag in range(50):
            peer.send(Frame(0x200, bytes([tag])))
        eventually(lambda: heard(capture).endswith(lines[-1] + b"\r\n"))
        return heard(capture).splitlines()

    harness = rig(board, tmp_path)
    with harness.bench:
        assert harness.call(flood) == [b"Hello World", *lines]
    replies = []
    eventually(
        lambda: replies.extend(f.data for f in peer.read() if f.id == 0x201) or len(replies) >= 50
    )
    assert replies == [bytes([tag, 235, 0]) for tag in range(50)]


def test_without_power_nothing_answers_and_ram_is_lost(board, firmware, tmp_path):
    board.load(firmware)

    def cut_and_restore(call):
        probe, port, power = (call.device(Driver, name) for name in ("dut", "uart", "power"))
        capture = port.capture
        probe.driver.write_memory(0x20010000, b"kept")
        probe.driver.halt()
        power.driver.output(1, False)
        before = board.counters()
        port.driver.send(b"ping\n")
        board.peer().send(Frame(0x200))
        with pytest.raises(HilError, match="power is off"):
            probe.driver.state()
        assert all(board.counters()[k] == before[k] for k in ("uart_bytes_out", "can_frames_out"))
        power.driver.output(1, True)
        assert probe.driver.read_memory(0x20010000, 4) == bytes(4)
        assert heard(capture) == b"Hello World\r\n"

    harness = rig(board, tmp_path)
    with harness.bench:
        harness.call(cut_and_restore)


def test_a_board_that_vanishes_is_an_error_and_then_comes_back(board, firmware, tmp_path):
    board.load(firmware)
    harness = rig(board, tmp_path)

    def lose_it(call):
        capture = call.device(Driver, "uart").capture
        board.kill()
        return eventually(lambda: capture.failure)

    with harness.bench:
        harness.driver.halt()
        assert "has gone" in harness.call(lose_it)
        with pytest.raises(HilError, match="has gone"):
            harness.driver.state()
        assert harness.driver.state() == "running"


def test_a_session_outlasts_a_write_that_timed_out(project, board, firmware):
    board.load(firmware)
    project.configure({"uart": board.port()})
    bench = project.bench()
    bench.call("com_session_start").require()
    with frozen(board.pid):
        late = bench.call("com_write", {"text": "crash\n"}, timeout_s=0.2)
    assert (late.error_type, late["side_effect_status"]) == ("timeout", "not_started")
    reply = {"text": "ping", "comparator": {"equals": "pong"}, "timeout_s": 20}
    bench.call("com_exchange", reply).require()
    assert board.counters()["uart_bytes_in"] == len("ping\n")


def test_a_bus_with_fd_is_refused(project, board):
    project.configure({"can": board.bus(fd=True)})
    assert "no CAN FD" in project.bench().call("can_buses_list").summary
