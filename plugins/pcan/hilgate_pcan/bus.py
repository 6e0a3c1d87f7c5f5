"""A PEAK adapter. python-can drives it; this adds the checks and the states that it passes over."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from hilgate_sdk import Declined, Found, HilError, field, suggest
from hilgate_sdk.can import BUS_OFF, BusConfig, listen_only_refused
from hilgate_sdk.can_adapters import PythonCanBus, unusable

if TYPE_CHECKING:
    import can

FD_CLOCK_HZ = 80_000_000
LINUX_LIBRARY = "libpcanbasic.so"
_LOOKUP = threading.Lock()

# PCAN-Basic's status bits and message types.
_OK, _EMPTY, _OVERRUNS, _SEND_QUEUE_FULL = 0, 0x20, 0x02 | 0x40, 0x01 | 0x80
_STATES = ((0x10, BUS_OFF), (0x40000, "error_passive"), (0x04 | 0x08, "error_warning"))
_STATE_BITS = sum(bits for bits, _ in _STATES)
_ERROR_FRAME, _STATUS_MESSAGE = 0x40, 0x80
_STATUS_ID = 1 << 28  # marks the error frames that we make from a status


@attrs.frozen(kw_only=True)
class PcanConfig(BusConfig):
    channel: str = field("PCAN-Basic's name of the channel.", "PCAN_USBBUS1")
    sample_point: float = field("For CAN FD, in percent of a bit.", 80.0, minimum=50, maximum=95)


class Pcan(PythonCanBus):
    """A PEAK-System adapter."""

    config_class = PcanConfig
    config: PcanConfig

    @classmethod
    def discover(cls) -> Sequence[Found]:
        from can.interfaces.pcan import PcanBus

        with _library_from_outside(Path.cwd().resolve()):
            attached = PcanBus._detect_available_configs()  # type: ignore[no-untyped-call]
        return [
            Found(f"{found.get('device_name', 'PCAN')} adapter", {"channel": found["channel"]})
            for found in attached
        ]

    def identity(self) -> str:
        return f"pcan:{self.config.channel.upper()}"

    def arguments(self) -> dict[str, Any]:
        from can.interfaces.pcan.basic import PCAN_CHANNEL_NAMES

        config, channel = self.config, self.config.channel.upper()
        if channel not in PCAN_CHANNEL_NAMES:
            names = [name.lower() for name in PCAN_CHANNEL_NAMES if "USB" in name]
            raise unusable(f"There is no channel {channel}; {suggest(channel, names)}")
        rates = self._rates()
        if config.passive:  # last, so that a wrong setting leaves the driver alone
            self._ask_for_listen_only(PCAN_CHANNEL_NAMES[channel])
        return {"interface": "pcan", "channel": channel, **rates, **_mode(config.passive)}

    def _rates(self) -> dict[str, Any]:
        import can
        from can.interfaces.pcan.basic import PCAN_BITRATES

        config = self.config
        if config.fd:
            point, data_rate = config.sample_point, config.data_bitrate or config.bitrate
            try:
                timing = can.BitTimingFd.from_sample_point(
                    FD_CLOCK_HZ, config.bitrate, point, data_rate, point
                )
            except ValueError as error:
                raise unusable(f"These bit rates cannot be set: {error}") from None
            return {"timing": timing}
        if config.bitrate not in PCAN_BITRATES:  # python-can would take 500 kbit/s instead
            rates = ", ".join(map(str, sorted(PCAN_BITRATES)))
            raise unusable(f"PCAN has no bit rate {config.bitrate}; it has {rates}.")
        return {"bitrate": config.bitrate}

    def _ask_for_listen_only(self, handle: object) -> None:
        """Before the channel is on the bus, where it would acknowledge until we closed it."""
        from can.interfaces.pcan.basic import PCAN_LISTEN_ONLY, PCAN_PARAMETER_ON, PCANBasic

        try:
            library: Any = PCANBasic()  # type: ignore[no-untyped-call]
        except OSError as error:
            raise self.open_failure(error) from None
        if status := library.SetValue(handle, PCAN_LISTEN_ONLY, PCAN_PARAMETER_ON):
            answer = library.GetErrorText(status)[1].decode(errors="replace")
            raise listen_only_refused(f"the PCAN driver refused the mode ({answer})")

    def open(self) -> None:
        with _library_from_outside(self.host.workspace):
            super().open()

    def open_failure(self, error: Exception) -> HilError:
        if isinstance(error, OSError):
            hint = "Install PEAK's PCAN-Basic (PCBUSB on macOS). On Linux, socketcan needs none."
            return Declined("can_adapter_not_found", f"PCAN-Basic does not load: {error}", [hint])
        return super().open_failure(error)

    def confirm(self) -> None:
        from can.interfaces.pcan.basic import PCAN_LISTEN_ONLY

        self._state = self._write_status = _OK
        library = self._library
        library.Read, library.ReadFD = map(self._with_states, (library.Read, library.ReadFD))
        library.Write, library.WriteFD = map(self._with_status, (library.Write, library.WriteFD))
        if self.config.passive and self._value(PCAN_LISTEN_ONLY) != 1:
            raise listen_only_refused("the PCAN driver did not enter listen-only mode")

    @property
    def _library(self) -> Any:
        return self.bus.m_objPCANBasic  # type: ignore[attr-defined]

    def _value(self, parameter: object) -> int | None:
        status, value = self._library.GetValue(self.bus.m_PcanHandle, parameter)  # type: ignore[attr-defined]
        return value if status == _OK else None

    def descriptor(self) -> int | None:
        from can.interfaces.pcan.basic import PCAN_RECEIVE_EVENT

        return self._value(PCAN_RECEIVE_EVENT) if sys.platform == "linux" else None

    def _with_states(self, read: Callable[[object], Any]) -> Callable[[object], Any]:
        """python-can takes a status message for a data frame, and logs or raises a bus state."""

        def read_with_states(channel: object) -> Any:
            status, message, stamp = read(channel)
            if status == _OK and message.MSGTYPE & _STATUS_MESSAGE:
                status = int.from_bytes(bytes(message.DATA[:4]), "big")
            elif status & ~(_STATE_BITS | _OVERRUNS | _EMPTY) or status in (_OK, _EMPTY):
                return status, message, stamp
            elif status & ~_EMPTY == self._state:  # it is repeated for as long as it lasts
                return _EMPTY, message, stamp
            self._state = status & _STATE_BITS
            message.MSGTYPE, message.ID = _ERROR_FRAME, _STATUS_ID | status
            return _OK, message, stamp

        return read_with_states

    def _with_status(self, write: Callable[..., int]) -> Callable[..., int]:
        """python-can's error has only the text of the status."""

        def write_with_status(*arguments: object) -> int:
            self._write_status = write(*arguments)
            return self._write_status

        return write_with_status

    def error_name(self, message: can.Message) -> str:
        status = message.arbitration_id
        if not status & _STATUS_ID:
            return "error_frame"
        if status & _OVERRUNS:
            self.missed("the PCAN driver's receive queue overflowed")
        otherwise = "error_frame" if status & _OVERRUNS else "error_active"
        return next((name for bits, name in _STATES if status & bits), otherwise)

    def was_declined(self, error: can.CanError) -> bool:
        return bool(self._write_status & _SEND_QUEUE_FULL)


def _mode(passive: bool) -> dict[str, Any]:
    import can

    if hasattr(can.BusABC, "listen_only"):
        return {"listen_only": passive}
    # python-can 4.6, the last one for Python 3.10, would ignore that argument.
    return {"state": can.BusState.PASSIVE if passive else can.BusState.ACTIVE}


def _find_library(name: str, workspace: Path) -> str | None:
    if sys.platform == "linux":
        return LINUX_LIBRARY  # the loader finds it; ctypes would run gcc and ld from PATH to do so
    from ctypes.util import find_library

    from hilgate_sdk.processes import in_workspace

    found = find_library(name)
    return None if found is None or in_workspace(Path(found).absolute(), workspace) else found


@contextlib.contextmanager
def _library_from_outside(workspace: Path) -> Iterator[None]:
    """python-can has no argument for where its library is."""
    from can.interfaces.pcan import basic

    names = vars(basic)
    with _LOOKUP:
        usual = names["find_library"]
        names["find_library"] = lambda name: _find_library(name, workspace)
        try:
            yield
        finally:
            names["find_library"] = usual
