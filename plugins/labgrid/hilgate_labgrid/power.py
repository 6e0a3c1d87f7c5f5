"""The `labgrid_power` backend: a place's power switch, of any kind that labgrid-client knows."""

from __future__ import annotations

import attrs

from hilgate_labgrid.place import OnPlace, place_of
from hilgate_sdk.power import Channel, PowerConfig, PowerSupply


@attrs.frozen(kw_only=True)
class SwitchConfig(OnPlace, PowerConfig):
    pass


class Switch(PowerSupply):
    """The power switch of a labgrid place."""

    config_class = SwitchConfig
    config: SwitchConfig
    uses_carrier_link = False

    def identity(self) -> str:
        return f"power:{self.config.place}/{self.config.resource or 'only'}"

    def open(self) -> None:
        self._place = place_of(self.host)

    def close(self) -> None:
        pass

    def check_link(self) -> None:
        self._place.confirm()

    def read_channel(self, channel: int) -> Channel:
        return Channel(output_on=self._place.ask("power", "get", self.config.resource))

    def switch(self, channel: int, on: bool) -> None:
        self._place.ask("power", "on" if on else "off", self.config.resource)
