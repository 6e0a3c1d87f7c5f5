"""The small peripherals: plain registers, the clock controller and USART2."""

import collections

from hilgate_sim.board.counters import Counters


class Peripheral:
    """Registers that read back what was last written to them."""

    def __init__(self) -> None:
        self.words: dict[int, int] = {}

    def reset(self) -> None:
        self.words = {}

    def held(self, address: int) -> int:
        """What the other bytes of a word keep when only part of it is written."""
        return self.words.get(address, 0)

    def read(self, address: int) -> int:
        return self.words.get(address, 0)

    def write(self, address: int, value: int) -> None:
        self.words[address] = value


class Rcc(Peripheral):
    """Every oscillator is ready as soon as it is on."""

    BASE = 0x40023800
    CR, CFGR, BDCR, CSR = BASE, BASE + 0x08, BASE + 0x70, BASE + 0x74

    def reset(self) -> None:
        self.words = {self.CR: 0x81}

    def read(self, address: int) -> int:
        value = super().read(address)
        if address == self.CR:
            return value | (value & 0x15010001) << 1
        if address == self.CFGR:
            return value & ~0xC | (value & 3) << 2
        if address in (self.BDCR, self.CSR):
            return value | (value & 1) << 1
        return value


class Usart(Peripheral):
    """Bytes take no time, so those that arrive wait their turn instead of overrunning."""

    BASE, IRQ = 0x40004400, 38
    SR, DR, CR1 = BASE, BASE + 0x04, BASE + 0x0C
    RXNE, TC, TXE = 0x20, 0x40, 0x80  # in SR, and their interrupt enables in CR1
    RECEIVING, TRANSMITTING = 0x2004, 0x2008
    BACKLOG = 1 << 20

    def __init__(self, counters: Counters) -> None:
        super().__init__()
        self._counters = counters
        self._arrived: collections.deque[int] = collections.deque()
        self.sent = bytearray()
        self.empty_polls = 0  # status reads since a byte last moved

    def reset(self) -> None:
        super().reset()
        self._arrived.clear()
        self.empty_polls = 0

    @property
    def _status(self) -> int:
        return self.TXE | self.TC | (self.RXNE if self._arrived else 0)

    def raised_irqs(self) -> list[int]:
        return [self.IRQ] if self.held(self.CR1) & self._status else []

    def receive(self, data: bytes) -> None:
        self._counters.uart_bytes_in += len(data)
        if self.held(self.CR1) & self.RECEIVING == self.RECEIVING:
            self._arrived.extend(data[: self.BACKLOG - len(self._arrived)])

    def read(self, address: int) -> int:
        if address == self.SR:
            self.empty_polls += 1
            return self._status
        if address == self.DR:
            self.empty_polls = 0
            return self._arrived.popleft() if self._arrived else 0
        return super().read(address)

    def write(self, address: int, value: int) -> None:
        if address != self.DR:
            super().write(address, value)
        elif self.held(self.CR1) & self.TRANSMITTING == self.TRANSMITTING:
            self.empty_polls = 0
            self._counters.uart_bytes_out += 1
            self.sent.append(value & 0xFF)
