"""Where a message's signals lie in its payload, and what their bits mean.

This is plain data, so that a verdict can carry the layout by which it was reached.
"""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Mapping
from decimal import Decimal

import attrs

from hilgate_can.arguments import Value
from hilgate_sdk import suggest
from hilgate_sdk.arguments import wrong_argument

_FLOATS = {16: ">e", 32: ">f", 64: ">d"}


class TooShort(Exception):
    """The payload ends before the signal does."""


@attrs.frozen(kw_only=True)
class Signal:
    start: int  # as in DBC: its lowest bit or, if it is big-endian, its highest
    bits: int
    big_endian: bool = False
    signed: bool = False
    floating: bool = False
    scale: int | float = 1
    offset: int | float = 0
    minimum: int | float | None = None
    maximum: int | float | None = None
    initial: int | float | None = None  # raw
    names: dict[str, str] | None = None  # by raw value
    selector: str | None = None  # the multiplexer, which must have one of `selected_by`
    selected_by: list[int] | None = None

    def _shift(self, size: int) -> int:
        """How far up it lies in a payload of `size` bytes, read as one integer."""
        first = self.start ^ 7 if self.big_endian else self.start
        above = size * 8 - first - self.bits
        if above < 0:
            raise TooShort
        return above if self.big_endian else first

    def raw(self, data: bytes) -> int | float:
        whole = int.from_bytes(data, "big" if self.big_endian else "little")
        bits = whole >> self._shift(len(data)) & (1 << self.bits) - 1
        if self.floating:
            number = struct.unpack(_FLOATS[self.bits], bits.to_bytes(self.bits // 8, "big"))[0]
            return float(number)
        return bits - (1 << self.bits) if self.signed and bits >> self.bits - 1 else bits

    def physical(self, raw: int | float) -> int | float:
        if self.floating:
            return float(f"{raw * self.scale + self.offset:.{15 if self.bits == 64 else 7}g}")
        if isinstance(self.scale, int) and isinstance(self.offset, int):
            return raw * self.scale + self.offset
        # In binary floating point, 3 * 0.1 would be outside a range that ends at 0.3.
        return float(Decimal(raw) * Decimal(repr(self.scale)) + Decimal(repr(self.offset)))

    def name_of(self, raw: int | float) -> str | None:
        return self.names.get(str(raw)) if self.names else None

    def raws_named(self, name: str, key: str) -> list[int]:
        names = self.names or {}
        exact = [int(raw) for raw, other in names.items() if other == name]
        loose = [int(raw) for raw, other in names.items() if other.lower() == name.lower()]
        if not loose:
            choices = f", nor the name of one; {suggest(name, names.values())}" if names else ""
            raise wrong_argument(key, f"'{name}' is no number{choices}")
        return exact or loose

    def nearest_raw(self, value: int | float, key: str) -> int | float:
        exact = (Decimal(repr(value)) - Decimal(repr(self.offset))) / Decimal(repr(self.scale or 1))
        if self.floating:
            return float(exact)
        self.require_overlap(value, value, key)
        return round(exact)

    def require_overlap(self, least: int | float, most: int | float, key: str) -> None:
        """Raise if all that it can hold is outside these bounds."""
        lowest = -(1 << self.bits - 1) if self.signed else 0
        low, high = sorted(map(self.physical, (lowest, lowest + (1 << self.bits) - 1)))
        if not self.floating and (most < low or least > high):
            raise wrong_argument(key, f"{least} does not fit: it holds {low} to {high}")

    def raw_to_send(self, value: Value, key: str) -> int | float:
        if isinstance(value, str):
            raw, *others = self.raws_named(value, key)
            if others:
                raise wrong_argument(key, f"'{value}' names several values; give the number")
            return raw
        low, high = self.minimum, self.maximum
        if (low is not None and value < low) or (high is not None and value > high):
            advice = "data_hex sends anything"
            raise wrong_argument(key, f"{value} is outside the DBC's {low} to {high}; {advice}")
        return self.nearest_raw(value, key)

    def placed(self, raw: int | float, size: int) -> int:
        """Its bits in a payload of `size` bytes, which is read as a big-endian integer."""
        if self.floating:
            raw = int.from_bytes(struct.pack(_FLOATS[self.bits], raw), "big")
        bits = (int(raw) & (1 << self.bits) - 1) << self._shift(size)
        return bits if self.big_endian else int.from_bytes(bits.to_bytes(size, "little"), "big")


@attrs.frozen(kw_only=True)
class Message:
    name: str
    id: int
    extended: bool
    size: int
    fd: bool = False
    signals: dict[str, Signal]

    def signal(self, name: str, key: str) -> Signal:
        if name not in self.signals:
            advice = suggest(name, self.signals)
            raise wrong_argument(key, f"{self.name} has no signal '{name}'; {advice}")
        return self.signals[name]

    def _chain(self, name: str | None) -> list[str]:
        """A signal, its multiplexer, that one's multiplexer, and so on."""
        chain: list[str] = []
        while name is not None and name in self.signals and name not in chain:
            chain.append(name)
            name = self.signals[name].selector
        return chain

    def only(self, names: list[str]) -> Message:
        """Just enough of it to read these signals."""
        kept = {link: self.signals[link] for name in names for link in self._chain(name)}
        return attrs.evolve(self, signals=kept)

    def raw(self, name: str, data: bytes) -> int | float | None:
        """None if the multiplexer selects other signals. Raises `TooShort`."""
        value = None
        for link in reversed(self._chain(name)):
            signal = self.signals[link]
            if value is not None and value not in (signal.selected_by or ()):
                return None
            value = signal.raw(data)
        return value

    def decode(self, data: bytes) -> dict[str, Value]:
        values: dict[str, Value] = {}
        for name, signal in self.signals.items():
            with contextlib.suppress(TooShort):
                if (raw := self.raw(name, data)) is not None:
                    values[name] = signal.name_of(raw) or signal.physical(raw)
        return values

    def encode(self, values: Mapping[str, Value]) -> bytes:
        given = {
            name: self.signal(name, "signals").raw_to_send(value, f"signals.{name}")
            for name, value in values.items()
        }
        raws = {name: given.get(name, signal.initial) for name, signal in self.signals.items()}
        present = [name for name in self.signals if self._selected(name, raws)]
        if missing := [name for name in present if raws[name] is None]:
            problem = f"{', '.join(missing)} must be given, as the DBC file has no start value"
            raise wrong_argument("signals", problem)
        if unselected := [name for name in given if name not in present]:
            raise wrong_argument("signals", f"the multiplexer does not select {unselected[0]}")
        whole = taken = 0
        for name in present:
            signal = self.signals[name]
            try:
                whole |= signal.placed(raws[name] or 0, self.size)
                place = attrs.evolve(signal, floating=False).placed(-1, self.size)
            except (TooShort, OverflowError):
                raise wrong_argument(f"signals.{name}", f"does not fit {self.name}") from None
            if taken & place:
                raise wrong_argument(f"signals.{name}", "overlaps another signal; use data_hex")
            taken |= place
        return whole.to_bytes(self.size, "big")

    def _selected(self, name: str, raws: Mapping[str, int | float | None]) -> bool:
        links = [self.signals[link] for link in self._chain(name)[:-1]]
        return all(raws[s.selector or ""] in (s.selected_by or ()) for s in links)
