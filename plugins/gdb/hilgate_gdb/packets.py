"""The framing of GDB's remote protocol: `$payload#checksum`, answered by `+` or `-`."""

from __future__ import annotations

import re

from hilgate_sdk import LinkLost

MAX_PACKET = 1 << 20
_PACKET = re.compile(rb"\$([^$#]*)#([0-9a-fA-F]{2})")


def malformed(what: str) -> LinkLost:
    return LinkLost(
        "debugger_error",
        f"The GDB server sent {what}.",
        ["Something else is listening there, or the link is faulty: check the server's address."],
    )


def frame(payload: bytes) -> bytes:
    return b"$%b#%02x" % (payload, sum(payload) & 0xFF)


def escape(data: bytes) -> bytes:
    return re.sub(rb"[#$}*]", lambda found: bytes([0x7D, found[0][0] ^ 0x20]), data)


def unescape(data: bytes) -> bytes:
    return re.sub(rb"(?s)}(.)", lambda found: bytes([found[1][0] ^ 0x20]), data)


def from_hex(payload: bytes) -> bytes:
    try:
        return bytes.fromhex(payload.decode("ascii"))
    except ValueError:
        raise malformed(f"{payload[:40]!r} in place of hex digits") from None


class Decoder:
    """Turns what arrives, however it is cut, into acknowledgements and payloads."""

    def __init__(self) -> None:
        self._unread = bytearray()
        self.acknowledged = False

    def feed(self, data: bytes) -> None:
        self._unread += data
        if len(self._unread) > MAX_PACKET:
            raise malformed(f"more than {MAX_PACKET} bytes without ending a packet")

    def take(self) -> bytes | None:
        """The next whole packet's payload, if there is one."""
        found = _PACKET.search(self._unread)
        between = self._unread.partition(b"$")[0]
        if b"-" in between:  # sending it again could repeat an effect
            raise malformed("word that our request arrived damaged")
        self.acknowledged |= b"+" in between
        if found is None:
            del self._unread[: len(between)]
            return None
        payload, checksum, end = bytes(found[1]), int(found[2], 16), found.end()
        del self._unread[:end]
        if sum(payload) & 0xFF != checksum:
            raise malformed("a packet with a wrong checksum")
        return _expand_runs(payload)


def _expand_runs(payload: bytes) -> bytes:
    """`*` and a count repeat the byte before them."""
    expanded, *pieces = map(bytearray, re.split(rb"(?s)\*(.)", payload))
    for count, text in zip(pieces[::2], pieces[1::2], strict=True):
        expanded += expanded[-1:] * (count[0] - 29) + text
        if len(expanded) > MAX_PACKET:
            raise malformed(f"a packet of more than {MAX_PACKET} bytes")
    return bytes(expanded)
