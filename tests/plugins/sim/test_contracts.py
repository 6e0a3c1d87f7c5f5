import pytest

from hilgate_sdk.conformance.bus import BusContract
from hilgate_sdk.conformance.transport import FarEnd, TransportContract
from support import probe_facts

ECHO = """
#include "uart.h"
int main(void) {
    uart_init();
    for (;;) {
        for (int c; (c = uart_get()) >= 0;) uart_put(c);
        __asm volatile("wfi");
    }
}
"""


class TestProbe(probe_facts.OnTheSimulatedBoard):
    @pytest.fixture
    def entry(self, board):
        return board.probe()


class TestUart(TransportContract):
    @pytest.fixture
    def entry(self, board):
        return board.port()

    @pytest.fixture
    def far_end(self, board, compile_firmware):
        board.load(compile_firmware(ECHO))
        return FarEnd(unplug=board.kill, burst_bytes=1 << 14)

    @pytest.fixture
    def stall(self, board):
        return lambda: probe_facts.frozen(board.pid)


class TestBus(BusContract):
    @pytest.fixture
    def entry(self, board):
        return board.bus()

    @pytest.fixture
    def peer(self, board):
        return board.peer()

    @pytest.fixture
    def unplug(self, board):
        return board.kill

    @pytest.fixture
    def stall(self, board):
        return lambda: probe_facts.frozen(board.pid)
