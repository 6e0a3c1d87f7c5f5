"""The operations that judge a bus, and their replays."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import attrs

from hilgate_can import judging
from hilgate_can.arguments import BUS, Comparator, OnBus, Request, settings
from hilgate_can.matching import Matcher
from hilgate_can.records import Following, judged_records
from hilgate_can.sending import WRITE, build_frame
from hilgate_can.session import BusSession, session_of
from hilgate_can.traffic import Read, can_read, connect
from hilgate_sdk import (
    Bus,
    Call,
    Device,
    HilError,
    Invalid,
    Journal,
    Position,
    Record,
    Result,
    Unmet,
    field,
    now,
    operation,
)
from hilgate_sdk.arguments import MAX_STEP_S
from hilgate_sdk.comparators import Range, Timed
from hilgate_sdk.sessions import silence_causes

A = TypeVar("A")
Judged = Mapping[str, Any]


def _matcher(call: Call, step: Any) -> Matcher:
    return Matcher.on(call, step.bus(call), step.comparator)


@contextlib.contextmanager
def _judging(
    call: Call,
    bus: Device[Bus],
    matcher: Matcher,
    start: Position,
    seconds: float,
    consumes: bool = True,
    **facts: Any,
) -> Iterator[tuple[Following, dict[str, Any]]]:
    """Yields the records, and the result's fields. A failure gets the same evidence."""
    capture, session = bus.capture, bus.session(BusSession)
    records = Following(capture, start, seconds, call.deadline, session.watch if session else dict)
    fields: dict[str, Any] = {}
    decided = True
    try:
        yield records, fields
    except HilError as error:
        fields = error.fields
        # What cut the step short, such as fail_on, is no verdict on its own stretch.
        decided = isinstance(error, Unmet) and error.error_type != "fail_on_matched"
        if decided and "frame" not in fields:
            error.causes[:0] = silence_causes(call, settings(bus).debugger)
        raise
    finally:
        fields["comparator"] = matcher.comparator.written()
        fields["log_path"] = capture.log_path
        if decided:
            fields["judged"] = {**records.span(), **facts, **matcher.basis()}
    if session and consumes:
        session.consume(records.end)
        session.answered = True


def _replay(
    judge: Callable[[A, Iterable[Record], Matcher, Judged], object],
) -> Callable[[A, Mapping[str, Any], Journal], bool]:
    @functools.wraps(judge)
    def replay(step: Any, result: Mapping[str, Any], journal: Journal) -> bool:
        judged = result["judged"]
        try:
            matcher = Matcher.recorded(step.comparator, judged)
            judge(step, judged_records(journal, judged), matcher, judged)
        except HilError:
            return False
        return True

    return replay


def _replay_expectation(step: Any, result: Mapping[str, Any], journal: Journal) -> bool:
    @_replay
    def judge(step: Any, records: Iterable[Record], matcher: Matcher, judged: Judged) -> None:
        request = judged["request"].encode() if isinstance(step, Exchange) else None
        found = judging.expect(records, "", matcher, step, judged.get("stimulus"), request)
        if result.get("ok") and found.get("captured_value") != result.get("captured_value"):
            raise Unmet("comparator_unmet", "Another value was reported.")

    return bool(result["ok"]) if step.comparator is None else judge(step, result, journal)


@attrs.frozen(kw_only=True)
class Exchange(Request, Timed):
    comparator: Comparator = field("The reply.")
    timeout_s: float = field("The longest wait.", 1.0, minimum=0.001, maximum=MAX_STEP_S)

    def __attrs_post_init__(self) -> None:
        Request.__attrs_post_init__(self)
        Timed.__attrs_post_init__(self)
        self.require_room(self.seconds)

    @property
    def seconds(self) -> float:
        return max(self.timeout_s, (self.within_ms or 0) / 1000)


@operation(
    Exchange,
    uses=BUS,
    permissions=WRITE,
    effect="change",
    action="can_command",
    check=lambda call, step: (build_frame(call, step), _matcher(call, step)),
    replay=_replay_expectation,
)
def can_exchange(call: Call, step: Exchange) -> Result:
    """Send one CAN frame and wait for the reply that matches. Needs no session."""
    bus, frame, matcher = step.bus(call), build_frame(call, step), _matcher(call, step)
    with bus.exclusive():
        connect(call, bus)
        start = bus.capture.journal.end
        bus.driver.send(frame)
    request = frame.encode()
    stretch = _judging(call, bus, matcher, start, step.seconds, request=request.decode())
    with stretch as (records, fields):
        fields |= judging.expect(records, bus.name, matcher, step, None, request)
    if call.root is call:  # only a plan's evidence needs these, and an agent pays for them
        call.detail |= {key: fields.pop(key) for key in ("comparator", "judged")}
    return Result(f"{matcher} came after {fields['delay_ms']:g} ms.", **fields)


@attrs.frozen(kw_only=True)
class Expect(OnBus, Timed):
    comparator: Comparator | None = field("The frame to wait for.", None)
    timeout_s: float | None = field("The longest wait for it.", None, minimum=0, maximum=MAX_STEP_S)
    max_frames: int | None = field("With no comparator: the most to read.", None, minimum=1)
    wait_timeout_s: float | None = field("With no comparator: the longest wait.", None, minimum=0)

    def __attrs_post_init__(self) -> None:
        Timed.__attrs_post_init__(self)
        if self.comparator is None:
            for key in ("timeout_s", "within_ms", "not_before_ms"):
                if getattr(self, key) is not None:
                    raise Invalid("goes with a comparator", key)
        elif self.wait_timeout_s is not None:
            raise Invalid("does not go with a comparator, which takes timeout_s", "wait_timeout_s")
        elif not (self.timeout_s or self.within_ms):
            raise Invalid("must be above 0 beside a comparator", "timeout_s")


@operation(
    Expect,
    uses=BUS,
    tool=False,
    action="can_read",
    session="needs",
    check=lambda call, step: _matcher(call, step) if step.comparator else step.bus(call),
    replay=_replay_expectation,
)
def can_expect(call: Call, step: Expect) -> Result:
    """Wait for a CAN frame that meets the comparator or, with none, read what has come."""
    if step.comparator is None:
        keys = ("bus_id", "participant", "max_frames", "wait_timeout_s")
        return can_read.run(call, Read(**{key: getattr(step, key) for key in keys}))
    bus, matcher, stimulus = step.bus(call), _matcher(call, step), call.last_stimulus
    start, seconds = session_of(bus).fresh, max(step.timeout_s or 0, (step.within_ms or 0) / 1000)
    with _judging(call, bus, matcher, start, seconds, stimulus=stimulus) as (records, fields):
        fields |= judging.expect(records, bus.name, matcher, step, stimulus)
    return Result(f"{matcher} came.", **fields)


@attrs.frozen(kw_only=True)
class Watch(OnBus):
    comparator: Comparator = field("The frames to watch for.")
    duration_s: float = field("How long to watch.", minimum=0.001, maximum=MAX_STEP_S)


@attrs.frozen(kw_only=True)
class Absent(Watch):
    clear_rx_queue: bool = field("Leave out unread frames from before this step.", False)


@operation(
    Absent,
    uses=BUS,
    tool=False,
    action="can_absent",
    session="needs",
    check=_matcher,
    replay=_replay(lambda _step, records, matcher, _judged: judging.absent(records, "", matcher)),
)
def can_absent(call: Call, step: Absent) -> Result:
    """Pass if no CAN frame meets the comparator, among the unread ones and for a time.

    Consumes nothing.
    """
    bus, matcher = step.bus(call), _matcher(call, step)
    session = session_of(bus)
    session.require_running(call)
    if step.clear_rx_queue:
        session.skip_backlog()
    key = repr((step.comparator, matcher.dbc_sha256))
    start = max(session.absence_start(call), session.cleared.get(key, Position()))
    seconds = step.duration_s + session.capture.settle_s  # the last frames are still on their way
    with _judging(call, bus, matcher, start, seconds, consumes=False) as (records, fields):
        judging.absent(records, bus.name, matcher)
        session.check(bus)
        session.require_still_running(call)
    session.cleared[key] = records.end
    return Result(f"No {matcher} came in {step.duration_s:g} s.", **fields)


@attrs.frozen(kw_only=True)
class Period(Watch):
    period_ms: Range = field("The mean time between frames that passes.")
    max_jitter_ms: float | None = field(
        "The most that an interval strays from it.", None, minimum=0
    )

    def __attrs_post_init__(self) -> None:
        if self.period_ms.max <= 0:
            raise Invalid("must be above 0", "period_ms", "max")
        if self.duration_s * 1000 < 3 * self.period_ms.max:
            raise Invalid("must cover at least three periods", "duration_s")

    def judge(
        self, records: Iterable[Record], matcher: Matcher, judged: Judged, bus: str = ""
    ) -> dict[str, Any]:
        window = (judged["began"], judged["began"] + self.duration_s)
        return judging.cyclic(records, bus, matcher, window, self.period_ms, self.max_jitter_ms)


@operation(
    Period,
    uses=BUS,
    tool=False,
    action="can_period",
    session="needs",
    check=_matcher,
    replay=_replay(Period.judge),
)
def can_period(call: Call, step: Period) -> Result:
    """Measure a cyclic CAN message's period and jitter, from now on."""
    bus, matcher = step.bus(call), _matcher(call, step)
    session = session_of(bus)
    start, began = session.capture.journal.end, now()
    seconds = step.duration_s + session.capture.settle_s
    with _judging(call, bus, matcher, start, seconds, began=began) as (records, fields):
        fields |= step.judge(records, matcher, {"began": began}, bus.name)
    summary = f"{matcher} came every {fields['captured_value']:g} ms."
    return Result(summary, **fields)
