"""The ST-Link server's protocol, which OpenOCD speaks with its `tcp` backend."""

import struct
import time

from hilgate_sim.board.chip import BusFault
from hilgate_sim.board.debug_probe import AccessPort, DebugProbe
from hilgate_sim.board.private_bus import AIRCR
from hilgate_sim.board.session import Reply, Session

REQUEST_SIZES = {0: 2, 1: 1, 2: 8, 3: 8, 4: 8, 5: 32, 6: 4}
READS, WRITES = {0x07: 4, 0x47: 2, 0x0C: 1}, {0x08: 4, 0x48: 2, 0x0D: 1}  # command: width


class StlinkSession(Session):
    DONE, BAD_PARAMETER, OPEN_ERROR = (struct.pack("<I", n) for n in (1, 0x1002, 0x1003))
    OK, FAULT, AP_FAULT = 0x80, 0x81, 0x11
    VID, PID = 0x0483, 0x374B

    def __init__(self, probe: DebugProbe) -> None:
        super().__init__()
        self.probe, self.chip = probe, probe.chip
        self.last_transfer = self.OK
        self.mode = 1

    def close(self) -> None:
        self.probe.release(self)

    def answer(self) -> Reply | None:
        if not self.buffer:
            return None
        kind = self.buffer[0]
        size = REQUEST_SIZES[kind]
        if kind == 5 and len(self.buffer) >= size and self.buffer[24] == 0:
            size += struct.unpack_from("<I", self.buffer, 28)[0]
        if len(self.buffer) < size:
            return None
        request = self._take(size)
        return Reply(self._usb(request) if kind == 5 else self._server(kind), kind == 5)

    def _server(self, kind: int) -> bytes:
        if kind == 6:  # server version
            return struct.pack("<4I", 2, 2, 1, 0)
        if kind == 1:  # number of probes
            return struct.pack("<I", 1)
        if kind == 2:  # probe description
            return self.DONE + struct.pack(
                "<I32sHHB", 1, self.probe.serial.encode(), self.VID, self.PID, 0
            )
        if kind == 3:  # open
            return (self.DONE if self.probe.claim(self) else self.OPEN_ERROR) + struct.pack("<I", 1)
        if kind == 4:  # close
            self.probe.release(self)
        return self.DONE

    def _usb(self, request: bytes) -> bytes:
        wanted = struct.unpack_from("<I", request, 28)[0] if request[24] else 0
        if self.probe.owner is not self:
            return self.BAD_PARAMETER + bytes(wanted)
        self.probe.hold_until = 0.0
        try:
            answer = self._command(request[8:24], request[32:])
        except BusFault:
            answer = bytes([self.AP_FAULT])
        return self.DONE + answer.ljust(wanted, b"\0")[:wanted]

    def _command(self, block: bytes, payload: bytes) -> bytes:
        if block[0] == 0xF1:  # V2J29M18: too old for batched transfers, new enough for DAP
            return struct.pack(">H", 2 << 12 | 29 << 6 | 18) + struct.pack(
                "<HH", self.VID, self.PID
            )
        if block[0] == 0xF5:
            return bytes([self.mode])
        if block[0] == 0xF7:  # target voltage, 3.3 V
            return struct.pack("<II", 1600, 2200 * self.chip.powered)
        if block[0] != 0xF2 or not self.chip.powered:
            return bytes([self.FAULT])
        code, core = block[1], self.chip.core
        if code in READS or code in WRITES:
            address, length = struct.unpack_from("<IH", block, 2)
            return self._transfer(code, address, length, payload)
        if code in (0x3B, 0x3E):  # status of the last transfer
            return bytes([self.last_transfer])
        value = 0
        if code in (0x30, 0x21):  # enter and leave SWD
            self.mode = 2 if code == 0x30 else 1
        elif code == 0x31:
            value = AccessPort.DPIDR
        elif code == 0x32:
            self.chip.reset()
        elif code == 0x33:
            value = core.get_register(block[2])
        elif code == 0x34:
            core.set_register(*struct.unpack_from("<BI", block, 2))
        elif code == 0x35:
            address, word = struct.unpack_from("<II", block, 2)
            self.chip.write32(address, word)
            if address == AIRCR:  # 0x32 follows at once: do not boot in between
                self.probe.hold_until = time.monotonic() + 0.1
        elif code == 0x36:
            value = self.chip.read32(*struct.unpack_from("<I", block, 2))
        elif code == 0x3C:  # NRST low, high or pulse
            self.probe.drive_reset(block[2] != 1)
            self.probe.drive_reset(block[2] == 0)
        elif code == 0x45:
            port, register = struct.unpack_from("<HH", block, 2)
            dap = self.probe.port
            value = dap.read_dp(register) if port == 0xFFFF else dap.read_ap(port, register)
        elif code == 0x46:
            port, register, word = struct.unpack_from("<HHI", block, 2)
            if port == 0xFFFF:
                self.probe.port.write_dp(register, word)
            else:
                self.probe.port.write_ap(port, register, word)
        elif code not in (0x43, 0x4B, 0x4C):  # clock, open AP, close AP
            return bytes([self.FAULT])
        return struct.pack("<II", self.OK, value)

    def _transfer(self, code: int, address: int, length: int, payload: bytes) -> bytes:
        self.last_transfer = self.OK
        try:
            if code in READS:
                return self.chip.read_memory(address, length, READS[code])
            self.chip.write_memory(address, payload, WRITES[code])
        except BusFault:
            self.last_transfer = self.AP_FAULT
        return b""
