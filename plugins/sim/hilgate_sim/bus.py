"""The `sim_can` backend: the bus that the simulated board's CAN1 is on."""

from collections.abc import Sequence

import attrs

from hilgate_sdk import Bus, Declined, Frame, StreamConfig
from hilgate_sim.settings import BoardChoice
from hilgate_sim.tap import Tap


@attrs.frozen(kw_only=True)
class SimBusConfig(BoardChoice, StreamConfig):
    pass


class SimBus(Tap, Bus):
    """An adapter on the CAN bus of a simulated Nucleo-F446RE."""

    config_class = SimBusConfig
    config: SimBusConfig
    wire = "can"
    settle_ms = 0

    def identity(self) -> str:
        return f"can:{self._folder}"

    def read(self) -> Sequence[Frame]:
        return [
            Frame(can_id, bytes.fromhex(data), extended, rtr, time=time)
            for can_id, data, extended, rtr, time in self._take()
        ]

    def write(self, frame: Frame) -> None:
        if frame.fd:
            hint = "Its controller, like the real one, is classic CAN: send at most 8 bytes."
            raise Declined("not_supported", "The simulated board has no CAN FD.", [hint])
        fields = (frame.id, frame.data.hex(), frame.extended, frame.rtr)
        self._mouth.request(self.deadline, "send_frame", self._node, *fields)
