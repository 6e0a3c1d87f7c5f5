"""Reading, setting and switching a board's power supply."""

from __future__ import annotations

import contextlib
from decimal import Decimal
from typing import Any

import attrs

from hilgate_sdk import (
    Call,
    Command,
    Device,
    HilError,
    Invalid,
    Misuse,
    Probe,
    Result,
    Transport,
    Uses,
    field,
    holder,
    operation,
)
from hilgate_sdk.notes import note_halt
from hilgate_sdk.power import AdjustableSupply, Channel, PowerSupply

SUPPLY = Uses(PowerSupply, "supply_id")


@attrs.frozen(kw_only=True)
class OnSupply:
    supply_id: str | None = field("The supply, if there are several.", None)
    channel: int | None = field("From 1; needed to change one of several.", None, minimum=1)


@attrs.frozen(kw_only=True)
class Levels(OnSupply):
    voltage_v: float | None = field("Volts.", None, minimum=0)
    current_a: float | None = field("The current limit, in amperes.", None, minimum=0)

    def __attrs_post_init__(self) -> None:
        if self.voltage_v is None and self.current_a is None:
            raise Invalid("give this, current_a or both", "voltage_v")

    @property
    def exact(self) -> tuple[Decimal | None, Decimal | None]:
        volts, amperes = (
            v if v is None else Decimal(repr(abs(v))) for v in (self.voltage_v, self.current_a)
        )
        return volts, amperes


@attrs.frozen(kw_only=True)
class Output(OnSupply):
    on: bool = field("Whether the board gets power.")


@attrs.frozen(kw_only=True)
class Cycle(OnSupply):
    off_s: float = field("How long the power stays off.", minimum=0.5, maximum=30)


def _select(call: Call, arguments: OnSupply) -> tuple[Device[PowerSupply], int]:
    supply = call.device(PowerSupply, arguments.supply_id)
    count = supply.driver.channel_count()
    channel = arguments.channel or (1 if count == 1 else 0)
    if not 1 <= channel <= count:
        summary = f"channel: {supply.name} needs one from 1 to {count}."
        raise Misuse("invalid_argument", summary, ["Name the board's channel."], field="channel")
    return supply, channel


def _text(value: Decimal | None) -> str | None:
    return None if value is None else str(value)


def _outcome(summary: str, now: Channel, **requested: Any) -> Result:
    held = {"voltage_v": _text(now.set_voltage_v), "current_a": _text(now.set_current_a)}
    measured = {
        "voltage_v": _text(now.measured_voltage_v),
        "current_a": _text(now.measured_current_a),
    }
    read_back = held | {"output_on": now.output_on}
    return Result(summary, requested=requested, read_back=read_back, measured=measured)


def _take_boards(call: Call, supply: Device[PowerSupply]) -> list[str]:
    """Lease the boards that it feeds, so that nobody's work is cut, and close their probes."""
    probes = [e.name for e in call.config.devices.values() if issubclass(e.driver, Probe)]
    boards = list(supply.config.powers or probes)
    for entry in call.config.devices.values():
        if issubclass(entry.driver, Transport) and not entry.settings.carrier():
            board = entry.settings.debugger
            if board in boards or (board is None and set(probes) <= set(boards)):
                _refuse_if_others_listen(call, entry.name)
    for name in boards:
        try:
            call.device(Probe, name).disconnect()
        except HilError as error:
            if error.error_type != "adapter_not_found":  # a probe on the same supply is off too
                raise
    return boards


def _refuse_if_others_listen(call: Call, port: str) -> None:
    record = None
    if port not in call.held():
        with contextlib.suppress(HilError):  # a board that is off may have no port
            record = holder(call.device(Transport, port).identity)
    if record and record.get("purpose"):
        summary = f"{port} is held by process {record.get('pid')}, for {record['purpose']}."
        raise HilError("device_busy", summary, ["Wait for that to end, or stop it."])


def _require_current_limits(call: Call, supply: Device[PowerSupply]) -> None:
    """A held device keeps its settings, but a lowered limit cannot wait for its release."""
    written = call.config.devices.get(supply.name)
    if written and written.settings != supply.config:
        summary = f"The settings of {supply.name} were changed while it was held."
        raise HilError("config_changed", summary, ["Stop the run that holds it, then repeat this."])


@operation(OnSupply, uses=SUPPLY, command=Command("power status", "hilgate power status"))
def power_supply_status(call: Call, arguments: OnSupply) -> Result:
    """A supply's set points, measurements, output state and limits."""
    supply = call.device(PowerSupply, arguments.supply_id)
    every = range(1, supply.driver.channel_count() + 1)
    numbers = [_select(call, arguments)[1]] if arguments.channel else every
    readings = {number: supply.driver.read_channel(number) for number in numbers}
    limits = {str(n): supply.config.limits(n) for n in numbers if supply.supports(AdjustableSupply)}
    states = ", ".join(
        f"channel {n} is {'on' if r.output_on else 'off'}" for n, r in readings.items()
    )
    return Result(
        f"{supply.name}: {states}.",
        channels=[
            {"channel": number}
            | {k: _text(v) if isinstance(v, Decimal) else v for k, v in attrs.asdict(now).items()}
            for number, now in readings.items()
        ],
        limits=limits,
        missing_limits=sorted(
            {k for each in limits.values() for k, v in each.items() if v is None}
        ),
    )


def _check_levels(call: Call, arguments: Levels) -> None:
    supply, channel = _select(call, arguments)
    supply.able(AdjustableSupply).check_levels(channel, *arguments.exact)


@operation(
    Levels,
    uses=SUPPLY,
    permissions=["allow_set"],
    effect="destructive",
    command=Command("power set", "hilgate power set --voltage-v 3.3 --current-a 0.5"),
    action="power_set",
    check=_check_levels,
)
def power_supply_set(call: Call, arguments: Levels) -> Result:
    """Set a supply's voltage or current limit, within the operator's limits, and read it back."""
    _check_levels(call, arguments)
    supply, channel = _select(call, arguments)
    _require_current_limits(call, supply)
    _take_boards(call, supply)
    volts, amperes = arguments.exact
    supply.able(AdjustableSupply).adjust(channel, volts, amperes)
    now = supply.driver.read_channel(channel)
    summary = f"{supply.name} is set to {now.set_voltage_v} V and {now.set_current_a} A."
    return _outcome(summary, now, voltage_v=_text(volts), current_a=_text(amperes))


@operation(
    Output,
    uses=SUPPLY,
    permissions=["allow_output"],
    effect="destructive",
    command=Command("power output", "hilgate power output on", ("on",)),
    action="power_output",
    check=_select,
)
def power_supply_output(call: Call, arguments: Output) -> Result:
    """Switch a board's power on or off."""
    supply, channel = _select(call, arguments)
    if arguments.on:
        _require_current_limits(call, supply)
    boards = _take_boards(call, supply)
    supply.driver.output(channel, arguments.on)
    for board in () if arguments.on else boards:
        note_halt(call, board, None)
    summary = f"{supply.name} is {'on' if arguments.on else 'off'}."
    return _outcome(summary, supply.driver.read_channel(channel), output_on=arguments.on)


@operation(
    Cycle,
    uses=SUPPLY,
    permissions=["allow_output"],
    effect="destructive",
    command=Command("power cycle", "hilgate power cycle --off-s 1"),
    action="power_cycle",
    check=_select,
)
def power_supply_cycle(call: Call, arguments: Cycle) -> Result:
    """Switch a board's power off and on again. Open its port first to catch the boot output."""
    supply, channel = _select(call, arguments)
    _require_current_limits(call, supply)
    boards = _take_boards(call, supply)
    supply.driver.cycle(channel, arguments.off_s)
    for board in boards:
        note_halt(call, board, None)
    summary = f"{supply.name} was off for {arguments.off_s:g} s, and is on."
    result = _outcome(summary, supply.driver.read_channel(channel), output_on=True)
    result["off_s"] = arguments.off_s
    return result


OPERATIONS = [power_supply_status, power_supply_set, power_supply_output, power_supply_cycle]
