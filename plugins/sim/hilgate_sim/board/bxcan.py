"""CAN1, a bxCAN controller. Frames take no time and are always acknowledged."""

import collections
import struct
from typing import NamedTuple

from hilgate_sim.board.counters import Counters
from hilgate_sim.board.peripherals import Peripheral

BASE = 0x40006400
MCR, MSR, TSR, RF0R, RF1R, IER, ESR, BTR = range(BASE, BASE + 0x20, 4)
TX_MAILBOXES, RX_MAILBOXES = BASE + 0x180, BASE + 0x1B0  # four words each
FMR, FM1R, FS1R, FFA1R, FA1R, FILTERS = (
    BASE + n for n in (0x200, 0x204, 0x20C, 0x214, 0x21C, 0x240)
)
INRQ, SLEEP, RESET = 1, 2, 1 << 15  # MCR; MSR acknowledges the first two in the same places
TXRQ, RTR, IDE = 1, 2, 4  # a mailbox's identifier word
FULL, FOVR, RFOM = 1 << 3, 1 << 4, 1 << 5  # RFxR
LOOPBACK, SILENT = 1 << 30, 1 << 31  # BTR
RQCP_TXOK = 3  # TSR
TX_IRQ, RX0_IRQ = 19, 20
FIFO_DEPTH = 3
BACKLOG = 4096  # without bit times, a burst would overrun any driver: it waits its turn instead


class CanFrame(NamedTuple):
    id: int
    data: bytes
    extended: bool
    rtr: bool

    @property
    def identifier_word(self) -> int:
        return (self.id << 3 | IDE if self.extended else self.id << 21) | self.rtr * RTR


class BxCan(Peripheral):
    def __init__(self, counters: Counters) -> None:
        super().__init__()
        self._counters = counters
        self._fifos: list[collections.deque[tuple[int, ...]]] = []
        self.sent: list[CanFrame] = []

    def reset(self) -> None:
        self.words = {MCR: 0x00010002, BTR: 0x01230000, FMR: 0x2A1C0E01}
        self._fifos = [collections.deque(), collections.deque()]

    @property
    def _on_bus(self) -> bool:
        return not self.words[MCR] & (INRQ | SLEEP)

    def raised_irqs(self) -> list[int]:
        if not (enabled := self.held(IER)):
            return []
        raised = [
            RX0_IRQ + n for n, fifo in enumerate(self._fifos) if fifo and enabled & 2 << 3 * n
        ]
        return [TX_IRQ, *raised] if enabled & 1 and self.held(TSR) else raised

    def receive(self, frame: CanFrame) -> None:
        self._counters.can_frames_in += 1
        if self._on_bus and not self.words[BTR] & LOOPBACK:
            self._accept(frame)

    def read(self, address: int) -> int:
        value = super().read(address)
        if address == MSR:
            return 0xC00 | (self.words[MCR] & INRQ or self.words[MCR] & SLEEP)
        if address == TSR:
            free = [n for n in range(3) if not self.held(TX_MAILBOXES + 16 * n) & TXRQ]
            return value | sum(1 << 26 + n for n in free) | min(free, default=0) << 24
        if address in (RF0R, RF1R):
            waiting = min(len(self._fifos[address == RF1R]), FIFO_DEPTH)
            return value | waiting | (FULL if waiting == FIFO_DEPTH else 0)
        if RX_MAILBOXES <= address < RX_MAILBOXES + 32:
            fifo, word = divmod((address - RX_MAILBOXES) // 4, 4)
            return self._fifos[fifo][0][word] if self._fifos[fifo] else 0
        return value

    def write(self, address: int, value: int) -> None:
        if address == MCR and value & RESET:
            self.reset()
        elif address == TSR:  # writing a mailbox's RQCP clears all its flags
            self.words[TSR] = self.held(TSR) & ~((value & 0x010101) * 0xF)
        elif address in (RF0R, RF1R):
            self.words[address] = self.held(address) & ~value
            if value & RFOM and (fifo := self._fifos[address == RF1R]):
                fifo.popleft()
        elif address != BTR or self.words[MCR] & INRQ:
            self.words[address] = value
            self._transmit()

    def _transmit(self) -> None:
        for n in range(3 if self._on_bus else 0):
            mailbox = range(TX_MAILBOXES + 16 * n, TX_MAILBOXES + 16 * n + 16, 4)
            identifier, length, low, high = map(self.held, mailbox)
            if not identifier & TXRQ:
                continue
            extended, rtr = bool(identifier & IDE), bool(identifier & RTR)
            data = b"" if rtr else struct.pack("<II", low, high)[: length & 0xF]
            frame = CanFrame(identifier >> (3 if extended else 21), data, extended, rtr)
            self.words[mailbox[0]] &= ~TXRQ
            self.words[TSR] = self.held(TSR) | RQCP_TXOK << 8 * n
            if self.words[BTR] & LOOPBACK:
                self._accept(frame)
            if not self.words[BTR] & SILENT:
                self._counters.can_frames_out += 1
                self.sent.append(frame)

    def _accept(self, frame: CanFrame) -> None:
        banks = 0 if self.words[FMR] & 1 else min(self.words[FMR] >> 8 & 0x3F, 28)
        bank = next((n for n in range(banks) if self._passes(n, frame.identifier_word)), None)
        if bank is None:
            return
        number = self.held(FFA1R) >> bank & 1
        if len(self._fifos[number]) < BACKLOG:
            data = struct.unpack("<II", frame.data.ljust(8, b"\0"))
            self._fifos[number].append((frame.identifier_word, len(frame.data), *data))
        else:
            self.words[RF0R + 4 * number] = FOVR

    def _passes(self, bank: int, word: int) -> bool:
        if not self.held(FA1R) >> bank & 1:
            return False
        first, second = self.held(FILTERS + 8 * bank), self.held(FILTERS + 8 * bank + 4)
        if self.held(FS1R) >> bank & 1:
            pairs = [(first & ~1, second & ~1)]
        else:  # 16 bits: STID, RTR, IDE, then the top of EXID
            word = word >> 21 << 5 | (word & RTR) << 3 | (word & IDE) << 1 | word >> 18 & 7
            pairs = [(first & 0xFFFF, first >> 16), (second & 0xFFFF, second >> 16)]
        if self.held(FM1R) >> bank & 1:
            return any(word in pair for pair in pairs)
        return any(not (word ^ wanted) & mask for wanted, mask in pairs)
