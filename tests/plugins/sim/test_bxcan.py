"""The CAN controller's registers, as the reference manual describes them."""

import pytest

from hilgate_sim.board import bxcan as reg
from hilgate_sim.board.bxcan import BxCan, CanFrame
from hilgate_sim.board.counters import Counters


def controller(first=0, second=0, *, wide=True, listed=False, fifo=0, mode=0):
    can = BxCan(Counters())
    can.reset()
    for address, value in (
        (reg.MCR, reg.INRQ),
        (reg.BTR, mode),
        (reg.FS1R, wide),
        (reg.FM1R, listed),
        (reg.FFA1R, fifo),
        (reg.FILTERS, first),
        (reg.FILTERS + 4, second),
        (reg.FA1R, 1),
        (reg.FMR, 14 << 8),
        (reg.MCR, 0),
    ):
        can.write(address, value)
    return can


def frame(can_id, data=b"", extended=False, rtr=False):
    return CanFrame(can_id, data, extended, rtr)


def request(can, identifier_word, data=0, length=0, mailbox=0):
    base = reg.TX_MAILBOXES + 16 * mailbox
    can.write(base + 4, length)
    can.write(base + 8, data)
    can.write(base, identifier_word | reg.TXRQ)


def test_it_sleeps_after_a_reset_and_acknowledges_each_mode():
    can = BxCan(Counters())
    can.reset()
    assert (can.read(reg.MSR), can.read(reg.TSR)) == (0xC02, 0x1C000000)
    can.write(reg.MCR, reg.INRQ)
    assert can.read(reg.MSR) & 3 == 1
    can.write(reg.MCR, 0)
    assert can.read(reg.MSR) & 3 == 0


def test_a_frame_waits_in_its_mailbox_until_the_controller_is_on_the_bus():
    can = controller()
    can.write(reg.MCR, reg.INRQ)
    request(can, 0x1ABCDE << 3 | reg.IDE, 0x030201, 3)
    assert (can.sent, can.read(reg.TSR)) == ([], 0x19000000)
    can.write(reg.MCR, 0)
    assert can.sent == [frame(0x1ABCDE, b"\1\2\3", extended=True)]
    assert can.read(reg.TSR) == 0x1C000003
    can.write(reg.TSR, 1)
    assert can.read(reg.TSR) == 0x1C000000


CANDIDATES = [
    frame(0x120),
    frame(0x121),
    frame(0x130),
    frame(0x120, rtr=True),
    frame(0x120, b"", True),
]


@pytest.mark.parametrize(
    ("settings", "passing"),
    [
        ({}, [0, 1, 2, 3, 4]),
        ({"first": 0x120 << 21, "second": 0x7F0 << 21 | 6}, [0, 1]),
        ({"first": 0x130 << 21, "second": 0x120 << 3 | 4, "listed": True}, [2, 4]),
        ({"first": 0xFFF8 << 16 | 0x121 << 5, "second": 0x10 << 16 | 0x10, "wide": False}, [1, 3]),
        ({"first": 0x120 << 21 | 0x130 << 5, "wide": False, "listed": True}, [0, 2]),
    ],
)
def test_filters_pass_only_their_frames(settings, passing):
    def passes(candidate):
        can = controller(**settings)
        can.receive(candidate)
        return can.read(reg.RF0R) & 3

    assert [n for n, candidate in enumerate(CANDIDATES) if passes(candidate)] == passing


@pytest.mark.parametrize("fifo", [0, 1])
def test_a_fifo_keeps_order_and_interrupts_until_it_is_empty(fifo):
    can, status, mailbox = controller(fifo=fifo), reg.RF0R + 4 * fifo, reg.RX_MAILBOXES + 16 * fifo
    can.write(reg.IER, 0x12)
    for n in range(5):
        can.receive(frame(n, bytes([n] * 5)))
    assert can.read(status) == 3 | reg.FULL
    for n in range(5):
        assert can.raised_irqs() == [20 + fifo]
        assert [can.read(mailbox + 4 * word) for word in range(4)] == [n << 21, 5, n * 0x1010101, n]
        can.write(status, reg.RFOM)
    assert (can.read(status), can.raised_irqs()) == (0, [])


def test_frames_that_nobody_reads_overrun():
    can = controller()
    for _ in range(reg.BACKLOG + 1):
        can.receive(frame(1))
    assert can.read(reg.RF0R) & reg.FOVR


def test_silent_loopback_stays_off_the_bus():
    can = controller(mode=reg.LOOPBACK | reg.SILENT)
    can.receive(frame(1))
    request(can, 2 << 21)
    assert (can.sent, can.read(reg.RF0R), can.read(reg.RX_MAILBOXES)) == ([], 1, 2 << 21)
