"""Listing buses, opening and closing them, and reading what they carry."""

from __future__ import annotations

import collections
from typing import Any

import attrs

from hilgate_can.arguments import BUS, Comparator, OnBus, settings
from hilgate_can.dbc import Dbc, dbc_of
from hilgate_can.matching import Matcher
from hilgate_can.records import Following, count, frame_of, show
from hilgate_can.session import BusSession, replay_watch, session_of
from hilgate_sdk import (
    Bus,
    Call,
    Command,
    Device,
    Frame,
    HilError,
    Invalid,
    NoArguments,
    Position,
    Result,
    field,
    now,
    operation,
)
from hilgate_sdk.can import BUS_STATES, BusConfig
from hilgate_sdk.sessions import already_open, between, device_lost, silence_causes
from hilgate_sdk.text import json_ready

DEFAULT_FRAMES = 128
MAX_FRAMES = 10_000
MAX_WAIT_S = 60.0
UNTIL_WAIT_S = 10.0
QUEUE_POLL_S = 0.2


@operation(command=Command("can-buses", "hilgate can-buses"))
def can_buses_list(call: Call, _arguments: NoArguments) -> Result:
    """List the configured CAN buses."""
    sessions, buses = call.sessions(), {}
    for name, entry in call.config.devices.items():
        if issubclass(entry.driver, Bus) and "/" not in name:
            config = entry.settings if isinstance(entry.settings, BusConfig) else BusConfig()
            shares = {label: f"{name}/{label}" in sessions for label in config.shares or ()}
            buses[name] = {
                "adapter": entry.plugin,
                "channel": getattr(config, "channel", None),
                "bitrate": config.bitrate,
                "fd": config.fd,
                "listen_only": config.listen_only,
                "session_active": name in sessions or any(shares.values()),
                **({"dbc": config.dbc} if config.dbc else {}),
                **({"participants": list(shares)} if shares else {}),
            }
    backends = call.bench.plugins.backends().items()
    adapters = [name for name, driver in backends if issubclass(driver, Bus) and name != "canshare"]
    return Result(f"{len(buses)} configured.", buses=buses, supported_adapters=sorted(adapters))


@attrs.frozen(kw_only=True)
class Start(OnBus):
    clear_rx_queue: bool = field("Skip what has come so far.", True)


def connect(call: Call, bus: Device[Bus]) -> None:
    """A participant's lease is not the adapter's, so it queues for that one here."""
    give_up_at = now() + call.wait_s
    while not bus.is_open:
        try:
            bus.connect()
        except HilError as error:
            if error.error_type != "device_busy" or "/" not in bus.name:
                raise
            if error.summary.startswith(f"{bus.name} is held"):
                error.error_type = "can_participant_busy"
                raise
            if now() >= give_up_at:
                raise
            call.deadline.sleep(QUEUE_POLL_S)


@operation(Start, uses=BUS, effect="change", session="starts")
def can_session_start(call: Call, arguments: Start) -> Result:
    """Open a CAN bus. All it carries is captured until can_session_stop."""
    bus = arguments.bus(call)
    with bus.exclusive():
        running = bus.session(BusSession)
        if running and running.capture.failure:
            raise device_lost(bus.name, f"{running.capture.failure}; stop its session first")
        connect(call, bus)
        session = running or BusSession(bus)
        if not running:
            bus.start_session(session)
    start = session.position
    if arguments.clear_rx_queue:
        session.skip_backlog()
    skipped = between(session.capture.journal, start, session.position)
    return Result(
        f"{bus.name} is open.",
        already_active=running is not None,
        frames_drained=sum(record.kind == "rx" for record in skipped),
        session={"session_active": True, "log_path": session.capture.log_path},
    )


@attrs.frozen(kw_only=True)
class Open(Start):
    fail_on: tuple[Comparator, ...] = field("Frames that fail the run at any time.", (), maximum=64)


def _forbidden(call: Call, arguments: Open) -> list[Matcher]:
    bus = arguments.bus(call)
    return [Matcher.on(call, bus, comparator) for comparator in arguments.fail_on]


def _check_open(call: Call, arguments: Open) -> None:
    if _forbidden(call, arguments) and (bus := arguments.bus(call)).session(BusSession):
        raise already_open(bus.name)


@operation(
    Open,
    uses=BUS,
    tool=False,
    action="can_open",
    session="starts",
    check=_check_open,
    replay=replay_watch,
)
def can_open(call: Call, arguments: Open) -> Result:
    """Open a CAN bus, and capture all that it carries."""
    forbidden = _forbidden(call, arguments)
    result = can_session_start.run(call, arguments)
    session = session_of(arguments.bus(call))
    session.forbid(forbidden, result["already_active"])
    if forbidden:
        result |= {"log_path": session.capture.log_path, "judged": session.watched()}
    return result


@operation(OnBus, uses=BUS, effect="change")
def can_session_stop(call: Call, arguments: OnBus) -> Result:
    """Close a CAN bus, which ends periodic sending too."""
    bus = arguments.bus(call)
    session = bus.session(BusSession)
    if session and session.watching:
        session.finish(call, bus)
    bus.end_session()
    result = Result(f"{bus.name} is closed.", was_active=session is not None)
    if session:
        result["log_path"] = session.capture.log_path
        call.warnings += filter(None, [session.stopped_by_itself()])
    return result


@operation(OnBus, uses=BUS, tool=False, action="can_close", session="ends")
def can_close(call: Call, arguments: OnBus) -> Result:
    """Close a CAN bus. It fails if anything that fails a run has happened up to then."""
    bus = arguments.bus(call)
    session = session_of(bus)
    session.finish(call, bus)
    return Result(f"{bus.name} is closed.", log_path=session.capture.log_path)


@attrs.frozen(kw_only=True)
class Read(OnBus):
    max_frames: int | None = field("The most to return.", None, minimum=1)
    wait_timeout_s: float | None = field(
        "The longest wait: 0, or 10 with until_id.", None, minimum=0
    )
    until_id: int | tuple[int, ...] | None = field("Read up to the first of these ids.", None)

    def __attrs_post_init__(self) -> None:
        if self.until_id is not None and not (
            1 <= len(self.ids) <= 8 and all(0 <= each <= 0x1FFFFFFF for each in self.ids)
        ):
            raise Invalid("must be one CAN id, or a list of up to 8", "until_id")

    @property
    def ids(self) -> tuple[int, ...]:
        return (self.until_id,) if isinstance(self.until_id, int) else self.until_id or ()


class _Batch:
    """What one read found. Past its size, it keeps the newest frames."""

    def __init__(self, size: int) -> None:
        self.frames: collections.deque[Frame] = collections.deque(maxlen=size)
        self.seen = 0
        self.errors: collections.Counter[str] = collections.Counter()
        self.notes: dict[str, Any] = {}

    def add(self, frame: Frame) -> None:
        if frame.error is None:
            self.frames.append(frame)
            self.seen += 1
            return
        self.errors[frame.error] += 1
        self.notes["error_frames"] = dict(self.errors)
        if frame.error in BUS_STATES:
            self.notes["bus_state"] = frame.error


@operation(Read, uses=BUS, session="needs")
def can_read(call: Call, arguments: Read) -> Result:
    """Read and consume captured CAN frames, decoded if the bus has a DBC file."""
    bus = arguments.bus(call)
    session, ids = session_of(bus), arguments.ids
    dbc = _dbc_to_show(call, bus)
    wait_s = (
        UNTIL_WAIT_S * bool(ids) if arguments.wait_timeout_s is None else arguments.wait_timeout_s
    )
    limit = min(arguments.max_frames or DEFAULT_FRAMES, MAX_FRAMES)
    # On a busy bus, the default size must not end the wait for an id.
    stop_at = None if ids and arguments.max_frames is None else limit
    batch, capture = _Batch(limit), session.capture
    matched: int | None = None
    capture.sync()
    backlog_end, fresh = capture.journal.end, session.fresh
    records = Following(capture, session.position, min(wait_s, MAX_WAIT_S), call.deadline)
    for record in records:
        if record.kind == "gone":
            if not batch.seen:
                raise device_lost(bus.name, record.data.decode())
            records.end = record.start  # the next read reports it
            break
        if record.kind == "lost":
            batch.notes["data_lost"] = record.data.decode()
        elif record.kind == "rx":
            batch.add(frame := frame_of(record))
            if not frame.error and frame.id in ids and record.start >= fresh:
                matched = frame.id
        caught_up = batch.seen and not ids and record.end >= backlog_end
        if matched is not None or batch.seen == stop_at or caught_up:
            break
    session.consume(records.end)
    frames = json_ready([show(frame, dbc) for frame in batch.frames])
    result = Result(f"Read {count(frames)}.", frames=frames, frames_read=len(frames), **batch.notes)
    if batch.seen > len(frames):
        result |= {"frames_skipped": batch.seen - len(frames), "log_path": capture.log_path}
    if _frames_wait(session, records.end):
        result["more"] = True
    if capture.lost_bytes:
        result |= {"data_lost": capture.loss, "overflow_bytes": capture.lost_bytes}
    if ids:
        result |= {"until_matched": matched is not None, "matched_id": matched}
        if matched is None:
            call.warnings += silence_causes(call, settings(bus).debugger)
    call.warnings += filter(None, [session.stopped_by_itself()])
    return result


def _dbc_to_show(call: Call, bus: Device[Bus]) -> Dbc | None:
    try:
        return dbc_of(call, bus) if settings(bus).dbc else None
    except HilError as error:
        call.warnings.append(f"Frames are not decoded: {error.summary}")
        return None


def _frames_wait(session: BusSession, position: Position) -> bool:
    journal = session.capture.journal
    return any(record.kind == "rx" for record in between(journal, position, journal.end))
