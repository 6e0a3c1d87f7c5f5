"""Time limits, cancellation, and the clock that captures and steps share."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Iterator

from hilgate.results import LinkLost

SLICE_S = 0.05
_EPOCH = time.time() - time.perf_counter()


def now() -> float:
    """Seconds since the epoch, on a clock that never steps."""
    return _EPOCH + time.perf_counter()


class Expired(LinkLost):
    """A deadline passed or the caller cancelled. A backend cut off mid-request is out of step."""


class Deadline:
    def __init__(self, seconds: float = math.inf, cancel: threading.Event | None = None) -> None:
        self.seconds = seconds
        self.at = now() + seconds
        self.cancel = cancel or threading.Event()

    def within(self, seconds: float) -> Deadline:
        """The earlier of this deadline and `seconds` from now."""
        return self if self.at <= now() + seconds else Deadline(seconds, self.cancel)

    def remaining(self) -> float:
        return max(0.0, self.at - now())

    def check(self, doing: str = "The call") -> None:
        if self.cancel.is_set():
            raise Expired("cancelled", f"{doing} was cancelled.")
        if now() >= self.at:
            raise Expired(
                "timeout",
                f"{doing} did not finish within {self.seconds:g} s.",
                ["The device or its tool hangs, or is slow: check it, or allow a longer timeout."],
            )

    def slices(self, seconds: float = math.inf, doing: str = "The call") -> Iterator[float]:
        """Short waits that add up to `seconds`, and at least one. Raises if the deadline passes."""
        end = now() + seconds
        while True:
            self.check(doing)
            yield max(0.0, min(SLICE_S, end - now(), self.remaining()))
            if now() >= end:
                return

    def sleep(self, seconds: float) -> None:
        for pause in self.slices(seconds):
            self.cancel.wait(pause)

    @contextlib.contextmanager
    def holding(self, lock: threading.Lock | threading.RLock, doing: str) -> Iterator[None]:
        """A free lock is taken even past the deadline."""
        if not lock.acquire(blocking=False):
            waits = self.slices(doing=doing)
            while not lock.acquire(timeout=next(waits)):
                pass
        try:
            yield
        finally:
            lock.release()
