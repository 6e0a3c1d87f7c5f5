"""Any interface that python-can has, such as slcan, kvaser, vector or gs_usb, by config alone."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs

from hilgate_canadapter.slcan import frames_only
from hilgate_sdk import Found, Frame, Invalid, field, now, suggest
from hilgate_sdk.can import BusConfig, listen_only_refused
from hilgate_sdk.can_adapters import PythonCanBus, unusable
from hilgate_sdk.ports import port_key

if TYPE_CHECKING:
    import can

COUNT_EVERY_S = 0.05
_ON_SERIAL_PORTS = ("slcan", "serial", "seeedstudio", "robotell")
_LISTED_BY_THEIR_DRIVERS = ("kvaser", "vector", "ixxat")
_UNFIT = {
    "socketcan": "has a backend of its own: write plugin: socketcan",
    "pcan": "has a backend of its own: write plugin: pcan",
    "udp_multicast": "hears its own frames and cannot tell them from replies",
}
_OURS = (
    *("interface", "bustype", "channel", "bitrate", "fd", "data_bitrate", "listen_only", "state"),
    *("receive_own_messages", "can_filters", "ignore_config", "config_context", "single_handle"),
)


@attrs.frozen(kw_only=True)
class CanAdapterConfig(BusConfig):
    interface: str = field("python-can's name of the interface, such as slcan.")
    channel: str = field("Its channel: a number, a name or a serial port.", minimum=1)
    options: dict[str, bool | int | float | str] | None = field("Its further arguments.", None)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.interface in _UNFIT:
            raise Invalid(f"{self.interface} {_UNFIT[self.interface]}", "interface")
        for name in self.options or ():
            if name in _OURS:
                raise Invalid("is set by hilgate, from the bus's own keys", "options", name)


class CanAdapter(PythonCanBus):
    """Any other adapter that python-can drives."""

    config_class = CanAdapterConfig
    config: CanAdapterConfig

    @classmethod
    def discover(cls) -> Sequence[Found]:
        import can

        return [
            Found(
                f"{found['interface']} channel {found['channel']}",
                {"interface": found["interface"], "channel": str(found["channel"])},
            )
            for found in can.detect_available_configs(_LISTED_BY_THEIR_DRIVERS)
        ]

    def identity(self) -> str:
        interface, channel = self.config.interface, self.config.channel
        if interface in _ON_SERIAL_PORTS:
            return port_key(channel.partition("@")[0])
        return f"{interface}:{self._channel}"

    @property
    def _channel(self) -> int | str:
        channel = self.config.channel
        return int(channel) if channel.isdecimal() else channel

    def arguments(self) -> dict[str, Any]:
        import can

        config = self.config
        if config.passive:
            reason = f"python-can cannot confirm the mode of a {config.interface} adapter"
            raise listen_only_refused(reason, possible=False)
        known = self._known_arguments()
        for name in config.options or ():
            if name not in known:  # python-can would ignore it
                raise unusable(f"{config.interface} has no option {name}; {suggest(name, known)}")
        arguments: dict[str, Any] = {"interface": config.interface, "channel": self._channel}
        arguments |= {"bitrate": config.bitrate, **(config.options or {})}
        if config.listen_only and "listen_only" in known:
            arguments["listen_only"] = True
        if not config.fd:
            return arguments
        data_rate = config.data_bitrate or config.bitrate
        if config.interface == "slcan":  # which takes FD rates only from a timing
            timing = can.BitTimingFd.from_sample_point(
                80_000_000, config.bitrate, 80, data_rate, 80
            )
            return {**arguments, "timing": timing}
        if "fd" not in known and "protocol" not in known:
            raise unusable(f"python-can has no CAN FD for {config.interface}.")
        return {**arguments, "fd": True, "data_bitrate": data_rate}

    def confirm(self) -> None:
        self._overruns, self._counted_at = self._count_overruns(), now()
        if self.config.interface == "slcan":
            self.bus._read = frames_only(self.bus._read, self.missed)  # type: ignore[attr-defined]

    def error_name(self, message: can.Message) -> str:
        if self.config.interface == "gs_usb":
            return self.linux_error_name(message)
        return super().error_name(message)

    def fetch(self, wait_s: float) -> Sequence[Frame]:
        frames = super().fetch(wait_s)
        if self._overruns is not None and now() - self._counted_at >= COUNT_EVERY_S:
            count, self._counted_at = self._count_overruns(), now()
            if count and count > self._overruns:
                self._overruns = count
                self.missed("the adapter's receive buffer overflowed")
        return frames

    def catch_up(self) -> None:
        self._counted_at = -math.inf  # a verdict on silence is due, so the next read counts

    def _count_overruns(self) -> int | None:
        """None where the driver does not count them. Kvaser's does."""
        with contextlib.suppress(Exception):
            return int(self.bus.get_stats().overruns)  # type: ignore[attr-defined]
        return None

    def _known_arguments(self) -> set[str]:
        """Some interfaces take theirs from **kwargs, and name them only in a docstring."""
        from can.interfaces import BACKENDS

        interface = self.config.interface
        if interface not in BACKENDS:
            raise unusable(f"There is no interface {interface}; {suggest(interface, BACKENDS)}")
        module, name = BACKENDS[interface]
        try:
            bus = getattr(importlib.import_module(module), name)
        except Exception as error:
            raise self.open_failure(error) from None
        documented = re.findall(r":param (?:\S+ )?(\w+):", f"{bus.__doc__}{bus.__init__.__doc__}")
        return {*inspect.signature(bus).parameters, *documented} - {"kwargs"}
