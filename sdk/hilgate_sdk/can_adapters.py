"""Driving an adapter through python-can."""

from __future__ import annotations

import contextlib
import logging
import math
import select
import sys
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hilgate_sdk import Declined, Frame, HilError, now
from hilgate_sdk.can import BUS_OFF
from hilgate_sdk.can_polled import PolledBus

if TYPE_CHECKING:
    import can

BATCH = 4096
SEND_TIMEOUT_S = 1.0
DRIFT = 200e-6  # more than two crystals differ by
LONGEST_LAG_S = 0.05

# From Linux's can/error.h.
_ERR_CONTROLLER, _ERR_BUS_OFF, _ERR_RESTARTED, _RX_OVERFLOW = 0x04, 0x40, 0x100, 0x01
_CONTROLLER_STATES = ((0x30, "error_passive"), (0x0C, "error_warning"), (0x40, "error_active"))

# With no handler, python-can's remarks about other vendors' drivers would go to standard error.
logging.getLogger("can").addHandler(logging.NullHandler())


class AdapterClock:
    """Maps an adapter's timestamps, whatever their origin, onto the clock of `now`.

    A frame is seen after it arrived, so the smallest difference between the two is the truest.
    """

    def __init__(self) -> None:
        self._offset, self._stamp, self._seen = math.inf, -math.inf, now()
        self._empty_at = -math.inf

    def times(self, stamps: Sequence[float], seen: float) -> list[float]:
        if not stamps:
            self._empty_at = seen
            return []
        if stamps[0] <= self._stamp or stamps[0] + self._offset < self._empty_at - LONGEST_LAG_S:
            self._offset = math.inf  # its clock has wrapped or was set back, or it has none
        self._offset = min(self._offset + (seen - self._seen) * DRIFT, seen - max(stamps))
        self._stamp, self._seen = stamps[-1], seen
        if list(stamps) != sorted(stamps):
            self._offset = math.inf
            return [seen] * len(stamps)
        return [stamp + self._offset for stamp in stamps]


def unusable(summary: str) -> Declined:
    """For a setting that the interface cannot take."""
    return Declined("can_adapter_open_failed", summary, ["Correct the bus's config."])


def _no_room(reason: object) -> Declined:
    return Declined(
        "can_send_failed",
        f"The adapter did not take the frame: {reason}.",
        [
            "No other node acknowledges, so its queue is full: check that the board runs.",
            "The bit rate, wiring or termination is wrong: compare the config with the board.",
        ],
    )


class PythonCanBus(PolledBus):
    """A backend says how to open its interface, and what only that interface can tell."""

    bus: can.BusABC
    _opened = False
    _descriptor: int | None = None

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """The arguments of `can.Bus`. Raise for a setting that the interface would ignore."""

    def confirm(self) -> None:
        """Finish opening: check what was asked for, such as listen-only, or raise."""

    def descriptor(self) -> int | None:
        """One that is readable while frames wait."""
        with contextlib.suppress(NotImplementedError):
            if sys.platform != "win32" and (number := self.bus.fileno()) >= 0:
                return number
        return None

    def is_own(self, message: can.Message) -> bool:
        return not message.is_rx

    def error_name(self, message: can.Message) -> str:
        return "error_frame"

    def linux_error_name(self, message: can.Message) -> str:
        """For error frames as SocketCAN and gs_usb lay them out."""
        kind = message.arbitration_id
        status = message.data[1] if kind & _ERR_CONTROLLER and len(message.data) > 1 else 0
        if status & _RX_OVERFLOW:
            self.missed("the controller's receive buffer overflowed")
        if kind & _ERR_BUS_OFF:
            return BUS_OFF
        if kind & _ERR_RESTARTED:
            return "error_active"
        return next((name for bits, name in _CONTROLLER_STATES if status & bits), "error_frame")

    def times(self, stamps: Sequence[float]) -> list[float]:
        return self._clock.times(stamps, now())

    def was_declined(self, error: can.CanError) -> bool:
        """Whether this failure to send is sure to have left the bus alone."""
        return False

    def open(self) -> None:
        import can

        self.forget()
        self._clock = AdapterClock()
        arguments = self.arguments()
        try:
            # Otherwise it completes its arguments from can.ini and from CAN_* variables.
            self.bus = can.Bus(ignore_config=True, **arguments)
        except Exception as error:
            raise self.open_failure(error) from None
        self._opened = True
        self.confirm()
        self._descriptor = self.descriptor()

    def open_failure(self, error: Exception) -> HilError:
        return Declined(
            "can_adapter_open_failed",
            f"{self.host.name} does not open: {error.__cause__ or error}",
            [
                "The adapter is unplugged, or another program has it: check both.",
                "Its maker's driver or Python package is missing: install it.",
            ],
        )

    def close(self) -> None:
        if self._opened:
            self._opened, self._descriptor = False, None
            self.bus.shutdown()

    def wait(self, seconds: float) -> None:
        if self._descriptor is None:
            super().wait(seconds)
        else:
            self._readable(seconds)

    def _readable(self, seconds: float) -> bool:
        descriptor = self._descriptor
        return descriptor is not None and bool(select.select([descriptor], [], [], seconds)[0])

    def fetch(self, wait_s: float) -> Sequence[Frame]:
        messages: list[can.Message] = []
        for _ in range(BATCH):
            try:
                message = self.bus.recv(wait_s)
            except Exception:
                if not messages:
                    raise
                self.missed("the adapter failed while it was read")
                break
            wait_s = 0.0
            if message is not None:
                messages.append(message)
            elif not self._readable(0):  # it also gives None for a line that is no frame
                break
        times = iter(self.times([m.timestamp for m in messages if not m.is_error_frame]))
        frames = []
        for message in messages:
            if message.is_error_frame:
                frames.append(Frame(0, error=self.error_name(message), time=now()))
                continue
            time, remote = next(times), message.is_remote_frame
            if not self.is_own(message):
                data = b"" if remote else bytes(message.data)
                identifier, extended = message.arbitration_id, message.is_extended_id
                frames.append(Frame(identifier, data, extended, remote, message.is_fd, None, time))
        return frames

    def transmit(self, frame: Frame) -> None:
        import can

        message = can.Message(
            arbitration_id=frame.id,
            is_extended_id=frame.extended,
            is_remote_frame=frame.rtr,
            is_fd=frame.fd,
            bitrate_switch=frame.fd and self.config.data_bitrate is not None,
            data=frame.data,
        )
        timeout = SEND_TIMEOUT_S if self.deadline.remaining() > SEND_TIMEOUT_S else 0.1
        try:
            self.bus.send(message, timeout)
        except can.CanError as error:
            if self.was_declined(error):
                raise _no_room(error) from None
            hint = "The frame may have gone out all the same: check the adapter before repeating."
            raise HilError("can_send_failed", f"{self.host.name}: {error}", [hint]) from None
