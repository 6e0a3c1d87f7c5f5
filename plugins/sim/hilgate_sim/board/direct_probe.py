"""The probe as the `sim` backend drives it: one request for each whole action."""

from hilgate_sim.board.chip import BusFault
from hilgate_sim.board.cortex_m import BY_VECTOR_CATCH, SELECT_PC, SELECT_SPECIAL
from hilgate_sim.board.debug_probe import DebugProbe
from hilgate_sim.board.layout import FLASH, FLASH_SIZE, SECTORS, SRAM
from hilgate_sim.board.private_bus import BREAKPOINTS
from hilgate_sim.board.protocol import Refusal

WHOLE = [*(f"r{n}" for n in range(13)), "sp", "lr", "pc", "xpsr", "msp", "psp"]
BYTES = ["primask", "basepri", "faultmask", "control"]
REGISTERS = {  # name: selector, shift, mask
    **{name: (n, 0, 0xFFFFFFFF) for n, name in enumerate(WHOLE)},
    **{f"r{n}": (n, 0, 0xFFFFFFFF) for n in (13, 14, 15)},
    **{name: (SELECT_SPECIAL, 8 * n, 0xFF) for n, name in enumerate(BYTES)},
    **{f"s{n}": (0x40 + n, 0, 0xFFFFFFFF) for n in range(32)},
    "fpscr": (0x21, 0, 0xFFFFFFFF),
}
CODE_END = 0x20000000  # the breakpoint unit sees only the code region
LARGEST_MEMORY = 1 << 20


class DirectProbe:
    """Each public method is a request."""

    def __init__(self, probe: DebugProbe) -> None:
        self._chip, self._core = probe.chip, probe.chip.core

    def state(self) -> str:
        return "halted" if self._core.halted else "running"

    def reset(self, halt: bool) -> None:
        self._chip.reset()
        if halt:
            self._core.debug_enabled = True
            self._core.halt(BY_VECTOR_CATCH)
        elif self._core.halted:  # another debugger left its vector catch on
            self._core.resume()

    def halt(self) -> None:
        self._core.debug_enabled = True
        self._core.request_halt()

    def resume(self) -> None:
        core = self._core
        if core.halted:
            core.resume()
            if core.get_register(SELECT_PC) in (breakpoints := core.breakpoints):
                core.place_breakpoints(set())
                core.step(1)
                core.place_breakpoints(breakpoints)

    def read_memory(self, address: int, size: int) -> str:
        try:
            if size > LARGEST_MEMORY:
                raise BusFault(address)
            return self._chip.read_memory(address, size, _width(address, size)).hex()
        except BusFault:
            summary = f"Cannot read {size} bytes at {address:#010x}: no memory is there."
            raise Refusal("memory_access_failed", summary) from None

    def write_memory(self, address: int, text: str) -> None:
        data = bytes.fromhex(text)
        try:
            if address < SRAM:  # flash would drop the write without a word
                raise BusFault(address)
            self._chip.write_memory(address, data, _width(address, len(data)))
        except BusFault:
            summary = f"Cannot write {len(data)} bytes at {address:#010x}: no RAM is there."
            raise Refusal("memory_access_failed", summary) from None

    def read_registers(self, names: list[str]) -> dict[str, int]:
        places = {name: self._register(name) for name in names}
        read = self._core.get_register
        return {name: read(at) >> shift & mask for name, (at, shift, mask) in places.items()}

    def write_register(self, name: str, value: int) -> None:
        selector, shift, mask = self._register(name)
        others = self._core.get_register(selector) & ~(mask << shift)
        self._core.set_register(selector, others | (value & mask) << shift)

    def set_breakpoint(self, address: int) -> None:
        if address >= CODE_END:
            raise Refusal("breakpoint_failed", f"{address:#010x} is outside the code region.")
        if len(wanted := self._core.breakpoints | {address & ~1}) > BREAKPOINTS:
            raise Refusal(
                "breakpoint_failed", f"All {BREAKPOINTS} hardware breakpoints are in use."
            )
        self._core.debug_enabled = True
        self._core.place_breakpoints(wanted)

    def clear_breakpoint(self, address: int) -> None:
        self._core.place_breakpoints(self._core.breakpoints - {address & ~1})

    def program(self, segments: list[tuple[int, str]]) -> None:
        flash = self._chip.flash
        parts = [(address - FLASH, bytes.fromhex(text)) for address, text in segments if text]
        if any(not 0 <= offset <= FLASH_SIZE - len(data) for offset, data in parts):
            raise Refusal("flash_failed", "Only the simulated board's main flash can be written.")
        touched = [
            n
            for n in range(len(SECTORS))
            for at, data in parts
            if at < sum(SECTORS[: n + 1]) and at + len(data) > sum(SECTORS[:n])
        ]
        if not all(map(flash.writable, touched)):
            raise Refusal("flash_failed", "A sector that the image needs is write-protected.")
        for sector in set(touched):
            flash.erase_sector(sector)
        for offset, data in parts:
            flash.program(offset, data)

    def _register(self, name: str) -> tuple[int, int, int]:
        if not self._core.halted:
            raise Refusal("target_running", "The core is running, so its registers are closed.")
        if name not in REGISTERS:
            raise Refusal("register_not_found", f"A Cortex-M4 has no register {name}.")
        return REGISTERS[name]


def _width(address: int, size: int) -> int:
    return next(width for width in (4, 2, 1) if not (address | size) % width)
