"""The Transport and Bus interfaces: devices that are captured while they are open."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import attrs

from hilgate.deadline import now
from hilgate.drivers import DeviceConfig, Driver, effect
from hilgate.models import Invalid, field

POLL_S = 0.01


@attrs.frozen(kw_only=True)
class StreamConfig(DeviceConfig):
    debugger: str | None = field("The probe of the board behind it; by default, any.", None)
    settle_ms: int | None = field("How long old data may linger after a halt.", None, minimum=0)
    max_capture_mb: float = field("The most that one session records.", 1024.0, minimum=0.001)


class Stream(Driver):
    """The kernel's own thread receives, so receiving may overlap a write."""

    permissions = ("allow_write",)
    config: StreamConfig
    settle_ms = 20  # USB's usual delay; a backend that knows better says so once it is open
    reopens = False  # whether the same device can be found again after a reset drops it

    @abstractmethod
    def receive(self) -> Sequence[tuple[float, bytes]]:
        """All that has arrived, as payloads with their times."""

    def wait(self, seconds: float) -> None:
        """Return when there may be something to read, or after `seconds`. Consume nothing."""
        time.sleep(min(seconds, POLL_S))

    def catch_up(self) -> None:
        """Wait for data that is still crossing a network. Raise if it is gone."""

    def wake(self) -> None:
        """End a `wait` early, from another thread, because the device is about to close."""


@attrs.frozen(kw_only=True)
class TransportConfig(StreamConfig):
    encoding: str = field("How text becomes bytes.", "utf-8", editable=True)
    line_ending: str = field("What ends a command: lf, cr, crlf or the text.", "lf", editable=True)
    prompt: str | None = field("The board's prompt, which is no part of a line.", None)
    max_write_bytes: int = field("The most that one write sends.", 65536, minimum=1)

    def __attrs_post_init__(self) -> None:
        try:
            lines_are_ascii = "\r\n".encode(self.encoding) == b"\r\n"
        except (LookupError, ValueError):
            lines_are_ascii = False
        if not lines_are_ascii:
            raise Invalid("must be a text encoding that extends ASCII, such as utf-8", "encoding")


class Transport(Stream):
    """A stream of bytes."""

    kind = "uart"
    unconfigured_error = "com_port_not_configured"
    config_class: ClassVar[type[DeviceConfig]] = TransportConfig
    config: TransportConfig

    @abstractmethod
    def read(self) -> bytes:
        """What has arrived, without waiting. Raise if the device is gone."""

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Write all of it, or raise."""

    def receive(self) -> Sequence[tuple[float, bytes]]:
        data = self.read()
        return [(now(), data)] if data else []

    @effect("allow_write")
    def send(self, data: bytes) -> None:
        self.host.sent(data)
        self.write(data)


class Frame(NamedTuple):
    """A CAN frame or, with `error`, a named state of the bus such as `bus_off`."""

    id: int
    data: bytes = b""
    extended: bool = False
    rtr: bool = False
    fd: bool = False
    error: str | None = None
    time: float | None = None  # seconds since the epoch, if the adapter tells

    def encode(self) -> bytes:
        """As can-utils spells it: `123#0aff`, `00000123#R`, `123##0aff`. An error is `!name`."""
        if self.error:
            return f"!{self.error}".encode()
        body = "R" if self.rtr else "#" * self.fd + self.data.hex()
        return f"{self.id:0{8 if self.extended else 3}x}#{body}".encode()

    @classmethod
    def decode(cls, payload: bytes, time: float | None = None) -> Frame:
        text = payload.decode()
        if text.startswith("!"):
            return cls(0, error=text[1:], time=time)
        name, _, body = text.partition("#")
        data = b"" if body == "R" else bytes.fromhex(body.lstrip("#"))
        return cls(int(name, 16), data, len(name) == 8, body == "R", body[:1] == "#", None, time)


class Bus(Stream):
    """A CAN bus."""

    kind = "can"
    unconfigured_error = "can_bus_not_configured"
    unconfigured_part_error = "can_participant_not_configured"
    config_class: ClassVar[type[DeviceConfig]] = StreamConfig

    @abstractmethod
    def read(self) -> Sequence[Frame]:
        """What others have sent, without waiting. Never our own frames. Raise if it is gone."""

    @abstractmethod
    def write(self, frame: Frame) -> None:
        """Send it once, or raise."""

    def receive(self) -> Sequence[tuple[float, bytes]]:
        return [(frame.time or now(), frame.encode()) for frame in self.read()]

    @effect("allow_write")
    def send(self, frame: Frame) -> None:
        self.host.sent(frame.encode())
        self.write(frame)
