"""The RTT control block of a 32-bit little-endian target. Nothing in it is trusted unchecked."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import NamedTuple

IDENTIFIER = b"SEGGER RTT\0"
HEADER_SIZE = DESCRIPTOR_SIZE = 24
WRITE_OFFSET, READ_OFFSET = 12, 16
MAX_CHANNELS = 64
MAX_BUFFER_BYTES = 1 << 20
_MODE, _BLOCKING = 3, 2

Read = Callable[[int, int], bytes]


class Unusable(Exception):
    """There is no block to use now. Its message says why."""


class Ring(NamedTuple):
    descriptor: int
    start: int
    size: int
    written: int
    read: int
    flags: int

    @property
    def pending(self) -> int:
        return (self.written - self.read) % self.size

    @property
    def free(self) -> int:
        return self.size - 1 - self.pending

    @property
    def drops_when_full(self) -> bool:
        return self.flags & _MODE != _BLOCKING

    def spans(self, offset: int, count: int) -> list[tuple[int, int]]:
        """The address and length of each part of `count` bytes from `offset` on."""
        first = min(count, self.size - offset)
        return [
            span for span in ((self.start + offset, first), (self.start, count - first)) if span[1]
        ]


def read_ring(read: Read, address: int, channel: int, *, down: bool = False) -> Ring:
    """The channel's ring towards the host or, with `down`, towards the target."""
    data = read(address, HEADER_SIZE + DESCRIPTOR_SIZE * (channel + 1))
    if not data.startswith(IDENTIFIER):
        raise Unusable(f"the firmware has set up no RTT control block at {address:#010x}")
    ups, downs = struct.unpack_from("<II", data, 16)
    name = f"the RTT {'down' if down else 'up'} channel {channel}"
    if ups > MAX_CHANNELS or downs > MAX_CHANNELS:
        raise Unusable(f"the RTT control block at {address:#010x} is corrupt")
    if channel >= (downs if down else ups):
        raise Unusable(f"the firmware does not have {name}")
    descriptor = address + HEADER_SIZE + DESCRIPTOR_SIZE * (channel + ups * down)
    fields = read(descriptor, DESCRIPTOR_SIZE) if down else data[-DESCRIPTOR_SIZE:]
    ring = Ring(descriptor, *struct.unpack("<4x5I", fields))
    if not (ring.start and ring.size):
        raise Unusable(f"the firmware has given {name} no buffer")
    block_end = address + HEADER_SIZE + DESCRIPTOR_SIZE * (ups + downs)
    overlaps = ring.start < block_end and address < ring.start + ring.size
    if overlaps or not max(ring.written, ring.read, 1) < ring.size <= MAX_BUFFER_BYTES:
        raise Unusable(f"{name} is corrupt: its size, offsets or place make no sense")
    return ring
