"""The STM32F446: the core, its memories and its peripherals on one bus."""

import ctypes
from pathlib import Path

import unicorn as uc

from hilgate_sim.board import bxcan
from hilgate_sim.board.cortex_m import Core
from hilgate_sim.board.counters import Counters
from hilgate_sim.board.flash import Flash
from hilgate_sim.board.layout import (
    FLASH,
    FLASH_SIZE,
    PERIPHERALS,
    PERIPHERALS_SIZE,
    PRIVATE,
    PRIVATE_SIZE,
    SRAM,
    SRAM_SIZE,
    SYSTEM,
    SYSTEM_SIZE,
)
from hilgate_sim.board.peripherals import Peripheral, Rcc, Usart
from hilgate_sim.board.private_bus import PrivateBus

REGISTER_SPACES = ((PERIPHERALS, PERIPHERALS_SIZE), (PRIVATE, PRIVATE_SIZE))
UNIQUE_ID, FLASH_SIZE_KB = 0x1FFF7A10, 0x1FFF7A22
ADDRESS_SPACE = 1 << 32
BLOCK = 0x400  # each peripheral has one


class BusFault(Exception):
    """The debugger touched an address where nothing answers."""


class Chip:
    def __init__(self, folder: Path) -> None:
        self.counters = Counters()
        self.powered = True
        self.core = Core(self.counters, self.reset, self._raised_irqs)
        self.flash = Flash(folder, self.counters, self._code_changed)
        self.usart, self.can = Usart(self.counters), bxcan.BxCan(self.counters)
        self._private, self._plain = PrivateBus(self.core), Peripheral()
        self._peripherals = {
            Rcc.BASE: Rcc(),
            Flash.BASE: self.flash,
            Usart.BASE: self.usart,
            bxcan.BASE: self.can,
        }
        self._map_memories()
        self.reset()

    def _map_memories(self) -> None:
        cpu = self.core.uc
        cells = ctypes.addressof(ctypes.c_char.from_buffer(self.flash.cells))
        for base in (FLASH, 0):
            cpu.mem_map_ptr(base, FLASH_SIZE, uc.UC_PROT_READ | uc.UC_PROT_EXEC, cells)
        cpu.hook_add(uc.UC_HOOK_MEM_WRITE_PROT, self._on_read_only_store)
        cpu.mem_map(SRAM, SRAM_SIZE)
        cpu.mem_map(SYSTEM, SYSTEM_SIZE, uc.UC_PROT_READ)
        cpu.mem_write(SYSTEM, b"\xff" * SYSTEM_SIZE)
        cpu.mem_write(UNIQUE_ID, b"VIRTUAL-F446")
        cpu.mem_write(FLASH_SIZE_KB, (FLASH_SIZE // 1024).to_bytes(2, "little"))
        for base, size in REGISTER_SPACES:
            cpu.mmio_map(base, size, self._load, base, self._store, base)

    def reset(self) -> None:
        if self.powered:
            for peripheral in (self._plain, *self._peripherals.values()):
                peripheral.reset()
            self.core.reset()

    def switch_power(self, on: bool) -> None:
        was_on, self.powered = self.powered, on
        if was_on and not on:
            self.counters.power_cuts += 1
            self.core.uc.mem_write(SRAM, bytes(SRAM_SIZE))
            self._code_changed()
            self.core.words.clear()
            self.core.place_breakpoints(set())
            self.core.debug_enabled = False
        elif on and not was_on:
            self.reset()

    def _raised_irqs(self) -> list[int]:
        return self.usart.raised_irqs() + self.can.raised_irqs()

    def _code_changed(self) -> None:
        self.core.code_changed = True

    # Memory as the debugger sees it

    def read_memory(self, address: int, size: int, width: int = 4) -> bytes:
        if not self.powered or not 0 <= address <= ADDRESS_SPACE - size:
            raise BusFault(address)
        if _holds_registers(address, size):
            loads = (self._load(None, a, width, 0) for a in range(address, address + size, width))
            return b"".join(value.to_bytes(width, "little") for value in loads)
        try:
            return bytes(self.core.uc.mem_read(address, size))
        except uc.UcError:
            raise BusFault(address) from None

    def write_memory(self, address: int, data: bytes, width: int = 4) -> None:
        if not self.powered:
            raise BusFault(address)
        if SRAM <= address <= SRAM + SRAM_SIZE - len(data):
            self.core.uc.mem_write(address, data)
            self._code_changed()
            return
        for at in range(address, address + len(data), width):
            part = data[at - address : at - address + width]
            if _holds_registers(at, width):
                self._store(None, at, width, int.from_bytes(part, "little"), 0)
            elif FLASH <= at <= FLASH + FLASH_SIZE - width:
                self.flash.store(at - FLASH, part)
            else:
                raise BusFault(at)

    def read32(self, address: int) -> int:
        return int.from_bytes(self.read_memory(address, 4), "little")

    def write32(self, address: int, value: int) -> None:
        self.write_memory(address, value.to_bytes(4, "little"))

    # Memory as the core sees it

    def _owner(self, address: int) -> Peripheral | PrivateBus:
        if address >= PRIVATE:
            return self._private
        return self._peripherals.get(address & -BLOCK, self._plain)

    def _load(self, _uc: object, offset: int, size: int, base: int) -> int:
        address = base + offset
        return self._owner(address).read(address & ~3) >> 8 * (address & 3) & (1 << 8 * size) - 1

    def _store(self, _uc: object, offset: int, size: int, value: int, base: int) -> None:
        address = base + offset
        owner = self._owner(address)
        if size < 4:
            shift, mask = 8 * (address & 3), (1 << 8 * size) - 1
            value = owner.held(address & ~3) & ~(mask << shift) | (value & mask) << shift
        owner.write(address & ~3, value & 0xFFFFFFFF)

    def _on_read_only_store(
        self, _uc: object, _access: int, address: int, size: int, value: int, _data: object
    ) -> bool:
        if not FLASH <= address <= FLASH + FLASH_SIZE - size:
            self.core.bad_address = address
            return False
        self.flash.store(address - FLASH, (value & (1 << 8 * size) - 1).to_bytes(size, "little"))
        return True  # Unicorn drops the store itself and carries on


def _holds_registers(address: int, size: int) -> bool:
    return any(base <= address <= base + span - size for base, span in REGISTER_SPACES)
