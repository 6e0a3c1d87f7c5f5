"""One message and its reply, in one call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from hilgate_console.arguments import PORT, WRITE, Request
from hilgate_console.comparator import Comparator
from hilgate_sdk import Call, Command, Driver, HilError, Result, Stream, field, operation
from hilgate_sdk.arguments import wrong_argument
from hilgate_sdk.comparators import Range

if TYPE_CHECKING:
    from hilgate_console.patterns import Pattern


class AnyLine(Comparator):
    def prepared(self, prompt: str | None) -> Pattern:
        from hilgate_console import patterns

        return patterns.prepared(patterns.any_line(prompt))

    def __str__(self) -> str:
        return "a whole line"


@attrs.frozen(kw_only=True)
class PortExchange(Request):
    @property
    def claim(self) -> Comparator:
        """The reply to a line is a line, which a prompt is not. That to bytes needs no ending."""
        return self.comparator or (Comparator if self.hex else AnyLine)(pattern=r"\S.*$")


@operation(PortExchange, uses=PORT, permissions=WRITE, effect="change")
def com_exchange(call: Call, step: PortExchange) -> Result:
    """Send a line (or hex bytes) once and wait for the reply, by default the next line.

    Needs no session. Fails if no reply matches.
    """
    from hilgate_console import judging
    from hilgate_console.session import Console

    port = step.port(call)
    step.payload(call, as_line=True)
    if (console := port.session(Console)) is None:
        console = Console(port)
        console.skip_backlog()
    try:
        result = judging.request(call, console, step)
    except HilError as error:
        call.detail["judged"] = error.fields.pop("judged", None)
        raise
    call.detail["judged"] = result.pop("judged")
    return result


@attrs.frozen(kw_only=True)
class Exchange:
    device: str = field("A serial, RTT or CAN device.")
    message: str | None = field("A line of text, or a CAN frame as ID#DATA in hex.", None)
    hex: str | None = field("Serial: bytes to send instead.", None)
    expect: str | None = field("Text in the reply, or the CAN reply as ID or ID#DATA.", None)
    equals: str | None = field("Serial: the reply's whole line.", None)
    expect_hex: str | None = field("Serial: bytes in the reply; ?? is any.", None)
    pattern: str | None = field("A regular expression for the reply.", None)
    range: Range | None = field("For the number in the pattern's group.", None)
    timeout_s: float | None = field("The longest wait.", None)
    within_ms: float | None = field("The latest that the reply may come.", None)
    allow_echo: bool | None = field("Serial: let the echo match.", None)


@operation(
    Exchange,
    effect="change",
    tool=False,
    reported=True,
    command=Command(
        "exchange",
        "hilgate exchange dut_uart ping --expect pong",
        positional=("device", "message"),
        options={"--min": "range.min", "--max": "range.max"},
    ),
)
def exchange(call: Call, arguments: Exchange) -> Result:
    """Send one message and wait for its reply, on a serial, RTT or CAN device."""
    device = call.device(Driver, arguments.device)
    if not device.supports(Stream):
        raise wrong_argument("device", f"{device.name} is no serial, RTT or CAN device")
    if arguments.range and not (arguments.pattern or arguments.expect_hex):
        raise wrong_argument("range", "goes with pattern, whose one group is the number")
    timing = {"timeout_s": arguments.timeout_s, "within_ms": arguments.within_ms}
    claim = {"pattern": arguments.pattern, "range": arguments.range}
    if device.kind == "can":
        result = call.attempt("can_exchange", timing | _for_can(arguments, claim))
        call.detail |= {key: result.pop(key, None) for key in ("comparator", "judged")}
        return result
    claim = _given(claim, text=arguments.expect, equals=arguments.equals, hex=arguments.expect_hex)
    request = {"port_id": device.name, "text": arguments.message, "hex": arguments.hex}
    reply = {"comparator": claim or None, "allow_echo": arguments.allow_echo}
    return call.attempt("com_exchange", {**timing, **request, **reply})


def _for_can(arguments: Exchange, claim: dict[str, Any]) -> dict[str, Any]:
    for key in ("hex", "equals", "expect_hex", "allow_echo"):
        if getattr(arguments, key) is not None:
            raise wrong_argument(key, "is for a serial port; write a CAN frame as ID#DATA")
    frame_id, extended, data = _frame(arguments.message, "message")
    reply_id, reply_extended, reply = _frame(arguments.expect, "expect")
    return {
        "bus_id": arguments.device,
        "frame_id": frame_id,
        "extended": extended,
        **({"rtr": True} if data == "r" else {"data_hex": data or ""}),
        "comparator": _given(claim, id=reply_id, extended=reply_extended, equals=reply),
    }


def _frame(written: str | None, key: str) -> tuple[int, bool, str | None]:
    """As can-utils spells it, where an id of eight digits is extended."""
    name, separator, data = (written or "").lower().removeprefix("0x").partition("#")
    try:
        return int(name, 16), len(name) == 8, data.replace(".", "") if separator else None
    except ValueError:
        raise wrong_argument(key, "needs a CAN id or frame in hex, as in 123 or 123#0aff") from None


def _given(fields: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {key: value for key, value in (fields | more).items() if value is not None}
