"""The debug probe, as all of its protocols share it."""

from hilgate_sim.board.chip import Chip
from hilgate_sim.board.private_bus import ROM_TABLE


class DebugProbe:
    """Like a USB probe, it has one owner at a time."""

    def __init__(self, chip: Chip, serial: str) -> None:
        self.chip, self.serial, self.port = chip, serial, AccessPort(chip)
        self.owner: object = None
        self.in_reset = False
        self.hold_until = 0.0  # the core does not run before this

    def claim(self, session: object) -> bool:
        if self.owner is None:
            self.owner = session
            self.chip.counters.connections += 1
        elif self.owner is not session:
            self.chip.counters.connections_refused += 1
        return self.owner is session

    def release(self, session: object) -> None:
        if self.owner is session:
            self.owner = None
            self.drive_reset(False)

    def drive_reset(self, asserted: bool) -> None:
        if self.in_reset and not asserted:
            self.chip.reset()
        self.in_reset = asserted


class AccessPort:
    """An ADIv5 SW-DP with one AHB MEM-AP. Reads are not posted: both probes hide that."""

    DPIDR = 0x2BA01477
    CSW, TAR, DRW, BASE, IDR = 0x00, 0x04, 0x0C, 0xF8, 0xFC

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.control = self.tar = 0
        self.csw = 0x23000042

    def read_dp(self, register: int) -> int:
        power_acks = (self.control & 0x50000000) << 1
        return {0: self.DPIDR, 4: self.control | power_acks}.get(register & 0xC, 0)

    def write_dp(self, register: int, value: int) -> None:
        if register & 0xC == 4:
            self.control = value & 0x54000F0D

    def read_ap(self, port: int, register: int) -> int:
        if port != 0:
            return 0
        if self.DRW <= register < 0x20:
            address, width = self._next_access(register)
            return int.from_bytes(self.chip.read_memory(address, width, width), "little") << 8 * (
                address & 3
            )
        return {
            self.CSW: self.csw,
            self.TAR: self.tar,
            self.BASE: ROM_TABLE | 3,
            self.IDR: 0x24770011,
        }.get(register, 0)

    def write_ap(self, port: int, register: int, value: int) -> None:
        if port != 0:
            return
        if register == self.CSW:
            self.csw = value & 0xFF000013 | 0x40  # packed transfers are not offered
        elif register == self.TAR:
            self.tar = value
        elif self.DRW <= register < 0x20:
            address, width = self._next_access(register)
            self.chip.write_memory(
                address, value.to_bytes(4, "little")[address & 3 :][:width], width
            )

    def _next_access(self, register: int) -> tuple[int, int]:
        if register != self.DRW:
            return self.tar & ~0xF | register & 0xC, 4
        width = 1 << min(self.csw & 3, 2)
        address = self.tar & -width
        if self.csw & 0x10:
            self.tar = self.tar & ~0xFFF | (self.tar + width) & 0xFFF
        return address, width
