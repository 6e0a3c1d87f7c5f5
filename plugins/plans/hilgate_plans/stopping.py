"""Ending a run early. A cancellation lands at once; a stop request lets an effect finish."""

from __future__ import annotations

import threading
from pathlib import Path

from hilgate_sdk import Deadline

POLL_S = 0.05


class Stopper:
    """Steps run under `deadline`, so that a stop never sets the caller's own cancel event."""

    def __init__(self, outer: Deadline, request: Path) -> None:
        self.deadline = Deadline(outer.seconds)
        self.deadline.at = outer.at
        self.in_effect = False  # set before a step looks at `due`
        self._outer, self._request = outer, request
        self._requested = self._ended = False

    @property
    def due(self) -> bool:
        return self._requested or self._outer.cancel.is_set()

    def __enter__(self) -> Stopper:
        threading.Thread(target=self._watch, name="run stopper", daemon=True).start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._ended = True

    def _watch(self) -> None:
        while not self._ended:
            cancelled = self._outer.cancel.wait(POLL_S)
            self._requested = self._requested or self._request.exists()
            if cancelled or (self._requested and not self.in_effect):
                self.deadline.cancel.set()
                return
