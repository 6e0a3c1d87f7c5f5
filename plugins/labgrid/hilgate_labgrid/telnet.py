"""As much of Telnet and RFC 2217 as a byte stream from ser2net needs.

pyserial's client drops what is unread when the link ends, cannot bound a write, and has no way to
wait for data in flight.
"""

from __future__ import annotations

import re

IAC, DONT, DO, WONT, WILL, SB, SE = (bytes([code]) for code in (255, 254, 253, 252, 251, 250, 240))
BINARY, NO_GO_AHEAD, COM_PORT = b"\x00", b"\x03", b"\x2c"
MAX_COMMAND_BYTES = 4096

_OFFERS = (WILL + BINARY, DO + BINARY, WILL + NO_GO_AHEAD, DO + NO_GO_AHEAD, WILL + COM_PORT)
GREETING = b"".join(IAC + offer for offer in _OFFERS)
_COMMAND = re.compile(
    rb"\xff(?:[\xfb-\xfe].|\xfa(?:[^\xff]|\xff\xff)*\xff\xf0|[^\xfa-\xfe])", re.DOTALL
)
_SPEED_ANSWER = IAC + SB + COM_PORT + b"\x65"
_ANSWERS = {DO: (WILL, WONT), WILL: (DO, DONT)}


def escape(data: bytes) -> bytes:
    return data.replace(IAC, IAC + IAC)


def speed_request(baudrate: int = 0) -> bytes:
    """Set the speed or, with 0, only ask for it. The server answers both."""
    return IAC + SB + COM_PORT + b"\x01" + escape(baudrate.to_bytes(4, "big")) + IAC + SE


class Decoder:
    def __init__(self) -> None:
        self.speed_answers = 0
        self._unfinished = b""

    def feed(self, chunk: bytes) -> tuple[bytes, bytes]:
        """The port's data in it, and what to send in reply."""
        text, at = self._unfinished + chunk, 0
        data, replies = bytearray(), b""
        while (start := text.find(IAC, at)) >= 0 and (found := _COMMAND.match(text, start)):
            data += text[at:start]
            at, command = found.end(), found[0]
            if command == IAC + IAC:
                data += IAC
            elif command.startswith(_SPEED_ANSWER):
                self.speed_answers += 1
            elif answers := _ANSWERS.get(command[1:2]):
                agreed, refused = (answer + command[2:] for answer in answers)
                replies += b"" if agreed in _OFFERS else IAC + refused
        end = len(text) if start < 0 else start
        self._unfinished = text[end:]
        if len(self._unfinished) > MAX_COMMAND_BYTES:
            raise ConnectionError("the server does not speak RFC 2217")
        return bytes(data + text[at:end]), replies
