"""Running a verdict on a live port, and again on its log."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from hilgate_console import explain
from hilgate_console.arguments import Absence, Expectation, Request
from hilgate_console.session import Console
from hilgate_console.tape import Piece, Tape
from hilgate_console.transcript import Dialect, Place
from hilgate_console.verdicts import Scan
from hilgate_sdk import Call, Expired, HilError, Journal, Position, Result, Unmet, now

GRACE_S = 0.1  # for a match that the end of an absence check cuts in two


def expect(
    call: Call, console: Console, step: Expectation, error_type: str, sent: float | None = None
) -> Result:
    claim, seconds = step.claim, step.seconds
    stimulus = sent or (call.last_stimulus and round(call.last_stimulus, 6))
    if stimulus is None:
        step.judge_time(now(), None)  # a bound with nothing to count from is refused at once
    console.skip_to_mark()
    if step.timed and stimulus and not sent:
        console.skip_to_time(stimulus)
    deadline = round(now() + seconds, 6)
    scan = Scan(console.name, console.dialect, console.place, [claim], allow_echo=step.allow_echo)
    with _judged(console, scan, deadline=deadline, stimulus=stimulus) as fields:
        found = scan.expect(console.follow(call, scan.place.position, deadline), deadline)
        if not found:
            raise explain.unmet(call, scan, error_type, seconds, console.debugger)
        transcript, match = scan.transcript, found[1]
        fields |= explain.match_fields(transcript, match)
        last = scan.last_piece(console.tape, match)
        console.consume(last.end, answered=True)
        console.check_watch()
        delay = step.judge_time(last.time, stimulus)
        if delay is not None and delay >= 0:
            fields["delay_ms"] = delay
    return Result(
        f"{console.name} printed {explain.shown(transcript, match.text[:80])!r}.", **fields
    )


def request(call: Call, console: Console, step: Request) -> Result:
    port, data = step.port(call), step.payload(call, as_line=True)
    with console.telling(), port.exclusive():
        console.capture.catch_up()  # or older output could pass for the reply
        start = console.journal.end
        port.driver.send(data)
    return expect(call, console, step, "comparator_unmet", console.skip_to_send(start))


def absent(call: Call, console: Console, step: Absence) -> Result:
    port, key = step.port(call), (step.comparator, step.allow_echo)
    console.require_running(call)
    console.require_hearing(port)
    console.capture.sync()
    console.consume(console.absence_start(call))
    place = max(console.place, console.cleared.get(key, console.place), key=lambda p: p.position)
    scan = _absence_scan(console.name, console.dialect, place, step)
    transcript = scan.transcript
    with _judged(console, scan) as fields:

        def grace() -> Iterator[Piece]:
            fields["judged"]["window_end"] = list(transcript.position)
            yield from console.follow(call, transcript.position, now() + GRACE_S)

        window = console.follow(call, transcript.position, now() + step.duration_s, drain=True)
        if found := scan.absent(window, grace()):
            line = explain.line_of(transcript, found[1])
            fields |= explain.match_fields(transcript, found[1])
            told = "ended on an incomplete" if found[1].incomplete else "printed"
            raise Unmet(
                "comparator_unmet",
                f"Expected {step.comparator} not to come, but {console.name} {told} {line!r}.",
                ["The firmware printed what it must not: read the log around that line."],
                expected=f"not {step.comparator}",
            )
        console.require_hearing(port)
        console.require_still_running(call)
    # A repeat of this check then has only the new output to search.
    console.cleared[key] = console.transcribe(place, transcript.position, scan.decided).place()
    summary = (
        f"In {step.duration_s:g} s and {transcript.received} bytes, {step.comparator} never came."
    )
    return Result(summary, **fields)


def replay(step: object, result: Mapping[str, Any], journal: Journal) -> bool:
    judged = result["judged"]
    dialect, end, tape = Dialect(*judged["dialect"]), Position(*judged["end"]), Tape(journal)
    if end > journal.end:
        return False
    try:
        place = Place(
            Position(*judged["start"]),
            bytes.fromhex(judged["tail"]).decode(dialect.encoding, "surrogateescape"),
            bytes.fromhex(judged["held"]),
            tuple(
                (bytes.fromhex(line).decode(dialect.encoding, "surrogateescape"), ended, time, at)
                for line, ended, time, at in judged["unechoed"]
            ),
            judged["down"],
        )
        if isinstance(step, Absence):
            cut = Position(*judged.get("window_end", end))
            scan = _absence_scan("", dialect, place, step)
            return not scan.absent(tape.pieces(place.position, cut), tape.pieces(cut, end))
        if not isinstance(step, Expectation):
            return False
        scan = Scan("", dialect, place, [step.claim], allow_echo=step.allow_echo)
        deadline = judged["deadline"]
        if not (found := scan.expect(tape.pieces(place.position, journal.end, deadline), deadline)):
            return False
        last = scan.last_piece(tape, found[1])
        step.judge_time(last.time, judged["stimulus"])
        return not result.get("ok") or found[1].value == result.get("captured_value")
    except HilError:
        return False


def _absence_scan(device: str, dialect: Dialect, place: Place, step: Absence) -> Scan:
    comparators = [step.comparator]
    return Scan(device, dialect, place, comparators, forbidden=True, allow_echo=step.allow_echo)


@contextlib.contextmanager
def _judged(console: Console, scan: Scan, **facts: Any) -> Iterator[dict[str, Any]]:
    """The fields of the step's result, which a failure gets too."""
    place, encoding = scan.place, console.dialect.encoding

    def as_hex(text: str) -> str:
        return text.encode(encoding, "surrogateescape").hex()

    judged = {
        "start": list(place.position),
        "dialect": list(console.dialect),
        "tail": as_hex(place.tail),
        "held": place.held.hex(),
        "unechoed": [[as_hex(line), *rest] for line, *rest in place.unechoed],
        "down": place.down,
        **facts,
    }
    fields: dict[str, Any] = {"log_path": console.capture.log_path, "judged": judged}
    try:
        with console.telling():
            yield fields
    except HilError as error:
        # What cut the step short is no verdict on its own stretch.
        if isinstance(error, Expired) or error.error_type == "fail_on_matched":
            del fields["judged"]
        error.fields = explain.received_tail(scan.transcript) | fields | error.fields
        raise
    finally:
        judged["end"] = list(scan.transcript.position)
