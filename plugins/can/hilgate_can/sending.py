"""Sending a frame, once or periodically."""

from __future__ import annotations

import math

import attrs

from hilgate_can.arguments import BUS, Addressed, Request, settings
from hilgate_can.dbc import dbc_of
from hilgate_can.periodic import MAX_REPEATERS, Repeater
from hilgate_can.records import count, show
from hilgate_can.session import session_of
from hilgate_sdk import Call, Frame, HilError, Result, field, now, operation
from hilgate_sdk.arguments import parse_hex, wrong_argument

WRITE = ["allow_write"]


def build_frame(call: Call, request: Request) -> Frame:
    """Raises unless the bus would take it."""
    bus = request.bus(call)
    config, data = settings(bus), parse_hex(request.data_hex, "data_hex")
    frame = Frame(request.frame_id or 0, data, request.extended, request.rtr, config.fd)
    if request.message is not None:
        message = dbc_of(call, bus).named(request.message, "message")
        if not (data or request.rtr):
            data = message.encode(request.signals or {})
        frame = Frame(message.id, data, message.extended, request.rtr, message.fd)
    if request.fd is not None:
        frame = frame._replace(fd=request.fd)
    config.check_frame(frame)
    return frame


@operation(
    Request,
    uses=BUS,
    permissions=WRITE,
    effect="change",
    action="can_send",
    session="needs",
    check=build_frame,
)
def can_send(call: Call, request: Request) -> Result:
    """Send one CAN frame, by id and data or by DBC message and signals."""
    bus, frame = request.bus(call), build_frame(call, request)
    session_of(bus)
    bus.driver.send(frame)
    return Result(f"Sent {frame.encode().decode()}.", frame=show(frame))


@attrs.frozen(kw_only=True)
class Periodic(Request):
    period_ms: float = field("The time between frames.", minimum=1, maximum=3_600_000)
    duration_s: float | None = field("When to stop; by default, with the session.", None, minimum=0)


@operation(
    Periodic,
    uses=BUS,
    permissions=WRITE,
    effect="change",
    action="can_send_periodic",
    session="needs",
    check=build_frame,
)
def can_send_periodic(call: Call, request: Periodic) -> Result:
    """Send a CAN frame now and then periodically. The same id again replaces it."""
    bus, frame = request.bus(call), build_frame(call, request)
    session, key = session_of(bus), (frame.id, frame.extended)
    with session.sending:
        if session.closed:
            session_of(bus)
        others = [r for other, r in session.repeaters.items() if other != key and r.running]
        if len(others) >= MAX_REPEATERS:
            raise wrong_argument("frame_id", f"{MAX_REPEATERS} ids are sent periodically already")
        if replaced := session.repeaters.pop(key, None):
            replaced.stop()
            if replaced.failure:
                call.warnings.append(f"It had stopped: {replaced.failure}")
        started = now()
        bus.driver.send(frame)
        until = math.inf if request.duration_s is None else started + request.duration_s
        period_s = request.period_ms / 1000
        session.repeaters[key] = Repeater(call, bus.name, frame, period_s, started, until)
    summary = f"Sending {frame.encode().decode()} every {request.period_ms:g} ms."
    return Result(summary, frame=show(frame))


def _key(call: Call, which: Addressed) -> tuple[int, bool] | None:
    bus = which.bus(call)
    if which.message is not None:
        message = dbc_of(call, bus).named(which.message, "message")
        return message.id, message.extended
    return None if which.frame_id is None else (which.frame_id, which.extended)


@operation(
    Addressed, uses=BUS, effect="change", action="can_stop_periodic", session="needs", check=_key
)
def can_stop_periodic(call: Call, which: Addressed) -> Result:
    """Stop sending one id periodically or, with none given, all."""
    session, key = session_of(which.bus(call)), _key(call, which)
    with session.sending:
        if key and key not in session.repeaters:
            raise wrong_argument("frame_id", f"id {key[0]:#x} is not sent periodically")
        stopped = [session.repeaters.pop(k) for k in ([key] if key else list(session.repeaters))]
        for repeater in stopped:
            repeater.stop()
    sent = sum(repeater.sent for repeater in stopped)
    if failure := next((repeater.failure for repeater in stopped if repeater.failure), None):
        summary = f"It had stopped by itself, after {count(sent)}: {failure}"
        raise HilError("can_periodic_stopped", summary, ["Remove the cause, then start it again."])
    return Result(f"Stopped after {count(sent)}.", frames_sent=sent)
