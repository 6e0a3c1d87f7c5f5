"""A bus whose adapter cannot be waited for without taking its frames."""

from __future__ import annotations

import contextlib
import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from hilgate_sdk import Frame, Host, now
from hilgate_sdk.can import CanBus

BUSY_S = 1.0


class PolledBus(CanBus):
    """It waits inside the adapter, which times a frame best and costs least.

    Such a wait holds up a send or a mark, so for a while after one it polls instead.
    """

    poll_s = 0.002

    def __init__(self, config: Any, host: Host) -> None:
        super().__init__(config, host)
        self._adapter = threading.Lock()
        self._busy_until = 0.0
        self._nudge = threading.Event()
        self._waited: int | None = None  # the thread whose wait has just asked the adapter
        self._frames: list[Frame] = []
        self._losses: list[str] = []
        self._failure: Exception | None = None

    @abstractmethod
    def fetch(self, wait_s: float) -> Sequence[Frame]:
        """Take what has arrived, with times, waiting up to `wait_s` for the first frame."""

    @abstractmethod
    def transmit(self, frame: Frame) -> None:
        """Send it once, or raise. It never overlaps a `fetch`."""

    def missed(self, reason: str) -> None:
        """Report lost frames from inside `fetch`, where `host.lost` could deadlock."""
        self._losses.append(reason)

    def forget(self) -> None:
        """Drop what an earlier connection left. Call it on opening."""
        self._frames, self._losses, self._failure = [], [], None

    def read(self) -> Sequence[Frame]:
        with self._turn():
            if self._waited != threading.get_ident():
                self._collect(0.0)
            self._waited = None
            frames, losses, self._frames, self._losses = self._frames, self._losses, [], []
        for reason in dict.fromkeys(losses):
            self.host.lost(reason)
        if self._failure and not frames:
            raise self._failure
        return frames

    def write(self, frame: Frame) -> None:
        with self._turn():
            self.transmit(frame)
        self._nudge.set()

    def send(self, frame: Frame) -> None:
        self._busy_until = now() + BUSY_S
        super().send(frame)

    def wait(self, seconds: float) -> None:
        end = now() + seconds
        with self._adapter:
            # Decided with the adapter in hand, so that no long wait slips in before a send.
            busy = now() < self._busy_until
            if not (busy or self._frames):
                self._collect(seconds)
                self._waited = threading.get_ident()
        if not (self._frames or self._losses or self._failure):
            # Also for an adapter that returns early with nothing, which would be a busy loop.
            self._nudge.wait(max(0.0, min(end - now(), self.poll_s)))
            self._nudge.clear()

    def _collect(self, wait_s: float) -> None:
        try:
            if self._failure is None:
                self._frames += self.fetch(wait_s)
        except Exception as error:
            self._failure = error

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._adapter.acquire(blocking=False):
            self._busy_until = now() + BUSY_S
            self._adapter.acquire()
        try:
            yield
        finally:
            self._adapter.release()
