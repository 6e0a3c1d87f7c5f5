"""USART2 as a pty, for tools that want a serial port."""

import contextlib
import os
import sys
import tty

from hilgate_sim.board.wiring import Wiring

assert sys.platform != "win32"


class Terminal:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        # The far end stays open, or reads would fail between clients.
        self.near_end, far_end = os.openpty()
        tty.setraw(far_end)
        os.set_blocking(self.near_end, False)
        self.name = os.ttyname(far_end)
        wiring.uart_listeners[id(self)] = self._forward_output

    def forward_input(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._wiring.send_bytes(os.read(self.near_end, 4096))

    def _forward_output(self, data: bytes) -> None:
        with contextlib.suppress(BlockingIOError):  # nobody reads: it is lost, as on a wire
            os.write(self.near_end, data)
