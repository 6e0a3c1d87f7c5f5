"""What the UART and CAN backends share: a place on one of the board's wires."""

from typing import Any, ClassVar

from hilgate_sdk import Deadline, Stream
from hilgate_sim.device import SimDevice

TAKE_S = 10.0


class Tap(SimDevice, Stream):
    wire: ClassVar[str]

    def open(self) -> None:
        super().open()
        self._ear = self._connect()  # receiving overlaps sending
        self._node = self._ear.request(self.deadline, "listen", self.wire)

    def check_link(self) -> None:
        # A board that hangs is met here, within the caller's deadline, and not by a later read.
        self._link.request(self.deadline, "powered")

    def wait(self, seconds: float) -> None:
        self._ear.wait(seconds)

    def wake(self) -> None:
        self._ear.wake()

    def _take(self) -> list[Any]:
        """Asked for, not pushed, so that nothing is ever in flight when a reset is marked."""
        # Not the caller's deadline: a cancelled call must not cost the capture its connection.
        return list(self._ear.request(Deadline(TAKE_S), "take"))
