"""A port's bytes as the text that steps judge, and the way back from that text to the bytes."""

from __future__ import annotations

import codecs
import collections
import re
from typing import NamedTuple

from hilgate_console.echo import Echo
from hilgate_console.tape import Piece
from hilgate_sdk import Position

LOOKBEHIND = 512
KEPT = 8192
UNHEARD = "\x1a"  # stands for the start of a line that the port opened in
ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|[()][0-~]|[78=>c])")
UNFINISHED_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|[()])?\Z")


class Dialect(NamedTuple):
    encoding: str = "utf-8"
    prompt: str | None = None


class Place(NamedTuple):
    """A position, with all that came before it and bears on what follows."""

    position: Position = Position()
    tail: str = "\n"  # the text just before it, with the line's start if that is near
    held: bytes = b""  # half a character or colour code
    unechoed: tuple[tuple[str, bool, float, int], ...] = ()  # line, ended, time, offset in tail
    down: bool = False


class Transcript:
    """A window on the text from a place on. With `binary`, each byte is one character."""

    def __init__(self, dialect: Dialect, place: Place, binary: bool = False) -> None:
        self.dialect, self.binary = dialect, binary
        self.position, self.down = place.position, place.down
        self.text, self.base = self._view(place.tail), 0
        self.origin = len(self.text)  # the offset of `place`
        self.received = 0
        self.last_arrival = 0.0
        self.held = b"" if binary else place.held
        self._sources: collections.deque[tuple[int, int, str]] = collections.deque()
        self.echo = Echo(dialect.prompt, self._view)
        for raw, ended, time, since in place.unechoed:
            self.echo.remember(raw, ended, time, len(self._view(place.tail[:since])))

    @property
    def end(self) -> int:
        return self.base + len(self.text)

    def feed(self, piece: Piece) -> None:
        self.position = piece.end
        if piece.kind == "rx":
            self._receive(piece.data)
            self.last_arrival = piece.time
        elif piece.kind == "tx":
            written = piece.data.decode(self.dialect.encoding, "surrogateescape")
            self.echo.expect(written, piece.time, self.end)
        elif piece.kind == "mark":
            self._break_line()
            self.echo.sent = [each for each in self.echo.sent if each.span]
        elif piece.kind in ("down", "up"):
            self._break_line()
            self.down = piece.kind == "down"

    def forget_before(self, offset: int) -> None:
        if (surplus := min(offset, self.end) - KEPT - self.base) > 0:
            self.text, self.base = self.text[surplus:], self.base + surplus
            while len(self._sources) > 1 and self._sources[1][0] <= self.base:
                self._sources.popleft()

    def bytes_up_to(self, offset: int) -> int:
        """How many received bytes end with the character before `offset`."""
        for start, received, decoded in reversed(self._sources):
            if start < offset:
                length = offset - start
                for code in () if self.binary else ESCAPE.finditer(decoded):
                    if code.start() >= length:
                        break
                    length += len(code[0])
                return max(0, received + len(self.encode(decoded[:length])))
        return 0

    def encode(self, text: str) -> bytes:
        return text.encode("latin-1" if self.binary else self.dialect.encoding, "surrogateescape")

    def place(self) -> Place:
        waiting = [each for each in self.echo.sent if not each.span]
        line = max(self.text.rfind("\n"), self.text.rfind("\r"))
        start = min([line, *(each.since - self.base for each in waiting)])
        reach = LOOKBEHIND + max((len(each.raw) for each in waiting), default=0)
        start = max(0, start, len(self.text) - reach)
        unechoed = tuple(
            (s.raw, s.ended, s.time, max(0, s.since - self.base - start)) for s in waiting
        )
        return Place(self.position, self.text[start:], self.held, unechoed, self.down)

    def _view(self, text: str) -> str:
        if self.binary:
            return text.encode(self.dialect.encoding, "surrogateescape").decode("latin-1")
        return ESCAPE.sub("", text)

    def _break_line(self) -> None:
        self.text, self.held = self.text + "\n", b""

    def _receive(self, data: bytes) -> None:
        first_byte = self.received - len(self.held)
        if self.binary:
            decoded = shown = data.decode("latin-1")
        else:
            decoder = codecs.getincrementaldecoder(self.dialect.encoding)("surrogateescape")
            decoded = decoder.decode(self.held + data)
            self.held = decoder.getstate()[0]
            if unfinished := UNFINISHED_ESCAPE.search(decoded, max(0, len(decoded) - 80)):
                self.held = self.encode(unfinished[0]) + self.held
                decoded = decoded[: unfinished.start()]
            shown = ESCAPE.sub("", decoded)
        self.received += len(data)
        if shown:
            self._sources.append((self.end, first_byte, decoded))
            self.text += shown
            self.echo.look(self.text, self.base)
