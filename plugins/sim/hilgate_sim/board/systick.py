"""SysTick, which follows the wall clock."""

import math
import time

CSR, RVR, CVR = 0xE000E010, 0xE000E014, 0xE000E018
ENABLE, TICKINT, CORE_CLOCK, COUNTFLAG = 1, 2, 4, 1 << 16
CLOCK_HZ = 16_000_000
CATCH_UP_S = 0.5  # ticks that a busy host made late still count, up to this age


class SysTick:
    def __init__(self) -> None:
        self.due_at = math.inf
        self._control = self._reload = 0

    @property
    def _period_s(self) -> float:
        return (self._reload + 1) * (1 if self._control & CORE_CLOCK else 8) / CLOCK_HZ

    def fires(self) -> bool:
        """Count up to now, and return whether that raises the exception."""
        now = time.monotonic()
        if now < self.due_at:
            return False
        self.due_at = max(self.due_at + self._period_s, now - CATCH_UP_S)
        self._control |= COUNTFLAG
        return bool(self._control & TICKINT)

    def restart(self) -> None:
        self.due_at = time.monotonic() + self._period_s if self._control & ENABLE else math.inf

    def read(self, address: int) -> int:
        if address == CSR:
            value, self._control = self._control, self._control & ~COUNTFLAG
            return value
        if address == RVR:
            return self._reload
        if not self._control & ENABLE:
            return 0
        return int((self.due_at - time.monotonic()) / self._period_s % 1 * self._reload)

    def write(self, address: int, value: int) -> None:
        if address == RVR:
            self._reload = value & 0xFFFFFF
            return
        if address == CSR:
            self._control = value & 7
        self.restart()
