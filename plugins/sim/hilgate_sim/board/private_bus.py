"""The core's registers at 0xE0000000: system control, the NVIC, halting debug and breakpoints."""

from hilgate_sim.board import systick
from hilgate_sim.board.cortex_m import BY_REQUEST, CFSR, DFSR, HFSR, ISER, PENDSV, Core

DWT_CTRL, FP_CTRL, FP_COMP = 0xE0001000, 0xE0002000, 0xE0002008
ICER, ICSR, AIRCR = 0xE000E180, 0xE000ED04, 0xE000ED0C
DHCSR, DCRSR, DCRDR = 0xE000EDF0, 0xE000EDF4, 0xE000EDF8
DBGMCU_IDCODE, ROM_TABLE = 0xE0042000, 0xE00FF000
C_DEBUGEN, C_HALT, C_STEP, C_MASKINTS = 1, 2, 4, 8
S_REGRDY, S_HALT, S_LOCKUP, S_RETIRE, S_RESET = 1 << 16, 1 << 17, 1 << 19, 1 << 24, 1 << 25
BREAKPOINTS = 6


def _identity(base: int, component_class: int, part: int, designer: int) -> dict[int, int]:
    """The CoreSight PIDR and CIDR words at the top of one 4K component."""
    pidr = part | (designer & 0x7F) << 12 | 1 << 19
    cidr = 0xB105000D | component_class << 12
    words = {base + 0xFD0: designer >> 8}
    for n in range(4):
        words[base + 0xFE0 + 4 * n] = pidr >> 8 * n & 0xFF
        words[base + 0xFF0 + 4 * n] = cidr >> 8 * n & 0xFF
    return words


def _constants() -> dict[int, int]:
    words = {
        0xE000ED00: 0x410FC241,  # CPUID
        0xE000EF40: 0x10110021,  # MVFR0
        0xE000EF44: 0x11000011,  # MVFR1
        AIRCR: 0xFA050000,
        DWT_CTRL: 0,  # no watchpoints
        DBGMCU_IDCODE: 0x10006421,
        **_identity(ROM_TABLE, 0x1, 0x421, 0x020),
    }
    for n, (base, part) in enumerate([(0xE000E000, 0x00C), (DWT_CTRL, 0x002), (FP_CTRL, 0x003)]):
        words[ROM_TABLE + 4 * n] = (base - ROM_TABLE) & 0xFFFFFFFF | 3
        words.update(_identity(base, 0xE, part, 0x43B))
    return words


CONSTANTS = _constants()


class PrivateBus:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._stepping = 0  # DHCSR's C_STEP and C_MASKINTS

    def held(self, address: int) -> int:
        return 0 if address in (CFSR, HFSR, DFSR) else self._core.words.get(address, 0)

    def read(self, address: int) -> int:
        core = self._core
        if address == DHCSR:
            state = S_HALT | C_HALT if core.halted else S_LOCKUP if core.locked_up else S_RETIRE
            was_reset, core.reset_seen = core.reset_seen, False
            return core.debug_enabled | self._stepping | S_REGRDY | state | was_reset * S_RESET
        if address == FP_CTRL:
            return self.held(address) & 1 | BREAKPOINTS << 4
        if address == ICSR:
            return core.exception
        if systick.CSR <= address <= systick.CVR:
            return core.systick.read(address)
        return CONSTANTS.get(address, core.words.get(address, 0))

    def write(self, address: int, value: int) -> None:
        core, words = self._core, self._core.words
        if address == DHCSR:
            if value >> 16 == 0xA05F:
                self._control_debug(value)
        elif address == DCRSR:
            if value & 1 << 16:
                core.set_register(value & 0x7F, self.held(DCRDR))
            else:
                words[DCRDR] = core.get_register(value & 0x7F)
        elif address == AIRCR:
            if value >> 16 == 0x05FA and value & 5:
                core.request_reset()
        elif address == ICSR:
            if value & 1 << 28:
                core.pending.add(PENDSV)
        elif address in (CFSR, HFSR, DFSR):
            words[address] = words.get(address, 0) & ~value
        elif ISER <= address < ISER + 32:
            words[address] = self.held(address) | value
        elif ICER <= address < ICER + 32:
            words[address - 0x80] = self.held(address - 0x80) & ~value
        elif systick.CSR <= address <= systick.CVR:
            core.systick.write(address, value)
        elif address != FP_CTRL or value & 2:
            words[address] = value
            if FP_CTRL <= address < FP_COMP + 4 * BREAKPOINTS:
                core.place_breakpoints(self._breakpoints())

    def _control_debug(self, value: int) -> None:
        core = self._core
        core.debug_enabled = bool(value & C_DEBUGEN)
        self._stepping = value & (C_STEP | C_MASKINTS)
        if core.debug_enabled and value & C_HALT:
            core.request_halt()
        elif core.halted:
            core.resume()
            if core.debug_enabled and value & C_STEP:
                core.step(1)
                core.halt(BY_REQUEST)

    def _breakpoints(self) -> set[int]:
        enabled = BREAKPOINTS if self.held(FP_CTRL) & 1 else 0
        comparators = [self.held(FP_COMP + 4 * n) for n in range(enabled)]
        return {
            (comparator & 0x1FFFFFFC) + 2 * half
            for comparator in comparators
            for half in range(2)
            if comparator & 1 and comparator >> 30 + half & 1
        }
