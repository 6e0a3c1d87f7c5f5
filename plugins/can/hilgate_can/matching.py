"""Whether one frame meets a comparator. A run and its replay both decide by this."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from hilgate_can.arguments import Comparator, Value, ending_on_a_byte, settings
from hilgate_can.dbc import dbc_of
from hilgate_can.signals import Message, Signal, TooShort
from hilgate_sdk import Bus, Call, Device, Frame, structure
from hilgate_sdk.arguments import parse_hex, wrong_argument
from hilgate_sdk.can import IdFilter, id_bits
from hilgate_sdk.comparators import PATTERN_TIMEOUT_S, Range, compile_pattern, pattern_too_slow


class Finding(NamedTuple):
    """What a frame with the right id came to. With no `miss`, it matches."""

    miss: str | None = None
    value: int | float | None = None
    distance: float = math.inf  # of the value from what was wanted
    unreadable: bool = False


class Matcher:
    def __init__(self, comparator: Comparator, message: Message | None = None) -> None:
        self.comparator = comparator
        self.dbc_sha256: str | None = None
        self.ids = IdFilter(
            id=message.id if message else comparator.id or 0,
            mask=comparator.id_mask,
            extended=message.extended if message else comparator.extended,
        )
        # The start of such a frame's record, which spares decoding the rest of a busy bus.
        self.prefix = b""
        if comparator.id_mask is None:
            self.prefix = Frame(self.ids.id, extended=self.ids.extended).encode()
        self._payload: bytes | None = None
        self._claims: dict[str, Value | Range] = {}
        self._message = message
        equals = comparator.equals
        if subject := "field" if comparator.field else comparator.signal:
            self._claims[subject] = comparator.range or structure(equals, Value)  # type: ignore[arg-type]
        elif equals is not None:
            self._payload = parse_hex(equals, "equals")
        if repeated := self._claims.keys() & (comparator.signals or {}):
            raise wrong_argument("comparator.signals", f"{min(repeated)} is also under signal")
        self._claims |= comparator.signals or {}
        self._signals = {name: self._signal(name) for name in self._claims}

    @classmethod
    def on(cls, call: Call, bus: Device[Bus], comparator: Comparator) -> Matcher:
        """Raises for a comparator that no frame on this bus could meet."""
        if comparator.message is None:
            matcher = cls(comparator)
        else:
            dbc = dbc_of(call, bus)
            matcher = cls(comparator, dbc.named(comparator.message, "comparator.message"))
            matcher.dbc_sha256 = dbc.sha256
        config, ids = settings(bus), matcher.ids
        if not config.passes(Frame(ids.id, extended=ids.extended)):
            raise wrong_argument("comparator", f"the filter of {bus.name} hides id {ids.id:#x}")
        if len(matcher._payload or b"") > 8 and not config.fd:
            raise wrong_argument("comparator.equals", "has over 8 bytes, and the bus is not FD")
        return matcher

    @classmethod
    def recorded(cls, comparator: Comparator, judged: Mapping[str, Any]) -> Matcher:
        layout = judged.get("message")
        return cls(comparator, structure(layout, Message) if layout else None)

    def basis(self) -> dict[str, Any]:
        """What `recorded` needs from the DBC file."""
        if self._message is None:
            return {}
        used = self._message.only(list(self._claims))
        layout = attrs.asdict(used, filter=lambda key, value: value != key.default)
        return {"message": layout, "dbc_sha256": self.dbc_sha256}

    def _signal(self, name: str) -> Signal:
        key, wanted, place = f"comparator.{name}", self._claims[name], self.comparator.field
        if place and name == "field":
            big = place.byte_order == "big"
            start, bits = place.offset * 8 + 7 * big, place.size * 8
            signal = Signal(start=start, bits=bits, big_endian=big, signed=place.signed)
        elif self._message:
            signal = self._message.signal(name, "comparator.signal")
        if isinstance(wanted, str):
            signal.raws_named(wanted, key)
        elif isinstance(wanted, Range):
            signal.require_overlap(wanted.min, wanted.max, key)
        else:
            nearest = signal.physical(signal.nearest_raw(wanted, key))
            if nearest != wanted:
                raise wrong_argument(key, f"is never {wanted}; the nearest value is {nearest}")
        return signal

    def judge(self, frame: Frame) -> Finding | None:
        """None for a frame that the comparator is not about."""
        if frame.error or frame.rtr != self.comparator.rtr or not self.ids.passes(frame):
            return None
        if self._payload is not None and frame.data != self._payload:
            pairs = zip(frame.data, self._payload, strict=False)
            distance = sum(a != b for a, b in pairs) + abs(len(frame.data) - len(self._payload))
            return Finding(f"its payload is {frame.data.hex() or 'empty'}", distance=distance)
        findings = [self._judge_signal(name, frame.data) for name in self._claims]
        if self.comparator.pattern is not None:
            findings.insert(0, self._judge_pattern(self.comparator.pattern, frame.data.hex()))
        misses = sorted((f for f in findings if f.miss), key=lambda f: f.unreadable)
        return (misses or findings or [Finding()])[0]

    def _judge_signal(self, name: str, data: bytes) -> Finding:
        signal, wanted = self._signals[name], self._claims[name]
        try:
            multiplexed = self._message if signal.selector else None
            raw = multiplexed.raw(name, data) if multiplexed else signal.raw(data)
        except TooShort:
            return Finding(f"its {len(data)} bytes are too few for {name}", unreadable=True)
        if raw is None:
            return Finding(f"its multiplexer does not select {name}")
        value = signal.physical(raw)
        if isinstance(wanted, str):
            passes = raw in signal.raws_named(wanted, name)
            return Finding(None if passes else f"{name} is {signal.name_of(raw) or value}", value)
        if not math.isfinite(value):
            return Finding(f"{name} is {value}")
        allowed = wanted if isinstance(wanted, Range) else Range(min=wanted, max=wanted)
        return _within(name, value, allowed)

    def _judge_pattern(self, pattern: str, digits: str) -> Finding:
        whole_bytes = compile_pattern(ending_on_a_byte(pattern))
        nearest = Finding(f"its payload is {digits or 'empty'}")
        try:
            for found in whole_bytes.finditer(digits, overlapped=True, timeout=PATTERN_TIMEOUT_S):
                if found.start() % 2:
                    continue
                if self.comparator.range is None:
                    return Finding()
                if found[1]:
                    finding = _within("the group", int(found[1], 16), self.comparator.range)
                    nearest = min(nearest, finding, key=lambda f: f.distance)
        except TimeoutError:
            raise pattern_too_slow(pattern) from None
        return nearest

    def __str__(self) -> str:
        ids, comparator = self.ids, self.comparator
        subject = comparator.message or f"{'extended ' * ids.extended}id {ids.id:#x}"
        if ids.mask is not None and ~ids.mask & id_bits(ids.extended):
            subject += f" under mask {ids.mask:#x}"
        claims = [f"{name} {wanted}" for name, wanted in self._claims.items()]
        if self._payload is not None:
            claims.append(f"payload {self._payload.hex() or 'empty'}")
        if comparator.pattern is not None:
            claims.append(f"pattern {comparator.pattern} {comparator.range or ''}".strip())
        return "remote " * comparator.rtr + subject + f" with {', '.join(claims)}" * bool(claims)


def _within(name: str, value: int | float, allowed: Range) -> Finding:
    distance = allowed.distance(value)
    return Finding(None if value in allowed else f"{name} is {value}", value, distance)
