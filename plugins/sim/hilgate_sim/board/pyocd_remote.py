"""The protocol of pyOCD's `remote:` probes."""

import json
import struct
from collections.abc import Callable

from hilgate_sim.board.chip import BusFault
from hilgate_sim.board.debug_probe import DebugProbe
from hilgate_sim.board.session import Reply, Session

PROPERTIES = {
    "vendor_name": "hilgate",
    "product_name": "simulated probe",
    "supported_wire_protocols": ["DEFAULT", "SWD"],
    "wire_protocol": "SWD",
    "capabilities": ["MANAGED_AP_SELECTION", "MANAGED_DPBANKSEL"],
}
HOST_ONLY = {"hello", "readprop", "lock", "unlock", "flush", "get_memory_interface_for_ap"}
PROBE_ERROR, TRANSFER_FAULT = 3, 12


class PyocdSession(Session):
    def __init__(self, probe: DebugProbe) -> None:
        super().__init__()
        self.probe = probe
        chip, dap = probe.chip, probe.port
        self.requests: dict[str, Callable[..., object]] = {
            **dict.fromkeys(
                ("hello", "open", "lock", "unlock", "flush", "connect", "disconnect", "set_clock"),
                lambda *_: None,
            ),
            "readprop": PROPERTIES.get,
            "close": self.close,
            "reset": chip.reset,
            "assert_reset": probe.drive_reset,
            "is_reset_asserted": lambda: probe.in_reset,
            "read_dp": dap.read_dp,
            "write_dp": dap.write_dp,
            "read_ap": lambda address: dap.read_ap(address >> 24, address & 0xFF),
            "write_ap": lambda address, value: dap.write_ap(address >> 24, address & 0xFF, value),
            "get_memory_interface_for_ap": lambda _version, address: 0 if address == 0 else None,
            "read_mem": lambda _, at, bits: int.from_bytes(
                chip.read_memory(at, bits // 8, bits // 8), "little"
            ),
            "write_mem": lambda _, at, value, bits: chip.write_memory(
                at, (value % (1 << bits)).to_bytes(bits // 8, "little"), bits // 8
            ),
            "read_block32": lambda _, at, count: struct.unpack(
                f"<{count}I", chip.read_memory(at, 4 * count)
            ),
            "write_block32": lambda _, at, words: chip.write_memory(
                at, struct.pack(f"<{len(words)}I", *words)
            ),
            "read_block8": lambda _, at, count: list(chip.read_memory(at, count, 1)),
            "write_block8": lambda _, at, data: chip.write_memory(at, bytes(data), 1),
        }

    def close(self) -> None:
        self.probe.release(self)

    def answer(self) -> Reply | None:
        if (line := self._take_line()) is None:
            return None
        request = json.loads(line)
        name, reply = request["request"], {"id": request["id"], "status": 0}
        if name not in self.requests:
            reply.update(status=PROBE_ERROR, error=f"unsupported request {name}")
        elif name not in HOST_ONLY and name != "close" and not self.probe.claim(self):
            reply.update(status=PROBE_ERROR, error="probe is in use")
        elif name not in HOST_ONLY and name != "close" and not self.probe.chip.powered:
            reply.update(status=PROBE_ERROR, error="no ACK received")
        else:
            try:
                reply["result"] = self.requests[name](*request.get("arguments", ()))
            except BusFault as fault:
                reply.update(status=TRANSFER_FAULT, error=f"bus fault at {fault.args[0]:#010x}")
        return Reply(json.dumps(reply).encode() + b"\n", name not in HOST_ONLY)
