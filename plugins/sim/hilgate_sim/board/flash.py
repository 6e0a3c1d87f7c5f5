"""Flash and its controller. Every operation finishes at once, so BSY is never seen."""

import mmap
import struct
from collections.abc import Callable
from pathlib import Path

from hilgate_sim.board.counters import Counters
from hilgate_sim.board.layout import FLASH_SIZE, SECTORS
from hilgate_sim.board.peripherals import Peripheral

FILE_NAME = "flash-v1.bin"  # the contents, then the option word
FACTORY_OPTIONS = 0x0FFFAAEC
PG, SER, MER, STRT, LOCK = 1, 2, 4, 1 << 16, 1 << 31  # CR
WRPERR, PGPERR, PGSERR = 1 << 4, 1 << 6, 1 << 7  # SR
OPTLOCK, OPTSTRT, UNPROTECTED = 1, 2, 0xAA  # OPTCR


class Flash(Peripheral):
    BASE = 0x40023C00
    KEYR, OPTKEYR, SR, CR, OPTCR = range(BASE + 4, BASE + 0x18, 4)

    def __init__(self, folder: Path, counters: Counters, changed: Callable[[], None]) -> None:
        super().__init__()
        self._counters, self._changed = counters, changed
        # Mapped from a file, so that it outlasts the process however that ends.
        path = folder / FILE_NAME
        if not path.exists() or path.stat().st_size != FLASH_SIZE + 4:
            path.write_bytes(b"\xff" * FLASH_SIZE + struct.pack("<I", FACTORY_OPTIONS))
        with path.open("r+b") as file:
            self.cells = mmap.mmap(file.fileno(), 0)

    @property
    def _options(self) -> int:
        return int.from_bytes(self.cells[FLASH_SIZE:], "little")

    def writable(self, sector: int) -> bool:
        return bool(self._options >> 16 & 0xFF & 1 << sector)

    def reset(self) -> None:
        self.words = {self.CR: LOCK, self.SR: 0, self.OPTCR: self._options | OPTLOCK}

    def overwrite(self, offset: int, data: bytes) -> None:
        self.cells[offset : offset + len(data)] = data
        self._changed()

    def erase_sector(self, sector: int) -> None:
        self.overwrite(sum(SECTORS[:sector]), b"\xff" * SECTORS[sector])
        self._counters.sector_erases += 1

    def program(self, offset: int, data: bytes) -> None:
        old = self.cells[offset : offset + len(data)]
        kept = int.from_bytes(old, "little") & int.from_bytes(data, "little")  # bits only clear
        self.overwrite(offset, kept.to_bytes(len(data), "little"))
        self._counters.bytes_programmed += len(data)

    def store(self, offset: int, data: bytes) -> None:
        """A write on the bus."""
        control = self.words[self.CR]
        if control & (LOCK | PG) != PG:
            self.words[self.SR] |= PGSERR
        elif len(data) != 1 << (control >> 8 & 3):
            self.words[self.SR] |= PGPERR
        else:
            self.program(offset, data)

    def write(self, address: int, value: int) -> None:
        if address == self.CR:
            self._command(value)
        elif address == self.SR:
            self.words[address] &= ~value
        elif address == self.OPTCR:
            self._option_command(value)
        else:
            keys = (address, self.held(address), value)
            if keys == (self.KEYR, 0x45670123, 0xCDEF89AB):
                self.words[self.CR] &= ~LOCK
            elif keys == (self.OPTKEYR, 0x08192A3B, 0x4C5D6E7F):
                self.words[self.OPTCR] &= ~OPTLOCK
            self.words[address] = value

    def _command(self, value: int) -> None:
        if self.words[self.CR] & LOCK:
            return
        self.words[self.CR] = value & ~STRT
        if not value & STRT:
            return
        sector = value >> 3 & 0xF
        if value & MER and all(map(self.writable, range(len(SECTORS)))):
            self._erase_all()
        elif value & (SER | MER) == SER and self.writable(sector):
            self.erase_sector(sector)
        else:
            self.words[self.SR] |= WRPERR

    def _erase_all(self) -> None:
        self.overwrite(0, b"\xff" * FLASH_SIZE)
        self._counters.mass_erases += 1

    def _option_command(self, value: int) -> None:
        if self.words[self.OPTCR] & OPTLOCK:
            return
        self.words[self.OPTCR] = value & ~OPTSTRT
        if value & OPTSTRT:
            self._counters.option_byte_writes += 1
            if self._options >> 8 & 0xFF != UNPROTECTED == value >> 8 & 0xFF:
                self._erase_all()  # leaving read protection wipes the chip
            self.cells[FLASH_SIZE:] = struct.pack("<I", value & ~(OPTLOCK | OPTSTRT))
