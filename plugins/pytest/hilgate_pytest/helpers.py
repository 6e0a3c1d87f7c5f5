"""Plan steps as plain methods. Each takes its step's other keys, and fails the test with it."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

import pytest

from hilgate_sdk import Result

if TYPE_CHECKING:
    from hilgate_pytest.turn import Turn

__tracebackhide__ = True

ImagePath = str | os.PathLike[str]
TIMEOUT_S = 5.0


class _Helper:
    def __init__(self, turn: Turn, name: str | None, **always: Any) -> None:
        self._turn, self._name, self._always = turn, name, always

    def step(self, action: str, **keys: Any) -> Result:
        return self._turn.step(action, self._name, **self._always, **keys)


class Dut(_Helper):
    def flash(self, *images: ImagePath, reset: bool = True, **keys: Any) -> Result:
        paths = [os.fspath(image) for image in images] or None
        return self.step("flash", image_path=paths, reset_after_flash=reset, **keys)

    def verify(self, *images: ImagePath, **keys: Any) -> Result:
        return self.step(
            "verify", image_path=[os.fspath(image) for image in images] or None, **keys
        )

    def reset(self, mode: str = "run") -> Result:
        return self.step("reset", mode=mode)

    def read(self, symbol: str) -> Any:
        """The value of a variable, such as `sensor.temperature_c`, or of an SVD field."""
        result = self._turn.require("debug_symbol_value", debugger_id=self._name, symbol=symbol)
        if result.get("truncated"):  # or an assertion on all of it would pass on a part
            pytest.fail(f"{symbol} is too large to read as one value: read its parts.")
        return result.get(
            "value", result.get("value_unsigned", bytes.fromhex(result.get("hex", "")))
        )


def _line_claim(text: str | None, keys: dict[str, Any]) -> dict[str, Any]:
    """The comparator for `text` anywhere, or for the keys equals, pattern and range."""
    claim: dict[str, Any] = {
        key: keys.pop(key) for key in ("equals", "pattern", "range") if key in keys
    }
    if text is not None and claim:
        raise TypeError(f"give either the text or {', '.join(claim)}")
    if isinstance(claim.get("range"), tuple):
        claim["range"] = dict(zip(("min", "max"), claim["range"], strict=True))
    return claim if text is None else {"pattern": re.escape(text)}


class Uart(_Helper):
    def write(self, data: str | bytes) -> Result:
        keys = {"hex": data.hex()} if isinstance(data, bytes) else {"text": data}
        return self.step("uart_write", **keys)

    def expect(self, text: str | None = None, timeout_s: float = TIMEOUT_S, **keys: Any) -> Result:
        comparator = _line_claim(text, keys)
        return self.step("uart_read", comparator=comparator, timeout_s=timeout_s, **keys)

    def command(
        self, line: str, reply: str | None = None, timeout_s: float = TIMEOUT_S, **keys: Any
    ) -> Result:
        comparator = _line_claim(reply, keys)
        return self.step(
            "uart_command", text=line, comparator=comparator, timeout_s=timeout_s, **keys
        )

    def absent(self, text: str | None = None, *, duration_s: float, **keys: Any) -> Result:
        comparator = _line_claim(text, keys)
        return self.step("uart_absent", comparator=comparator, duration_s=duration_s, **keys)


class Bus(_Helper):
    def send(self, frame_id: int | None = None, data: bytes = b"", **keys: Any) -> Result:
        return self.step("can_send", frame_id=frame_id, data_hex=data.hex(), **keys)

    def expect(self, timeout_s: float = TIMEOUT_S, **comparator: Any) -> Result:
        return self.step("can_read", comparator=comparator, timeout_s=timeout_s)

    def command(
        self, reply: dict[str, Any], timeout_s: float = TIMEOUT_S, **request: Any
    ) -> Result:
        return self.step("can_command", comparator=reply, timeout_s=timeout_s, **request)

    def absent(self, duration_s: float, **comparator: Any) -> Result:
        return self.step("can_absent", comparator=comparator, duration_s=duration_s)
