"""The settings of a serial port."""

from __future__ import annotations

from typing import Literal

import attrs

from hilgate_sdk import Invalid, TransportConfig, field


@attrs.frozen(kw_only=True)
class SerialConfig(TransportConfig):
    device: str | None = field("The port, such as /dev/ttyACM0 or COM3.", None)
    serial_number: str | None = field("Finds the USB port under any name.", None)
    vid: int | None = field("Its USB vendor, as 0x0483.", None, minimum=0)
    pid: int | None = field("Its USB product.", None, minimum=0)
    usb_interface: int | None = field("Which port of a multi-port adapter.", None)
    baudrate: int = field("Bits per second.", 115200, minimum=1, maximum=10**9, editable=True)
    data_bits: int = field("Bits per character.", 8, minimum=5, maximum=8, editable=True)
    parity: Literal["none", "even", "odd", "mark", "space"] = field(
        "The parity bit.", "none", editable=True
    )
    stop_bits: float = field("1, 1.5 or 2.", 1, editable=True)
    flow_control: Literal["none", "rtscts", "xonxoff"] = field("The handshake.", "none")
    assert_dtr: bool = field("The level of DTR, set before opening.", True)
    assert_rts: bool = field("The level of RTS, set before opening.", True)
    write_pause_ms: float = field("The pause after each chunk.", 0, minimum=0, editable=True)
    write_chunk_bytes: int = field("The bytes between two pauses.", 1, minimum=1, editable=True)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.stop_bits not in (1, 1.5, 2):
            raise Invalid("must be 1, 1.5 or 2", "stop_bits")
        if self.device and ("://" in self.device or "\0" in self.device):
            raise Invalid("must name a port of this machine, such as /dev/ttyACM0", "device")

    @property
    def byte_s(self) -> float:
        """How long one byte is on the wire."""
        return (1 + self.data_bits + (self.parity != "none") + self.stop_bits) / self.baudrate
