"""Talking to a tool or a server that may stop reading or answering at any time."""

from __future__ import annotations

import contextlib
import ipaddress
import queue
import socket
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from hilgate_sdk import Deadline

if TYPE_CHECKING:
    from hilgate_sdk.processes import Child

CHUNK = 1 << 16
MAX_UNREAD_CHUNKS = 256


class Channel:
    """Bytes both ways, where neither direction can block its caller past a deadline.

    Windows cannot wait on a pipe with a time limit, so a thread does each direction's blocking.
    """

    def __init__(
        self, read: Callable[[int], bytes | None], write: Callable[[memoryview], int | None]
    ) -> None:
        self._arrived: queue.Queue[bytes] = queue.Queue(MAX_UNREAD_CHUNKS)
        self._leaving: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._ended = False
        self._closed = False
        threading.Thread(target=self._read_all, args=[read], daemon=True).start()
        threading.Thread(target=self._write_all, args=[write], daemon=True).start()

    @classmethod
    def to_child(cls, child: Child) -> Channel:
        assert child.process.stdin
        assert child.process.stdout
        return cls(child.process.stdout.read, child.process.stdin.write)

    def send(self, data: bytes) -> None:
        """Queue it. If the other end has gone, `receive` tells."""
        self._leaving.put(data)

    def receive(self, deadline: Deadline, doing: str) -> bytes:
        """Wait for some bytes. Raises `EOFError` once the other end has gone."""
        waits = deadline.slices(doing=doing)
        while not (data := self.poll(next(waits))):
            pass
        return data

    def poll(self, seconds: float = 0.0) -> bytes:
        """Like `receive`, but empty if nothing comes in that time."""
        if not self._ended:
            try:
                if data := self._arrived.get(timeout=seconds):
                    return data
            except queue.Empty:
                return b""
            self._ended = True
        raise EOFError

    def close(self) -> None:
        """Let the threads end. Closing the pipes or the socket is up to their owner."""
        self._closed = self._ended = True
        self._leaving.put(None)
        with contextlib.suppress(queue.Empty):
            while True:
                self._arrived.get_nowait()

    def _read_all(self, read: Callable[[int], bytes | None]) -> None:
        with contextlib.suppress(OSError, ValueError):
            while not self._closed and (data := read(CHUNK)):
                self._arrived.put(data)
        self._arrived.put(b"")

    def _write_all(self, write: Callable[[memoryview], int | None]) -> None:
        with contextlib.suppress(OSError, ValueError):
            for data in iter(self._leaving.get, None):
                rest = memoryview(data)
                while rest:
                    rest = rest[write(rest) or 0 :]


def split_address(address: str) -> tuple[str, int]:
    """`HOST:PORT`, with an IPv6 host in brackets. Raises `ValueError`."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 1 << 16):
        raise ValueError(f"must be HOST:PORT, such as localhost:3333, not {address!r}")
    return host.strip("[]"), int(port)


def endpoint_key(host: str, port: int) -> str:
    """The lease key of a TCP server, alike for every name of its host."""
    with contextlib.suppress(OSError, UnicodeError):
        host = min(str(found[4][0]) for found in socket.getaddrinfo(host, port))
        resolved = ipaddress.ip_address(host)
        if resolved.is_loopback or resolved.is_unspecified:
            host = "localhost"
    return f"tcp:{host.lower()}:{port}"
