"""Power supplies: a kind of device that the kernel does not know."""

from __future__ import annotations

from abc import abstractmethod
from decimal import Decimal
from typing import ClassVar

import attrs

from hilgate_sdk import Declined, DeviceConfig, Driver, HilError, effect, field, reading

SWITCHING_S = 1.0  # to switch off and on, and to confirm both


@attrs.frozen(kw_only=True, slots=False)
class Limits:
    voltage_limit_v: float | None = field("The highest voltage to set.", None, minimum=0)
    current_limit_a: float | None = field("The highest current to set.", None, minimum=0)


@attrs.frozen(kw_only=True)
class PowerConfig(DeviceConfig):
    powers: tuple[str, ...] = field("The probes of the boards that it feeds; by default, all.", ())


@attrs.frozen(kw_only=True)
class AdjustableConfig(PowerConfig, Limits):
    channels: dict[int, Limits] | None = field("Lower limits for single channels.", None)

    def limits(self, channel: int) -> dict[str, float | None]:
        layers = [self, (self.channels or {}).get(channel, Limits())]
        return {
            key: min(
                (v for layer in layers if (v := getattr(layer, key)) is not None), default=None
            )
            for key in attrs.fields_dict(Limits)
        }


@attrs.frozen(kw_only=True)
class Channel:
    output_on: bool
    set_voltage_v: Decimal | None = None
    set_current_a: Decimal | None = None
    measured_voltage_v: Decimal | None = None
    measured_current_a: Decimal | None = None


class PowerSupply(Driver):
    """Something that switches a board's power. Channels count from 1."""

    kind = "power_supply"
    permissions = ("allow_set", "allow_output")
    config_class: ClassVar[type[DeviceConfig]] = PowerConfig
    config: PowerConfig

    @reading(opens=False)
    def channel_count(self) -> int:
        return 1

    @reading()
    @abstractmethod
    def read_channel(self, channel: int) -> Channel:
        """Ask the unit. Never answer from a cache."""

    @abstractmethod
    def switch(self, channel: int, on: bool) -> None: ...

    def check_safe_to_power(self, channel: int) -> None:
        """Raise `Declined` if switching on could harm the board."""

    @effect("allow_output")
    def output(self, channel: int, on: bool) -> None:
        if on:
            self.check_safe_to_power(channel)
        if not on or not self.read_channel(channel).output_on:
            with self.host.restarting("power", self.config.powers):
                if not on:
                    self._switch_confirmed(channel, False)
        if on:
            self._switch_confirmed(channel, True)

    @effect("allow_output")
    def cycle(self, channel: int, off_s: float) -> None:
        self.check_safe_to_power(channel)
        if self.deadline.remaining() < off_s + SWITCHING_S:
            summary = f"The time limit would end a {off_s:g} s cycle with the power still off."
            hint = f"Shorten off_s, or raise the call's limit or {self.host.name}.timeout_s."
            raise Declined("invalid_argument", summary, [hint])
        with self.host.restarting("power", self.config.powers):
            self._switch_confirmed(channel, False)
            self.deadline.sleep(off_s)
        self._switch_confirmed(channel, True)

    def _switch_confirmed(self, channel: int, on: bool) -> None:
        self.switch(channel, on)
        if self.read_channel(channel).output_on != on:
            raise _mismatch(f"{self.host.name} did not switch {'on' if on else 'off'}.")


class AdjustableSupply(PowerSupply):
    """A supply with set points. The operator's limits are enforced here, below every operation."""

    config_class: ClassVar[type[DeviceConfig]] = AdjustableConfig
    config: AdjustableConfig
    voltage_step: ClassVar[Decimal]
    current_step: ClassVar[Decimal]

    @abstractmethod
    def set_voltage(self, channel: int, volts: Decimal) -> None: ...

    @abstractmethod
    def set_current(self, channel: int, amperes: Decimal) -> None: ...

    @reading(opens=False)
    def check_levels(self, channel: int, volts: Decimal | None, amperes: Decimal | None) -> None:
        """Raise `Declined` unless both limits are configured, and these values keep to them."""
        limits = self.config.limits(channel).items()
        steps = (self.voltage_step, self.current_step)
        for (key, limit), value, step in zip(limits, (volts, amperes), steps, strict=True):
            setting = f"{self.host.name}.{key}"
            if limit is None:
                hint = f"Ask the operator to set {setting} to what the board can take."
                summary = f"{setting} is not configured."
                raise Declined("permission_denied", summary, [hint], permission=setting)
            if value is not None and not 0 <= value <= Decimal(repr(limit)):
                summary = f"{value} is outside {setting}, which is {limit:g}."
                hint = "Only the operator can raise a limit: set a lower value."
                raise Declined("power_supply_limit_exceeded", summary, [hint])
            if value is not None and value % step:
                summary = f"{value} is finer than the supply's step of {step}."
                raise Declined("invalid_argument", summary, ["Nothing is rounded: round it first."])

    def check_safe_to_power(self, channel: int) -> None:
        # Someone may have turned the knobs.
        now = self.read_channel(channel)
        self.check_levels(channel, now.set_voltage_v, now.set_current_a)

    @effect("allow_set")
    def adjust(self, channel: int, volts: Decimal | None, amperes: Decimal | None) -> None:
        self.check_levels(channel, volts, amperes)
        held = self.read_channel(channel)
        if held.output_on:  # the value that stays may have been set by a knob
            self.check_levels(
                channel,
                held.set_voltage_v if volts is None else volts,
                held.set_current_a if amperes is None else amperes,
            )
        # A falling voltage goes first, so that the old one never gets the new current.
        falls = volts is not None and volts < (held.set_voltage_v or 0)
        if volts is not None and falls:
            self.set_voltage(channel, volts)
        if amperes is not None:
            self.set_current(channel, amperes)
        if volts is not None and not falls:
            self.set_voltage(channel, volts)
        now = self.read_channel(channel)
        if volts not in (None, now.set_voltage_v) or amperes not in (None, now.set_current_a):
            levels = f"{now.set_voltage_v} V and {now.set_current_a} A"
            raise _mismatch(f"{self.host.name} holds {levels}, which is not what was set.")


def _mismatch(summary: str) -> HilError:
    hint = "Its protection tripped, or the value is beyond its range: look at its display."
    return HilError("power_supply_readback_mismatch", summary, [hint])
