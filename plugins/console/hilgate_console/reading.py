"""Taking a port's output as it is, which is no verdict."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from hilgate_console import explain
from hilgate_console.comparator import Comparator
from hilgate_console.session import Console
from hilgate_console.tape import Piece
from hilgate_console.verdicts import Scan
from hilgate_sdk import Call, Expired, HilError, Position, Result, now
from hilgate_sdk.notes import halted_causes


def read(
    call: Call,
    console: Console,
    seconds: float,
    max_bytes: int,
    until: Sequence[Comparator] = (),
    allow_echo: bool = False,
) -> Result:
    skipped = console.skip_to_mark()
    place, end = console.place, None
    pieces = _at_most(console.follow(call, place.position, round(now() + seconds, 6)), max_bytes)
    scan = Scan(console.name, console.dialect, place, until, allow_echo=allow_echo)
    found = None
    try:
        with console.telling():
            if until:
                found = scan.expect(pieces, None)
                end = (
                    scan.last_piece(console.tape, found[1]).end
                    if found
                    else scan.transcript.position
                )
            else:
                _await_data(scan, pieces)
            console.check_watch()
    except HilError as error:
        if not isinstance(error, Expired):
            error.fields |= _take(console, console.journal.end, max_bytes, False)
        raise
    fields = _take(console, end or console.journal.end, max_bytes, found is not None)
    summary = f"Read {fields['bytes_read']} bytes from {console.name}"
    if until:
        fields["until_matched"] = found is not None
        fields["matched"] = found and found[0].comparator.text
        summary += "" if found else ", and the text did not come"
        if not found and any(search.echoed for search in scan.searches):
            summary += ", except in what may be the echo of the write (see allow_echo)"
        elif not found and fields["bytes_read"] == max_bytes:
            summary += " within max_bytes"
    if not fields["bytes_read"]:
        causes = explain.silence_causes if until else halted_causes
        fields |= {"likely_causes": hints} if (hints := causes(call, console.debugger)) else {}
    if skipped:
        fields["skipped_bytes"] = skipped
        summary += f"; {skipped} from before the reset are only in the log"
    if console.capture.loss:
        call.warnings.append(f"Data is missing: {console.capture.loss}.")
    return Result(f"{summary}.", **fields)


def _at_most(pieces: Iterable[Piece], size: int) -> Iterator[Piece]:
    for piece in pieces:
        if piece.kind == "rx":
            yield piece._replace(data=piece.data[:size])
            if (size := size - len(piece.data)) <= 0:
                return
        else:
            yield piece


def _await_data(scan: Scan, pieces: Iterable[Piece]) -> None:
    for piece in pieces:
        if piece.kind == "rx":
            return
        if piece.kind == "gone":
            scan.require_whole(piece)


def _take(console: Console, end: Position, size: int, answered: bool) -> dict[str, Any]:
    data = console.consume(end, size, keep=True, answered=answered).data
    text, encoding = console.decoder.decode(data), console.dialect.encoding
    return {
        "data": {"hex": data.hex(), "text": text, "encoding": encoding},
        "bytes_read": len(data),
        "buffer_remaining_bytes": console.unread,
        "overflow_bytes": console.capture.lost_bytes,
        "log_path": console.capture.log_path,
    }
