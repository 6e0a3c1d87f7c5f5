"""The verdicts on a port's output. A live step and a replay give them the same pieces."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hilgate_console.comparator import Comparator
from hilgate_console.search import Match, Search
from hilgate_console.tape import Piece, Tape
from hilgate_console.transcript import Dialect, Place, Transcript
from hilgate_sdk.sessions import data_lost, device_lost

QUIET_S = 0.05  # silence for this long before the deadline ends a line that has no ending
Finding = tuple[Search, Match]


class Scan:
    """One pass over a port's output, for any of several comparators."""

    def __init__(
        self,
        device: str,
        dialect: Dialect,
        place: Place,
        comparators: Sequence[Comparator],
        *,
        forbidden: bool = False,
        allow_echo: bool = False,
    ) -> None:
        self.device, self.place = device, place
        self.transcript = Transcript(dialect, place, any(c.hex for c in comparators))
        self.searches = [
            Search(each, self.transcript, forbidden=forbidden, allow_echo=allow_echo)
            for each in comparators
        ]
        self.unfinished: Match | None = None
        self.decided = 0  # the received bytes in which `absent` found that no match starts

    def feed(self, piece: Piece) -> Finding | None:
        """Of the matches that this piece decides, the one that ends first."""
        self.transcript.forget_before(min(search.offset for search in self.searches))
        self.transcript.feed(piece)
        return self.first()

    def first(self, ended: bool = False) -> Finding | None:
        found = [(search, match) for search in self.searches if (match := search.next(ended))]
        return min(found, key=lambda each: each[1].end, default=None)

    def expect(self, pieces: Iterable[Piece], deadline: float | None) -> Finding | None:
        """The first match. With a `deadline`, what is still open then is judged as it stands."""
        transcript = self.transcript
        for piece in pieces:
            self.require_whole(piece)
            if piece.kind in ("mark", "down", "up"):
                transcript.feed(piece)
                for search in self.searches:
                    search.offset = transcript.end
            elif found := self.feed(piece):
                return found
        if deadline is None or not (found := self.first(ended=True)):
            return None
        search, match = found
        last = transcript.text[-1]
        in_number = match.end == transcript.end and last.isdigit() and search.needs_line_end(match)
        going_on = transcript.held or deadline - transcript.last_arrival < QUIET_S
        if match.incomplete or in_number or going_on:
            self.unfinished = match
            return None
        return found

    def absent(self, window: Iterable[Piece], grace: Iterable[Piece]) -> Finding | None:
        """A match that begins in `window`. `grace` is read only to finish one that has begun."""
        if self.place.down:
            raise data_lost(self.device, "the port was away after the reset")
        for piece in window:
            if found := self._watch(piece):
                return found
        end, more = self.transcript.end, iter(grace)
        while any(search.offset < end for search in self.searches):
            following = next(more, None)
            found = self._watch(following) if following else self.first(ended=True)
            if found and found[1].start < end:
                return found
            if found or not following:
                break
        self.decided = self.transcript.bytes_up_to(min(end, *(s.offset for s in self.searches)))
        return None

    def last_piece(self, tape: Tape, match: Match) -> Piece:
        """The piece that ends with the match's last byte, which tells its position and time."""
        transcript, start = self.transcript, self.place.position
        last = Piece("rx", transcript.last_arrival, b"", start)
        for piece in tape.pieces(
            start, transcript.position, limit=transcript.bytes_up_to(match.end)
        ):
            last = piece
        return last

    def _watch(self, piece: Piece) -> Finding | None:
        self.require_whole(piece)
        if piece.kind == "down":
            raise data_lost(self.device, "the port was away after the reset")
        return self.feed(piece)

    def require_whole(self, piece: Piece) -> None:
        if piece.kind in ("lost", "gone"):
            error = data_lost if piece.kind == "lost" else device_lost
            raise error(self.device, piece.data.decode(errors="replace"))
