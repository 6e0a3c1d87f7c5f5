"""What every CAN backend builds on: its settings, and the rules that hold below the operations."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import attrs

from hilgate_sdk import Bus, Declined, DeviceConfig, Frame, Invalid, StreamConfig, field, now

FD_LENGTHS = (*range(9), 12, 16, 20, 24, 32, 48, 64)

# The names in `Frame.error`, besides "error_frame" for any other fault on the wire.
BUS_OFF = "bus_off"
BUS_STATES = ("error_active", "error_warning", "error_passive", BUS_OFF)


def id_bits(extended: bool) -> int:
    """The largest id of a frame format, which is also the mask of all its bits."""
    return 0x1FFFFFFF if extended else 0x7FF


def check_id(identifier: int, extended: bool, key: str) -> None:
    if not 0 <= identifier <= id_bits(extended):
        advice = "" if extended else "; a 29-bit id needs extended: true"
        raise Invalid(f"must be 0 to {id_bits(extended):#x}, not {identifier:#x}{advice}", key)


@attrs.frozen(kw_only=True)
class IdFilter:
    id: int = field("The id that passes.", 0, minimum=0)
    mask: int | None = field("The bits of it that count; by default, all.", None, minimum=0)
    extended: bool = field("Whether it is for 29-bit ids.", False)

    def __attrs_post_init__(self) -> None:
        check_id(self.id if self.mask is None else self.id & self.mask, self.extended, "id")

    def passes(self, frame: Frame) -> bool:
        mask = -1 if self.mask is None else self.mask
        return frame.extended == self.extended and not (frame.id ^ self.id) & mask


@attrs.frozen(kw_only=True)
class Share:
    filter: tuple[IdFilter, ...] = field("The ids that it sees and sends; by default, all.", ())
    max_frames: int | None = field("The most frames that one session sends.", None, minimum=1)
    requires_listen_only: bool = field("Never be on the bus together with a writer.", False)
    permissions: dict[str, bool] | None = field("Needed besides the bus's own.", None)


@attrs.frozen(kw_only=True)
class BusConfig(StreamConfig):
    bitrate: int = field("Bits per second.", 500_000, minimum=1, editable=True)
    fd: bool = field("Whether the bus carries CAN FD.", False, editable=True)
    data_bitrate: int | None = field("The faster rate of FD data.", None, minimum=1, editable=True)
    listen_only: bool = field("Never send, and never acknowledge.", False)
    listen_only_enforcement: Literal["controller", "service"] = field(
        "With service, hilgate sends nothing, but the adapter may still acknowledge.", "controller"
    )
    filter: tuple[IdFilter, ...] = field("The ids that are captured and sent; by default, all.", ())
    dbc: str | None = field("The DBC file of its messages.", None, path=True, editable=True)
    shares: dict[str, Share] | None = field("The participants that use it together.", None)

    def __attrs_post_init__(self) -> None:
        if self.data_bitrate and not self.fd:
            raise Invalid("goes with fd: true", "data_bitrate")
        if self.shares and self.carrier():
            raise Invalid("a bus that is reached through another device has none", "shares")
        for name in self.shares or ():
            if not re.fullmatch(r"(?!allow_)[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}", name):
                rule = "has up to 64 letters, digits, '_', '-' and '.', and no allow_ in front"
                raise Invalid(f"a participant's name {rule}", "shares", name)

    @property
    def passive(self) -> bool:
        """Whether `open` must confirm that the controller only listens, or else refuse."""
        return self.listen_only and self.listen_only_enforcement == "controller"

    def parts(self, name: str, written: Mapping[str, Any]) -> Mapping[str, Mapping[str, Any]]:
        inherited = {key: getattr(self, key) for key in _INHERITED}
        adapter = {k: v for k, v in written.items() if k not in _NOT_OF_THE_ADAPTER}
        return {
            label: {
                **inherited,
                "plugin": "canshare",
                "bus": adapter,
                "share": share,
                "permissions": share.permissions,
            }
            for label, share in (self.shares or {}).items()
        }

    def passes(self, frame: Frame) -> bool:
        return not self.filter or any(term.passes(frame) for term in self.filter)

    def require_participant(self) -> None:
        if self.shares:
            summary = f"This bus is shared: name a participant ({', '.join(self.shares)})."
            raise Declined("can_participant_required", summary, ["Repeat it with participant."])

    def check_frame(self, frame: Frame) -> None:
        """Raise `Declined` unless this very frame may go onto this bus."""
        self.require_participant()
        if self.listen_only:
            hint = "Use a bus that may send, or ask the operator to change listen_only."
            raise Declined("can_listen_only_mode", "This bus only listens.", [hint])
        if frame.error or not 0 <= frame.id <= id_bits(frame.extended):
            summary = f"{frame.id:#x} is no {29 if frame.extended else 11}-bit id of a frame."
            raise Declined("invalid_argument", summary, ["Correct the id."])
        if frame.fd and not self.fd:
            hint = "Send a classic frame, or set fd: true on the bus."
            raise Declined("not_supported", "This bus does not carry CAN FD.", [hint])
        _check_length(frame)
        if not self.passes(frame):
            summary = f"The id {frame.id:#x} is outside the filter, which binds sends too."
            hint = "Use an id within it, or ask the operator to widen it."
            raise Declined("can_participant_filter_violation", summary, [hint])


_OF_THE_CAPTURE = ("debugger", "settle_ms", "max_capture_mb", "dbc", "filter")
_INHERITED = (*_OF_THE_CAPTURE, "timeout_s", "bitrate", "fd", "data_bitrate", "listen_only")
_NOT_OF_THE_ADAPTER = (*_OF_THE_CAPTURE, "shares", "permissions", "keep_warm_s")


def _check_length(frame: Frame) -> None:
    size = len(frame.data)
    if frame.rtr and frame.fd:
        hint = "Send it as a classic frame, with fd: false."
        raise Declined("can_fd_remote_frame_unsupported", "CAN FD has no remote frames.", [hint])
    if frame.rtr and size:
        raise Declined("invalid_argument", "A remote frame has no data.", ["Leave the data out."])
    if frame.fd and size not in FD_LENGTHS:
        summary = f"A CAN FD frame has 0 to 8, 12, 16, 20, 24, 32, 48 or 64 bytes, not {size}."
        hint = "Nothing is cut or padded for you: give one of these lengths."
        raise Declined("can_fd_frame_length_invalid", summary, [hint])
    if not frame.fd and size > 8:
        summary = f"A classic CAN frame has up to 8 bytes, not {size}."
        raise Declined("can_classic_frame_too_large", summary, ["Shorten it, or use CAN FD."])


def listen_only_refused(reason: str, *, possible: bool = True) -> Declined:
    """What `open` raises when `config.passive` cannot be confirmed, or is not `possible`."""
    return Declined(
        "can_listen_only_unconfirmed" if possible else "can_listen_only_unsupported",
        f"The bus stays closed, as it might acknowledge frames: {reason}.",
        [
            "The adapter is not in listen-only mode: set it up so, or use one that has it.",
            "If acknowledging does no harm, the operator can set listen_only_enforcement: service.",
        ],
    )


class CanBus(Bus):
    """A bus that keeps to its `BusConfig`, whatever an operation asks of it."""

    config_class: ClassVar[type[DeviceConfig]] = BusConfig
    config: BusConfig

    def receive(self) -> Sequence[tuple[float, bytes]]:
        frames, passes = self.read(), self.config.passes
        arrived = now()
        return [(f.time or arrived, f.encode()) for f in frames if f.error or passes(f)]

    def send(self, frame: Frame) -> None:
        self.config.check_frame(frame)
        super().send(frame)
