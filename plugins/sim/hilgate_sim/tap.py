"""What the UART and CAN backends share: a place on one of the board's wires."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any, ClassVar, cast

from hilgate_sdk import Deadline, Stream
from hilgate_sim import process
from hilgate_sim.link import Link
from hilgate_sim.settings import BoardChoice, board_folder

TAKE_S = 10.0


class Tap(Stream):
    """Receiving overlaps sending, so each has a connection of its own."""

    wire: ClassVar[str]
    _links: contextlib.ExitStack | None = None
    _ear: Link
    _mouth: Link
    _node: int

    @property
    def _folder(self) -> Path:
        board = cast(BoardChoice, self.config).board
        return board_folder(board, self.host.state_dir, self.host.workspace)

    def open(self) -> None:
        self._links = contextlib.ExitStack()
        self._ear, self._mouth = (
            self._links.enter_context(
                contextlib.closing(process.reach(self._folder, self.deadline))
            )
            for _ in range(2)
        )
        self._node = self._ear.request(self.deadline, "listen", self.wire)

    def close(self) -> None:
        if self._links:
            self._links.close()

    def wait(self, seconds: float) -> None:
        self._ear.wait(seconds)

    def wake(self) -> None:
        self._ear.wake()

    def _take(self) -> list[Any]:
        """Asked for, not pushed, so that nothing is ever in flight when a reset is marked."""
        # Not the caller's deadline: a cancelled call must not cost the capture its connection.
        return list(self._ear.request(Deadline(TAKE_S), "take"))
