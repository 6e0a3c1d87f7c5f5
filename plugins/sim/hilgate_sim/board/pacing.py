"""When the core runs: at full speed while it has work, and hardly at all while it only waits."""

import math
import time

from hilgate_sim.board.cortex_m import SELECT_PC
from hilgate_sim.board.debug_probe import DebugProbe
from hilgate_sim.board.layout import SRAM

LOADER_SLICE, FIRMWARE_SLICE, BUSY_SLICE = 10_000, 300, 20_000  # instructions
EAGER_SLICES = 60  # after a reset, a resume, or any input or output
BUSY_DUTY = 0.05  # the share of a processor for firmware that spins without polling or sleeping
NAP_S = 0.02


class Pacer:
    def __init__(self, probe: DebugProbe) -> None:
        self._probe, self._chip, self._core = probe, probe.chip, probe.chip.core
        self._due_at = self._start_seen = 0.0
        self._eager_slices = self._boot_slices = 0

    def hurry(self) -> None:
        self._due_at, self._eager_slices = 0.0, EAGER_SLICES

    @property
    def due_at(self) -> float:
        core = self._core
        if core.halted or core.locked_up or self._probe.in_reset or not self._chip.powered:
            return math.inf
        if core.started_at != self._start_seen:
            self._start_seen, self._boot_slices = core.started_at, EAGER_SLICES
            self.hurry()
        return max(self._due_at, self._probe.hold_until)

    def finish_booting(self) -> None:
        """A real core is up long before any input can follow a reset, however busy the host is."""
        while self.due_at <= time.monotonic() and self._boot_slices:
            self.run()

    def run(self) -> None:
        """Run one slice, if one is due."""
        chip, core, started = self._chip, self._core, time.monotonic()
        if started < self.due_at:
            return
        in_loader = self._probe.owner is not None and core.get_register(SELECT_PC) >= SRAM
        eager = in_loader or self._eager_slices > 0 or core.asleep or chip.usart.empty_polls > 16
        output_before = len(chip.usart.sent) + len(chip.can.sent)
        chip.usart.empty_polls = 0
        core.run(LOADER_SLICE if in_loader else FIRMWARE_SLICE if eager else BUSY_SLICE)
        self._eager_slices = max(0, self._eager_slices - 1)
        self._boot_slices = max(0, self._boot_slices - 1)
        ended = time.monotonic()
        if len(chip.usart.sent) + len(chip.can.sent) > output_before:
            self.hurry()
        elif core.idle or (chip.usart.empty_polls > 16 and core.trap is None):
            self._boot_slices = 0
            self._due_at = min(ended + NAP_S, core.systick.due_at)
        elif not eager and core.trap is None:
            self._due_at = min(
                ended + min(NAP_S, (ended - started) / BUSY_DUTY), core.systick.due_at
            )
