"""The arguments that the console's tools and steps share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from hilgate_console.comparator import Comparator
from hilgate_sdk import Call, Device, Invalid, Transport, TransportConfig, Uses, field
from hilgate_sdk.arguments import MAX_STEP_S, parse_hex, wrong_argument
from hilgate_sdk.comparators import Timed

if TYPE_CHECKING:
    from hilgate_console.session import Console

PORT = Uses(Transport, "port_id")
WRITE = ("allow_write",)
REPLY_S = 5.0
_LINE_ENDINGS = {"lf": "\n", "cr": "\r", "crlf": "\r\n", "none": ""}


@attrs.frozen(kw_only=True, slots=False)
class OnPort:
    port_id: str | None = field("Optional with one port.", None)

    def port(self, call: Call) -> Device[Transport]:
        return call.device(Transport, self.port_id)

    def console(self, call: Call) -> Console:
        from hilgate_console.session import Console

        return self.port(call).require_session(Console, "com_session_start or uart_open")


@attrs.frozen(kw_only=True, slots=False)
class Message(OnPort):
    text: str | None = field("The text to send.", None)
    hex: str | None = field("Or the bytes, in hex.", None)

    def __attrs_post_init__(self) -> None:
        if (self.text is None) == (self.hex is None):
            raise Invalid("needs either text or hex")
        if self.hex is not None:
            _from_hex(self.hex)

    def payload(self, call: Call, *, as_line: bool = False) -> bytes:
        port = self.port(call)
        config, key = port.config, "text" if self.hex is None else "hex"
        text = self.text or ""
        if as_line and not text.endswith(("\r", "\n")):
            text += line_ending(config)
        try:
            data = text.encode(config.encoding) if self.hex is None else _from_hex(self.hex)
        except UnicodeEncodeError as error:
            problem = f"has {text[error.start]!a}, which {config.encoding} cannot encode"
        else:
            if 0 < len(data) <= config.max_write_bytes:
                return data
            problem = f"has {len(data)} bytes; {port.name} takes 1 to {config.max_write_bytes}"
        raise wrong_argument(key, problem)


@attrs.frozen(kw_only=True, slots=False)
class Expectation(OnPort, Timed):
    comparator: Comparator | None = field("What must come.", None)
    timeout_s: float | None = field("The longest wait.", None, minimum=0, maximum=MAX_STEP_S)
    allow_echo: bool = field("Let the echo of what was sent match.", False)

    def __attrs_post_init__(self) -> None:
        Timed.__attrs_post_init__(self)
        if self.timeout_s == 0:
            raise Invalid("must be above 0 to wait for something", "timeout_s")

    @property
    def claim(self) -> Comparator:
        if self.comparator is None:
            raise Invalid("is required", "comparator")
        return self.comparator

    @property
    def seconds(self) -> float:
        """By default it waits on past within_ms, so that a late answer is told from none."""
        bound_s = max(self.within_ms or 0, self.not_before_ms or 0) / 1000
        return self.timeout_s or bound_s + (1.0 if self.within_ms else REPLY_S)


@attrs.frozen(kw_only=True, slots=False)
class Request(Message, Expectation):
    def __attrs_post_init__(self) -> None:
        Message.__attrs_post_init__(self)
        Expectation.__attrs_post_init__(self)
        self.claim  # noqa: B018 - raises if there is none
        self.require_room(self.seconds)


@attrs.frozen(kw_only=True)
class Absence(OnPort):
    comparator: Comparator = field("What must not come.")
    duration_s: float = field("How long to watch.", minimum=0.001, maximum=MAX_STEP_S)
    allow_echo: bool = field("Let the echo of what was sent match.", False)

    def __attrs_post_init__(self) -> None:
        self.comparator.require_visible("comparator", "pattern")


def line_ending(config: TransportConfig) -> str:
    return _LINE_ENDINGS.get(config.line_ending.lower(), config.line_ending)


def _from_hex(written: str) -> bytes:
    return parse_hex(written, "hex", prefixes=True)
