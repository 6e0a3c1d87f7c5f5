"""What a Cortex-M says about its faults. All of it can be read while the core runs."""

from __future__ import annotations

import struct
from typing import NamedTuple

from hilgate_debug.target import Target
from hilgate_sdk import HilError
from hilgate_sdk.symbols.onboard import unreadable

CPUID, CFSR, DHCSR = 0xE000ED00, 0xE000ED28, 0xE000EDF0
THUMB_STATE = 1 << 24
MAIN_REGISTERS = (*(f"r{number}" for number in range(13)), "sp", "lr", "pc", "xpsr")
FAULTS = {3: "HardFault", 4: "MemManage", 5: "BusFault", 6: "UsageFault", 7: "SecureFault"}
_LOCKED_UP = 1 << 19
_BASELINE, _MAINLINE = 0xC, 0xF
_PART_FAMILIES = (0xC2, 0xC6, 0xD2, 0xD3, 0x13)
_MMFAR_VALID, _BFAR_VALID = 1 << 7, 1 << 15
_CFSR_BITS = {
    0: ("IACCVIOL", "it jumped to memory that may not be executed"),
    1: ("DACCVIOL", "it accessed memory that the MPU forbids"),
    3: ("MUNSTKERR", "the MPU forbade the stack on a return from an exception"),
    4: ("MSTKERR", "the stack ran into memory that the MPU forbids"),
    5: ("MLSPERR", "the MPU forbade saving the floating-point registers"),
    8: ("IBUSERR", "it jumped to an address with no memory"),
    9: ("PRECISERR", "it read or wrote an address with no memory, or whose clock is off"),
    10: ("IMPRECISERR", "a write shortly before this point failed on the bus"),
    11: ("UNSTKERR", "the stack was unreadable on a return from an exception"),
    12: ("STKERR", "the stack overflowed, or its pointer is corrupt"),
    13: ("LSPERR", "saving the floating-point registers failed on the bus"),
    16: ("UNDEFINSTR", "it met an undefined instruction"),
    17: ("INVSTATE", "it jumped to an even address, as a null or corrupt function pointer does"),
    18: ("INVPC", "an exception returned through a corrupt link register or frame"),
    19: ("NOCP", "it used the floating-point unit while that is off"),
    20: ("STKOF", "the stack passed its limit"),
    24: ("UNALIGNED", "it made an unaligned access"),
    25: ("DIVBYZERO", "it divided by zero"),
}
_HFSR_BITS = {
    1: ("VECTTBL", "the vector table could not be read"),
    31: ("DEBUGEVT", "it met a BKPT instruction with no debugger attached"),
}


class SystemState(NamedTuple):
    exception: int  # the one being handled, or 0
    locked_up: bool
    has_status: bool  # an M0 or M23 has no fault status registers

    @property
    def fault(self) -> str | None:
        return "Lockup" if self.locked_up else FAULTS.get(self.exception)


def system_state(target: Target) -> SystemState | None:
    """None if the core is no Cortex-M."""
    if target.elfs and not any(elf.is_arm for elf in target.elfs):
        return None
    try:
        cpuid, icsr = struct.unpack("<II", target.read(CPUID, 8))
    except HilError as error:
        if not unreadable(error):
            raise
        return None
    architecture = cpuid >> 16 & 0xF
    if architecture not in (_BASELINE, _MAINLINE) or cpuid >> 8 & 0xFF not in _PART_FAMILIES:
        return None
    locked_up = bool(target.word(DHCSR) & _LOCKED_UP)
    return SystemState(icsr & 0x1FF, locked_up, architecture == _MAINLINE)


class FaultStatus(NamedTuple):
    cfsr: int = 0
    hfsr: int = 0
    address: int | None = None

    @property
    def lost_its_frame(self) -> bool:
        return not self.causes.keys().isdisjoint(("MSTKERR", "STKERR", "STKOF"))

    @property
    def causes(self) -> dict[str, str]:
        """In words, by the name of their bit."""
        tables = ((self.cfsr, _CFSR_BITS), (self.hfsr, _HFSR_BITS))
        return dict(cause for word, bits in tables for n, cause in bits.items() if word >> n & 1)


def fault_status(target: Target) -> FaultStatus:
    cfsr, hfsr, _, mmfar, bfar = struct.unpack("<5I", target.read(CFSR, 20))
    address = bfar if cfsr & _BFAR_VALID else mmfar if cfsr & _MMFAR_VALID else None
    return FaultStatus(cfsr, hfsr, address)
