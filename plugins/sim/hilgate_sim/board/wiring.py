"""The UART and the CAN bus, between the chip and whoever listens."""

import collections
import math
import time
from collections.abc import Callable

from hilgate_sim.board.bxcan import CanFrame
from hilgate_sim.board.chip import Chip
from hilgate_sim.board.pacing import Pacer

FrameListener = Callable[[CanFrame], None]


class Wiring:
    def __init__(self, chip: Chip, pacer: Pacer, uart_delay_s: float) -> None:
        self._chip, self._pacer, self.uart_delay_s = chip, pacer, uart_delay_s
        self._delayed: collections.deque[tuple[float, bytes]] = collections.deque()
        self.uart_listeners: dict[int, Callable[[bytes], None]] = {}
        self.can_listeners: dict[int, FrameListener] = {}

    @property
    def due_at(self) -> float:
        return self._delayed[0][0] if self._delayed else math.inf

    def send_bytes(self, data: bytes) -> None:
        self._pacer.finish_booting()
        if self._chip.powered:
            self._chip.usart.receive(data)
            self._pacer.hurry()

    def send_frame(self, frame: CanFrame, sender: int) -> None:
        self._pacer.finish_booting()
        self.deliver()
        for node, listener in self.can_listeners.items():
            if node != sender:
                listener(frame)
        if self._chip.powered:
            self._chip.can.receive(frame)
            self._pacer.hurry()

    def deliver(self) -> None:
        """Hand on what the chip has sent."""
        usart, can, now = self._chip.usart, self._chip.can, time.monotonic()
        if usart.sent:
            self._delayed.append((now + self.uart_delay_s, bytes(usart.sent)))
            usart.sent.clear()
        while self.due_at <= now:
            data = self._delayed.popleft()[1]
            for hear_bytes in self.uart_listeners.values():
                hear_bytes(data)
        for frame in can.sent:
            for hear_frame in self.can_listeners.values():
                hear_frame(frame)
        can.sent.clear()
