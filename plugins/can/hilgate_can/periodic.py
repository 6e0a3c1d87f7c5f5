"""Repeating one frame. Each repeat goes through the gate, so a revocation stops the next one."""

from __future__ import annotations

import math
import threading

from hilgate_sdk import Bus, Call, Frame, HilError, now

MAX_REPEATERS = 64


class Repeater:
    """Its first frame was sent by its caller, at `started`."""

    def __init__(
        self, call: Call, bus: str, frame: Frame, period_s: float, started: float, until: float
    ) -> None:
        self.frame, self.period_s = frame, period_s
        self.sent = 1
        self.failure: str | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(
            target=self._run, args=(call, bus, started, until), name=f"repeat {bus}", daemon=True
        )
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def stop(self) -> None:
        """No frame is sent once this returns."""
        self._stopping.set()
        self._thread.join()

    def _run(self, call: Call, bus: str, started: float, until: float) -> None:
        with call.background(call.name) as background:
            try:
                driver, slot = background.device(Bus, bus).driver, 1
                while (due := started + slot * self.period_s) < until:
                    if self._stopping.wait(max(0.0, due - now())):
                        return
                    driver.send(self.frame)
                    self.sent += 1
                    # Slots count from the start, so that delays do not add up. Those that a
                    # stalled host has missed are left out, not sent in a burst.
                    slot = max(slot + 1, math.floor((now() - started) / self.period_s))
            except HilError as error:
                self.failure = error.summary
            except Exception as error:
                self.failure = f"{type(error).__name__}: {error}"
