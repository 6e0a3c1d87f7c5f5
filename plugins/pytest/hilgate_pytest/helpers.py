"""Plan steps as plain methods. Each takes its step's other keys, and fails the test with it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import pytest

from hilgate_sdk import Result

if TYPE_CHECKING:
    from hilgate_pytest.turn import Turn

__tracebackhide__ = True

ImagePath = str | os.PathLike[str]
TIMEOUT_S = 5.0
_OF_THE_STEP = ("within_ms", "not_before_ms", "allow_echo", "clear_rx_queue")


class _Helper:
    def __init__(self, turn: Turn, name: str | None, **always: Any) -> None:
        self._turn, self._name, self._always = turn, name, always

    def step(self, action: str, **keys: Any) -> Result:
        return self._turn.step(action, self._name, **self._always, **keys)

    def _wait(self, action: str, timeout_s: float | None, **keys: Any) -> Result:
        if timeout_s is None:
            timeout_s = TIMEOUT_S + (keys.get("within_ms") or keys.get("not_before_ms") or 0) / 1000
        return self.step(action, timeout_s=timeout_s, **keys)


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


def _claim(keys: dict[str, Any], text: str | None = None) -> dict[str, Any]:
    """A step's keys, with all that are not its own gathered in its comparator."""
    own = {key: keys.pop(key) for key in _OF_THE_STEP if key in keys}
    if isinstance(keys.get("range"), tuple | list):
        keys["range"] = dict(zip(("min", "max"), keys["range"], strict=True))
    return own | {"comparator": keys if text is None else keys | {"text": text}}


def _message(data: str | bytes) -> dict[str, str]:
    return {"hex": data.hex()} if isinstance(data, bytes) else {"text": data}


class Uart(_Helper):
    def write(self, data: str | bytes) -> Result:
        return self.step("uart_write", **_message(data))

    def expect(
        self, text: str | None = None, timeout_s: float | None = None, **keys: Any
    ) -> Result:
        return self._wait("uart_read", timeout_s, **_claim(keys, text))

    def command(
        self,
        line: str | bytes,
        reply: str | None = None,
        timeout_s: float | None = None,
        **keys: Any,
    ) -> Result:
        claim = _claim(keys, reply)
        return self._wait("uart_command", timeout_s, **_message(line), **claim)

    def absent(self, text: str | None = None, *, duration_s: float, **keys: Any) -> Result:
        return self.step("uart_absent", duration_s=duration_s, **_claim(keys, text))


class CanBus(_Helper):
    def send(self, frame_id: int | None = None, data: bytes = b"", **keys: Any) -> Result:
        return self.step("can_send", frame_id=frame_id, **{"data_hex": data.hex(), **keys})

    def expect(self, timeout_s: float | None = None, **keys: Any) -> Result:
        return self._wait("can_read", timeout_s, **_claim(keys))

    def command(
        self, reply: dict[str, Any], timeout_s: float | None = None, **request: Any
    ) -> Result:
        return self._wait("can_command", timeout_s, **_claim(dict(reply)), **request)

    def absent(self, duration_s: float, **keys: Any) -> Result:
        return self.step("can_absent", duration_s=duration_s, **_claim(keys))
