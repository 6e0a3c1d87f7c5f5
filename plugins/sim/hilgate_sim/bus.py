"""The `sim_can` backend: the bus that the simulated board's CAN1 is on."""

import time
from collections.abc import Sequence

import attrs

from hilgate_sdk import Frame, Invalid, now
from hilgate_sdk.can import BusConfig, CanBus
from hilgate_sim import lease_keys
from hilgate_sim.settings import BoardChoice
from hilgate_sim.tap import Tap


@attrs.frozen(kw_only=True)
class SimBusConfig(BoardChoice, BusConfig):
    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.fd:
            raise Invalid("the STM32F446's controller has no CAN FD", "fd")


class SimBus(Tap, CanBus):
    """An adapter on the CAN bus of a simulated Nucleo-F446RE."""

    config_class = SimBusConfig
    config: SimBusConfig
    wire = "can"
    settle_ms = 0

    def identity(self) -> str:
        return lease_keys.bus(self._folder)

    def open(self) -> None:
        super().open()
        self._epoch = now() - time.perf_counter()  # the board stamps frames by that counter

    def read(self) -> Sequence[Frame]:
        return [
            Frame(can_id, bytes.fromhex(data), extended, rtr, time=self._epoch + stamp)
            for can_id, data, extended, rtr, stamp in self._take()
        ]

    def write(self, frame: Frame) -> None:
        fields = (frame.id, frame.data.hex(), frame.extended, frame.rtr)
        self._link.request(self.deadline, "send_frame", self._node, *fields)
