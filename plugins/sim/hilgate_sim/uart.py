"""The `sim_uart` backend: the simulated board's USART2."""

import math

import attrs

from hilgate_sdk import Transport, TransportConfig
from hilgate_sim import lease_keys, process
from hilgate_sim.settings import BoardChoice
from hilgate_sim.tap import Tap


@attrs.frozen(kw_only=True)
class SimUartConfig(BoardChoice, TransportConfig):
    pass


class SimUart(Tap, Transport):
    """The console of a simulated Nucleo-F446RE."""

    config_class = SimUartConfig
    config: SimUartConfig
    wire = "uart"

    def identity(self) -> str:
        if link := process.find(self._folder, self.deadline):
            link.close()
        return lease_keys.uart(self._folder, link.board.get("pty") if link else None)

    def open(self) -> None:
        super().open()
        self.settle_ms = math.ceil(self._ear.board["uart_delay_ms"])

    def read(self) -> bytes:
        return bytes.fromhex("".join(self._take()))

    def write(self, data: bytes) -> None:
        self._link.request(self.deadline, "send_bytes", data.hex())
