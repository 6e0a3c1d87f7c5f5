"""Reading and writing memory and flash, on a stopped core."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from hilgate_gdb.packets import escape, from_hex, malformed
from hilgate_gdb.remote import Remote, is_error
from hilgate_sdk import Declined, FlashBank, HilError, LinkLost, Segment

OPENOCD_READ = 16 << 10
OPENOCD_WIDTHS = ((4, "mdw"), (2, "mdh"), (1, "mdb"))
PROTECTED = "The flash is protected, or the server has the wrong chip: look at the server's log."


def read(remote: Remote, address: int, size: int) -> bytes:
    data = bytearray()
    while wanted := min(remote.room, size - len(data)):
        reply = remote.request(b"m%x,%x" % (address + len(data), wanted))
        if not reply or is_error(reply):
            raise _inaccessible("read", address + len(data))
        if len(reply) > 2 * wanted:
            raise malformed("more memory than was asked for")
        data += from_hex(reply)
    return bytes(data)


def read_on_openocd(
    remote: Remote, address: int, size: int, order: Literal["big", "little"]
) -> bytes:
    """OpenOCD answers a read packet that failed with zeros. Its own commands tell the truth."""
    data = bytearray()
    while wanted := min(OPENOCD_READ, size - len(data)):
        start = address + len(data)
        width, command = next(way for way in OPENOCD_WIDTHS if not (start | wanted) % way[0])
        reply, printed = remote.monitor(f"{command} {start:#x} {wanted // width}")
        words = " ".join(re.findall(r"(?m)^0x[0-9a-f]+:([ 0-9a-f]+)", printed)).split()
        if reply != b"OK" or [len(word) for word in words] != [2 * width] * (wanted // width):
            raise _inaccessible("read", start)
        data += b"".join(int(word, 16).to_bytes(width, order) for word in words)
    return bytes(data)


def write(remote: Remote, segment: Segment, progress: Callable[[int], None] | None = None) -> None:
    for piece in _pieces(segment, remote.room):
        head = b"M%x,%x:" % (piece.address, len(piece.data))
        if remote.request(head + piece.data.hex().encode()) != b"OK":
            raise _inaccessible("written", piece.address)
        if progress:
            progress(len(piece.data))


def program(
    remote: Remote,
    banks: Sequence[FlashBank],
    segments: Sequence[Segment],
    progress: Callable[[int], None],
) -> None:
    """With the packets for flash. A server collects the writes, and does them at the last one."""
    for start, size in _touched_sectors(banks, segments):
        _flash_step(remote, "flash_erase_failed", b"vFlashErase:%x,%x" % (start, size))
    for segment in sorted(segments, key=lambda segment: segment.address):
        for piece in _pieces(segment, remote.room):
            request = b"vFlashWrite:%x:%b" % (piece.address, escape(piece.data))
            _flash_step(remote, "flash_failed", request)
            progress(len(piece.data))
    _flash_step(remote, "flash_failed", b"vFlashDone")


def require_inside(spans: Sequence[tuple[int, int]], segments: Sequence[Segment]) -> None:
    for segment in segments:
        reached = segment.address
        for start, end in sorted(spans):
            reached = end if start <= reached < end else reached
        if reached < segment.end:
            raise Declined(
                "flash_failed",
                f"The GDB server has no flash at {reached:#010x}. Nothing was written.",
                ["The image is for another chip or address: check its linker script."],
            )


def _touched_sectors(
    banks: Sequence[FlashBank], segments: Sequence[Segment]
) -> list[tuple[int, int]]:
    """The start and size of each run of them."""
    runs: list[tuple[int, int]] = []
    for bank in banks:
        edges = itertools.accumulate(bank.sectors, initial=bank.start)
        for start, end in itertools.pairwise(edges):
            if any(segment.address < end and start < segment.end for segment in segments):
                first = runs.pop()[0] if runs and sum(runs[-1]) == start else start
                runs.append((first, end - first))
    return runs


def _flash_step(remote: Remote, error_type: str, request: bytes) -> None:
    reply = remote.request(request)
    if reply != b"OK":
        name, answer = request.partition(b":")[0].decode(), reply.decode(errors="replace")
        printed = " ".join(remote.console.decode(errors="replace").split())[-300:]
        summary = f"The GDB server answered {name} with {answer[:40] or 'nothing'}. {printed}"
        # The server may still hold collected writes, which must not join the next flash.
        raise LinkLost(error_type, summary.strip(), [PROTECTED])


def _pieces(segment: Segment, size: int) -> Iterator[Segment]:
    for offset in range(0, len(segment.data), size):
        yield Segment(segment.address + offset, segment.data[offset : offset + size])


def _inaccessible(verb: str, address: int) -> HilError:
    return HilError(
        "memory_access_failed",
        f"Memory at {address:#010x} cannot be {verb}.",
        ["Nothing is mapped there, or its clock is off: check the address."],
    )
