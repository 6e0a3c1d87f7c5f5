"""Patterns that fail a session whenever they come, whether or not any step reads them."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from hilgate_console import explain
from hilgate_console.comparator import Comparator
from hilgate_console.tape import Tape
from hilgate_console.transcript import Dialect, Place
from hilgate_console.verdicts import Finding, Scan
from hilgate_sdk import Journal, Position, Unmet


class Watch:
    def __init__(
        self, device: str, dialect: Dialect, journal: Journal, patterns: Sequence[str]
    ) -> None:
        comparators = [Comparator(pattern=pattern) for pattern in patterns]
        self._scan = Scan(device, dialect, Place(), comparators, forbidden=True)
        self._tape, self._lock = Tape(journal), threading.Lock()
        self._found: Finding | None = None

    def check(self, end: Position, ended: bool = False) -> None:
        """Raise if a pattern has come by `end`. With `ended`, the last line counts as it stands."""
        scan = self._scan
        with self._lock:
            pieces = self._tape.pieces(scan.transcript.position, end)
            while not self._found and (piece := next(pieces, None)):
                self._found = scan.feed(piece)
            if ended and not self._found:
                self._found = scan.first(ended=True)
        if self._found:
            search, match = self._found
            line = explain.line_of(scan.transcript, match)
            raise Unmet(
                "fail_on_matched",
                f"{scan.device} printed {line!r}: fail_on has /{search.comparator.pattern}/.",
                ["The firmware reported a fault: read the log around that line."],
                **explain.match_fields(scan.transcript, match),
            )
