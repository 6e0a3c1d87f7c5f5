"""A Cortex-M4 on Unicorn, plus the exceptions that Unicorn lacks.

There are no priorities, no nested interrupts and no floating-point frame.
"""

import struct
import time
from collections.abc import Callable, Iterable

import unicorn as uc
from unicorn import arm_const as arm

from hilgate_sim.board.counters import Counters
from hilgate_sim.board.systick import SysTick

PC, SP, LR, XPSR = arm.UC_ARM_REG_PC, arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR, arm.UC_ARM_REG_XPSR
MSP, PSP, CONTROL = arm.UC_ARM_REG_MSP, arm.UC_ARM_REG_PSP, arm.UC_ARM_REG_CONTROL
PRIMASK = arm.UC_ARM_REG_PRIMASK
GENERAL = [getattr(arm, f"UC_ARM_REG_R{n}") for n in range(13)]
STACKED = [*GENERAL[:4], GENERAL[12], LR, PC, XPSR]
SPECIAL = [PRIMASK, arm.UC_ARM_REG_BASEPRI, arm.UC_ARM_REG_FAULTMASK, CONTROL]
SELECTORS = {  # as DCRSR numbers them
    **dict(enumerate([*GENERAL, SP, LR, PC, XPSR, MSP, PSP])),
    0x21: arm.UC_ARM_REG_FPSCR,
    **{0x40 + n: getattr(arm, f"UC_ARM_REG_S{n}") for n in range(32)},
}
SELECT_PC, SELECT_SPECIAL = 15, 0x14

SYSTEM_CONTROL, ISER, VTOR = 0xE000E000, 0xE000E100, 0xE000ED08
CFSR, HFSR, DFSR, BFAR, DEMCR = 0xE000ED28, 0xE000ED2C, 0xE000ED30, 0xE000ED38, 0xE000EDFC
CATCH_RESET, CATCH_HARDFAULT = 1, 1 << 10  # DEMCR
BY_REQUEST, BY_BREAKPOINT, BY_VECTOR_CATCH = 1, 2, 8  # DFSR
FORCED, DEBUGEVT = 1 << 30, 1 << 31  # HFSR
IACCVIOL, IBUSERR, PRECISERR, UNSTKERR, STKERR = 1, 1 << 8, 1 << 9, 1 << 11, 1 << 12  # CFSR
BFARVALID, UNDEFINSTR, INVSTATE, UNALIGNED = 1 << 15, 1 << 16, 1 << 17, 1 << 24

HARDFAULT, SVCALL, PENDSV, SYSTICK = 3, 11, 14, 15
TRAP_SVC, TRAP_FETCH, TRAP_DATA, TRAP_BKPT, TRAP_RETURN = 2, 3, 4, 7, 8  # Unicorn's numbers
THUMB = 1 << 24
WFI, WFE, YIELD = b"\x30\xbf", b"\x20\xbf", b"\x10\xbf"
UNMASK_STEPS = 16  # how soon after a WFI firmware is expected to unmask what woke it


class Core:
    def __init__(
        self,
        counters: Counters,
        system_reset: Callable[[], None],
        raised_irqs: Callable[[], Iterable[int]],
    ) -> None:
        self._counters, self._system_reset, self._raised_irqs = counters, system_reset, raised_irqs
        self.uc = uc.Uc(uc.UC_ARCH_ARM, uc.UC_MODE_THUMB | uc.UC_MODE_MCLASS)
        self.uc.ctl_set_cpu_model(arm.UC_CPU_ARM_CORTEX_M4)
        self.uc.hook_add(uc.UC_HOOK_INTR, self._on_trap)
        self.uc.hook_add(uc.UC_HOOK_MEM_UNMAPPED, self._on_unmapped)
        self._power_on_state = self.uc.context_save()
        self._breakpoint_hooks: dict[int, int] = {}
        self.words: dict[int, int] = {}  # the private bus's registers
        self.systick = SysTick()
        self.pending: set[int] = set()
        self.debug_enabled = self.halted = self.locked_up = self.asleep = False
        self.code_changed = self.reset_seen = False
        self._executing = self._booting = self._reset_requested = False
        self.trap: int | None = None
        self.bad_address = 0
        self.started_at = 0.0

    @property
    def exception(self) -> int:
        """The number of the exception that is being handled, or 0."""
        return int(self.uc.reg_read(XPSR) & 0x1FF)

    # Running

    def reset(self) -> None:
        self.uc.context_restore(self._power_on_state)
        # The debug registers survive a system reset.
        self.words = {a: v for a, v in self.words.items() if not SYSTEM_CONTROL <= a < DFSR}
        stack, entry = struct.unpack("<II", self.uc.mem_read(0, 8))
        self.uc.reg_write(SP, stack & ~3)
        self.uc.reg_write(LR, 0xFFFFFFFF)
        self.uc.reg_write(PC, entry)
        self.uc.reg_write(XPSR, THUMB if entry & 1 else 0)
        self.halted = self.locked_up = self.asleep = self._reset_requested = False
        self.reset_seen = self._booting = True
        self.pending, self.systick = set(), SysTick()
        self._counters.resets += 1
        self._catch(CATCH_RESET)
        self.started_at = time.monotonic()

    def request_reset(self) -> None:
        self._reset_requested = True
        if not self._executing:
            self._system_reset()

    def halt(self, reason: int) -> None:
        self.halted, self.locked_up = True, False
        self._set_bits(DFSR, reason)

    def request_halt(self) -> None:
        if not self.halted:
            self._counters.halts += 1
            self.halt(BY_REQUEST)

    def resume(self) -> None:
        self.halted = self.asleep = False
        self.systick.restart()  # it stands still while the core is halted
        self.started_at = time.monotonic()

    def run(self, instructions: int) -> None:
        """Execute one slice. It ends early at a trap, a fault or a WFI."""
        # The main program gets a slice between two ticks, however late they are.
        between = self.trap == TRAP_RETURN or SYSTICK in self.pending
        if not between and self.systick.fires():
            self.pending.add(SYSTICK)
        # Interrupts are taken between slices, and `cpsid; wfi; cpsie` allows them only briefly.
        for _ in range(UNMASK_STEPS if self.asleep and self._waiting() else 0):
            if self.uc.reg_read(PRIMASK):
                self.step(1)
            if self.halted or self.locked_up:
                return
        if (waiting := self._waiting()) and not self.uc.reg_read(PRIMASK):
            self.pending.discard(min(waiting))
            self._enter(min(waiting))
        if not self.locked_up:
            self.step(instructions)

    def step(self, instructions: int) -> None:
        """Execute without taking an interrupt."""
        if self._booting:
            self._booting = False
            self._counters.boots += 1
        if self.code_changed:
            self.code_changed = False
            self.uc.ctl_flush_tb()
        self.trap, self.asleep = None, False
        if not self.uc.reg_read(XPSR) & THUMB:
            self._fault(INVSTATE)
            return
        self._executing = True
        try:
            self.uc.emu_start(self.uc.reg_read(PC) | 1, 0xFFFFFFFF, count=instructions)
        except uc.UcError as error:
            self._on_error(error.errno)
        else:
            self._after_slice()
        finally:
            self._executing = False
        if self._reset_requested:
            self._system_reset()

    @property
    def breakpoints(self) -> set[int]:
        return set(self._breakpoint_hooks)

    def place_breakpoints(self, addresses: set[int]) -> None:
        for address in addresses ^ self.breakpoints:
            self.code_changed = True  # hooks are compiled into translated blocks
            if address in addresses:
                self._breakpoint_hooks[address] = self.uc.hook_add(
                    uc.UC_HOOK_CODE, self._on_breakpoint, begin=address, end=address
                )
            else:
                self.uc.hook_del(self._breakpoint_hooks.pop(address))

    def _on_trap(self, _uc: object, number: int, _data: object) -> None:
        self.trap = number
        self.uc.emu_stop()

    def _on_breakpoint(self, *_: object) -> None:
        self._on_trap(None, TRAP_BKPT, None)

    def _on_unmapped(self, _uc: object, _access: int, address: int, *_: object) -> bool:
        self.bad_address = address
        return False

    def _previous_halfword(self) -> bytes:
        try:
            return bytes(self.uc.mem_read(self.uc.reg_read(PC) - 2, 2))
        except uc.UcError:
            return b""

    def _after_slice(self) -> None:
        if self.trap is None:
            self.asleep = self._previous_halfword() == WFI
        elif self.trap == TRAP_BKPT and self.debug_enabled:
            self._counters.breakpoint_hits += 1
            self.halt(BY_BREAKPOINT)
        elif self.trap == TRAP_BKPT:
            self._fault(0, DEBUGEVT)
        elif self.trap == TRAP_SVC:
            self._enter(SVCALL)
        elif self.trap == TRAP_RETURN and self.exception:
            self._leave()
        else:
            causes = {TRAP_FETCH: IACCVIOL, TRAP_RETURN: IACCVIOL, TRAP_DATA: UNALIGNED}
            self._fault(causes.get(self.trap, UNDEFINSTR))

    def _on_error(self, errno: int) -> None:
        if errno in (uc.UC_ERR_FETCH_UNMAPPED, uc.UC_ERR_FETCH_PROT):
            self._fault(IBUSERR)
        elif errno != uc.UC_ERR_INSN_INVALID:
            self.words[BFAR] = self.bad_address
            self._fault(PRECISERR | BFARVALID)
        elif self._previous_halfword() not in (WFE, YIELD):  # Unicorn rejects these two hints
            self._fault(UNDEFINSTR if self.uc.reg_read(XPSR) & THUMB else INVSTATE)

    # Exceptions

    @property
    def idle(self) -> bool:
        return self.asleep and not self._waiting()

    def _waiting(self) -> set[int]:
        """The exceptions that only PRIMASK can hold back."""
        raised = self._raised_irqs()
        enabled = {16 + n for n in raised if self.words.get(ISER + n // 32 * 4, 0) >> n % 32 & 1}
        waiting = self.pending | enabled
        return set() if waiting and self.exception else waiting

    def _set_bits(self, address: int, bits: int) -> None:
        self.words[address] = self.words.get(address, 0) | bits

    def _catch(self, vector: int) -> None:
        if self.debug_enabled and self.words.get(DEMCR, 0) & vector:
            self.halt(BY_VECTOR_CATCH)

    def _fault(self, cause: int, escalation: int = FORCED) -> None:
        self._counters.faults += 1
        self._set_bits(CFSR, cause)
        self._set_bits(HFSR, escalation)
        if self.exception == HARDFAULT:
            self.locked_up = True
        else:
            self._enter(HARDFAULT)
            self._catch(CATCH_HARDFAULT)

    def _enter(self, number: int) -> None:
        frame = [self.uc.reg_read(register) for register in STACKED]
        control, stack = self.uc.reg_read(CONTROL), self.uc.reg_read(SP)
        link = 0xFFFFFFF1 if self.exception else 0xFFFFFFFD if control & 2 else 0xFFFFFFF9
        frame[7] |= (stack & 4) << 7  # remember the alignment padding
        stack = (stack - 32) & 0xFFFFFFF8
        if not self._push(stack, frame):
            self._set_bits(CFSR, STKERR)
            self._set_bits(HFSR, FORCED)
            number = HARDFAULT
        try:
            vector = self.uc.mem_read(self.words.get(VTOR, 0) + 4 * number, 4)
        except uc.UcError:
            self.locked_up = True
            return
        self.uc.reg_write(SP, stack)
        self.uc.reg_write(PC, int.from_bytes(vector, "little"))
        self.uc.reg_write(XPSR, (THUMB if vector[0] & 1 else 0) | number)
        self.uc.reg_write(CONTROL, control & ~2)
        self.uc.reg_write(LR, link)

    def _push(self, stack: int, frame: list[int]) -> bool:
        if stack >> 29 != 1:  # outside the SRAM region; mem_write would even change flash
            return False
        try:
            self.uc.mem_write(stack, struct.pack("<8I", *frame))
        except uc.UcError:
            return False
        return True

    def _leave(self) -> None:
        on_process_stack = self.uc.reg_read(PC) & 4
        pointer = PSP if on_process_stack else MSP
        stack = self.uc.reg_read(pointer)
        try:
            frame = list(struct.unpack("<8I", self.uc.mem_read(stack, 32)))
        except uc.UcError:
            self._fault(UNSTKERR)
            return
        self.uc.reg_write(pointer, stack + 32 + (frame[7] >> 7 & 4))
        frame[6] |= 1
        frame[7] &= ~(1 << 9)
        for register, value in zip(STACKED, frame, strict=True):
            self.uc.reg_write(register, value)
        if on_process_stack:
            self.uc.reg_write(CONTROL, self.uc.reg_read(CONTROL) | 2)

    # Core registers, numbered as in DCRSR

    def get_register(self, selector: int) -> int:
        if selector == SELECT_SPECIAL:
            return int.from_bytes(bytes(self.uc.reg_read(r) & 0xFF for r in SPECIAL), "little")
        return int(self.uc.reg_read(SELECTORS[selector])) if selector in SELECTORS else 0

    def set_register(self, selector: int, value: int) -> None:
        if not self.halted:  # OpenOCD's `reset run` may write a stale PC to a core that runs
            return
        if selector == SELECT_SPECIAL:
            for register, byte in zip(SPECIAL, value.to_bytes(4, "little"), strict=True):
                self.uc.reg_write(register, byte)
        elif selector == SELECT_PC:  # Unicorn takes the Thumb bit from bit 0 of every PC write
            self.uc.reg_write(PC, value & ~1 | bool(self.uc.reg_read(XPSR) & THUMB))
        elif selector in SELECTORS:
            self.uc.reg_write(SELECTORS[selector], value)
