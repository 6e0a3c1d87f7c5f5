"""The arguments that CAN operations have in common: which bus, what to send, what to look for."""

from __future__ import annotations

import re
from typing import Literal

import attrs

from hilgate_sdk import Bus, Call, Device, Invalid, Uses, field, structure
from hilgate_sdk.arguments import parse_hex
from hilgate_sdk.can import BusConfig, check_id
from hilgate_sdk.comparators import Range, compile_pattern

BUS = Uses(Bus, "bus_id", part="participant")
_PATTERN_SYNTAX = re.compile(
    r"\\\w|\[[^\]]*\]|\{[\d,]*\}|\(\?(?:P?<\w+>|P=\w+|<?[=!]|[a-z-]*[:)]|>)"
)
Value = int | float | str  # a signal's physical value, or the name of one


@attrs.frozen(kw_only=True, slots=False)
class OnBus:
    bus_id: str | None = field("The bus, if there are several.", None)
    participant: str | None = field("Your name on a shared bus.", None)

    def bus(self, call: Call) -> Device[Bus]:
        bus = call.device(Bus, self.bus_id, self.participant)
        settings(bus).require_participant()
        return bus


def settings(bus: Device[Bus]) -> BusConfig:
    """A backend that has no `BusConfig` drives a plain classic bus."""
    return bus.config if isinstance(bus.config, BusConfig) else BusConfig()


def ending_on_a_byte(pattern: str) -> str:
    return rf"(?i:{pattern})(?=(?:..)*\Z)"


@attrs.frozen(kw_only=True, slots=False)
class Addressed(OnBus):
    frame_id: int | None = field("The id.", None)
    extended: bool = field("A 29-bit id.", False)
    message: str | None = field("Or a DBC message's name.", None)

    def __attrs_post_init__(self) -> None:
        if self.frame_id is not None:
            check_id(self.frame_id, self.extended, "frame_id")
        if self.message is not None and (self.frame_id is not None or self.extended):
            raise Invalid("brings its own id, so leave out frame_id and extended", "message")


@attrs.frozen(kw_only=True, slots=False)
class Request(Addressed):
    data_hex: str = field("The payload.", "")
    signals: dict[str, Value] | None = field("The message's values, in physical units.", None)
    rtr: bool = field("A remote frame.", False)
    fd: bool | None = field("CAN FD; by default, as the bus.", None)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.frame_id is None and self.message is None:
            raise Invalid("is required, unless message names a DBC message", "frame_id")
        if parse_hex(self.data_hex, "data_hex") and (self.signals or self.rtr):
            raise Invalid("goes with neither signals nor rtr", "data_hex")
        if self.signals is not None and (self.message is None or self.rtr):
            raise Invalid("goes with message, and not with rtr", "signals")


@attrs.frozen(kw_only=True)
class PayloadField:
    offset: int = field("Its first byte.", 0, minimum=0, maximum=63)
    size: int = field("Bytes.", 1, minimum=1, maximum=8)
    byte_order: Literal["little", "big"] | None = field("Needed above one byte.", None)
    signed: bool = field("Two's complement.", False)

    def __attrs_post_init__(self) -> None:
        if self.size > 1 and self.byte_order is None:
            raise Invalid("is required for more than one byte: little or big", "byte_order")
        if self.offset + self.size > 64:
            raise Invalid("reaches past the 64 bytes of the longest frame", "size")


@attrs.frozen(kw_only=True)
class Comparator:
    id: int | None = field("The frame's id.", None, minimum=0)
    id_mask: int | None = field("The bits of id that count.", None, minimum=0)
    extended: bool = field("A 29-bit id.", False)
    rtr: bool = field("A remote frame.", False)
    message: str | None = field("Or a DBC message's name.", None)
    equals: str | float | None = field("The payload in hex, or signal's or field's value.", None)
    pattern: str | None = field("A regex over whole bytes of the payload's hex.", None)
    range: Range | None = field("For signal, field or pattern's group.", None)
    signal: str | None = field("A signal of message.", None)
    signals: dict[str, Value | Range] | None = field("Values of further signals.", None)
    field: PayloadField | None = field("An integer in the payload.", None)

    def __attrs_post_init__(self) -> None:
        self._check_selection()
        subjects = [key for key in ("pattern", "signal", "field") if getattr(self, key) is not None]
        claims = [key for key in ("equals", "range") if getattr(self, key) is not None]
        if len(subjects) > 1 or len(claims) > 1:
            first, second, *_ = subjects if len(subjects) > 1 else claims
            raise Invalid(f"does not go with {first}", second)
        if self.rtr and (subjects or claims or self.signals):
            raise Invalid("a remote frame has no payload to judge", "rtr")
        if self.pattern is not None:
            self._check_pattern(self.pattern)
        elif subjects and not claims:
            raise Invalid("needs equals or range", subjects[0])
        elif self.range and not subjects:
            raise Invalid("goes with pattern, signal or field", "range")
        elif claims and not subjects and len(parse_hex(self.equals, "equals")) > 64:
            raise Invalid("is longer than any frame", "equals")
        if self.field:
            self._check_field(self.field)

    def _check_field(self, place: PayloadField) -> None:
        count = 1 << 8 * place.size
        lowest = -count // 2 if place.signed else 0
        if self.range:
            key, least, most = "range", self.range.min, self.range.max
        else:
            try:
                least = most = structure(self.equals, int)
            except Invalid:
                raise Invalid("must be an integer beside field", "equals") from None
            key = "equals"
        if most < lowest or least >= lowest + count:
            raise Invalid(f"cannot be met: field holds {lowest} to {lowest + count - 1}", key)

    def _check_selection(self) -> None:
        if (self.id is None) == (self.message is None):
            raise Invalid("needs either id or message")
        if self.id is not None:
            masked = self.id if self.id_mask is None else self.id & self.id_mask
            check_id(masked, self.extended, "id")
            if self.signal is not None or self.signals:
                raise Invalid("signals are found by message, not by id", "id")
        elif self.extended:
            raise Invalid("comes from the DBC file when message is given", "extended")

    def _check_pattern(self, pattern: str) -> None:
        groups = compile_pattern(pattern, "pattern").groups
        compile_pattern(ending_on_a_byte(pattern), "pattern")
        if self.equals is not None:
            raise Invalid("does not go with pattern", "equals")
        if self.range and groups != 1:
            raise Invalid(f"needs exactly one group beside range, not {groups}", "pattern")
        if re.search(r"[^0-9a-fA-F.^$|()*+?]", _PATTERN_SYNTAX.sub("", pattern)):
            problem = "is matched against plain hex, with no spaces, separators or 0x"
            raise Invalid(problem, "pattern")
        if re.fullmatch(r"\^?[0-9a-fA-F]([0-9a-fA-F]{2})*\$?", pattern):
            raise Invalid("ends in half a byte; write '.' for a digit that may be any", "pattern")

    def written(self) -> dict[str, object]:
        """Its keys as they were given."""
        return attrs.asdict(
            self, filter=lambda _key, value: value is not None and value is not False
        )
