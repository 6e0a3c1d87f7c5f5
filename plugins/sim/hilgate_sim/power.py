"""The `sim_power` backend: a switch in the simulated board's supply."""

import attrs

from hilgate_sdk.power import Channel, PowerConfig, PowerSupply
from hilgate_sim import lease_keys
from hilgate_sim.device import SimDevice
from hilgate_sim.settings import BoardChoice


@attrs.frozen(kw_only=True)
class SimPowerConfig(BoardChoice, PowerConfig):
    pass


class SimPower(SimDevice, PowerSupply):
    """The power switch of a simulated Nucleo-F446RE."""

    config_class = SimPowerConfig
    config: SimPowerConfig

    def identity(self) -> str:
        return lease_keys.power(self._folder)

    def read_channel(self, channel: int) -> Channel:
        return Channel(output_on=self._link.request(self.deadline, "powered"))

    def switch(self, channel: int, on: bool) -> None:
        self._link.request(self.deadline, "power", on)
