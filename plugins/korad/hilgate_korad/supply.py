"""The Korad command set over a serial line, at 9600 8N1."""

from __future__ import annotations

import os
import re
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import attrs

from hilgate_sdk import HilError, LinkLost, field
from hilgate_sdk.ports import port_key, real_name
from hilgate_sdk.power import AdjustableConfig, AdjustableSupply, Channel
from hilgate_sdk.processes import in_workspace

if TYPE_CHECKING:
    import serial

OUTPUT_BIT = 1 << 6
NUMBER_BYTES = 5
REPLY_S = 1.0
QUIET_S = 0.05  # the unit drops a command that follows another without a pause


@attrs.frozen(kw_only=True)
class KoradConfig(AdjustableConfig):
    device: str = field("The supply's serial port.")
    idn_serial: str | None = field("If set, the serial number that the unit must report.", None)
    serial_number: str | None = field("If set, the USB serial number that its port has.", None)


class Ka3005p(AdjustableSupply):
    config_class = KoradConfig
    config: KoradConfig
    voltage_step, current_step = Decimal("0.01"), Decimal("0.001")
    terminator: ClassVar[bytes] = b""
    _port: serial.Serial | None = None

    def identity(self) -> str:
        return port_key(self.config.device)

    def open(self) -> None:
        import serial

        try:
            self._port = serial.Serial(
                self._checked_port(), 9600, timeout=QUIET_S, write_timeout=REPLY_S, exclusive=True
            )
        except serial.SerialException as error:
            hint = "The supply is off or unplugged, or another program has its port: check both."
            raise HilError("com_port_open_failed", f"{self.host.name}: {error}", [hint]) from None
        name = self._ask("*IDN?", 1).decode(errors="replace").strip()
        wanted = self.config.idn_serial
        if "3005P" not in name.upper() or wanted not in (None, name.partition("SN:")[2]):
            raise self._another_unit(f"answers {name!r}")

    def _checked_port(self) -> str:
        from serial.tools.list_ports import comports

        device, wanted = self.config.device, self.config.serial_number
        path, port = Path(device).expanduser(), real_name(device)
        # Whoever can write in the workspace could point a link there at another supply.
        relative = os.name != "nt" and not path.is_absolute()
        if relative or (path.is_absolute() and in_workspace(path, self.host.workspace)):
            summary = f"{self.host.name}: {device} must be an absolute path outside the workspace."
            raise HilError("config_invalid", summary, ["Name the port itself, as /dev/ttyACM0."])
        if wanted and port not in (
            real_name(each.device)
            for each in comports()
            if (each.serial_number or "").upper() == wanted.upper()
        ):
            raise self._another_unit(f"is not the USB port {wanted}")
        return port

    def _another_unit(self, sign: str) -> HilError:
        summary = f"{self.config.device} {sign}, so it is not the configured supply."
        hint = (
            "It is unplugged, or the ports were renumbered: ask the operator to check its device."
        )
        return HilError("power_supply_identity_mismatch", summary, [hint])

    def close(self) -> None:
        if self._port:
            self._port.close()

    def read_channel(self, channel: int) -> Channel:
        return Channel(
            output_on=bool(self._ask("STATUS?", 1)[0] & OUTPUT_BIT),
            set_voltage_v=self._number(f"VSET{channel}?"),
            set_current_a=self._number(f"ISET{channel}?"),
            measured_voltage_v=self._number(f"VOUT{channel}?"),
            measured_current_a=self._number(f"IOUT{channel}?"),
        )

    def switch(self, channel: int, on: bool) -> None:
        self._ask(f"OUT{on:d}", 0)

    def set_voltage(self, channel: int, volts: Decimal) -> None:
        self._ask(f"VSET{channel}:{volts:05.2f}", 0)

    def set_current(self, channel: int, amperes: Decimal) -> None:
        self._ask(f"ISET{channel}:{amperes:.3f}", 0)

    def _number(self, query: str) -> Decimal:
        # Some firmware adds a stray sixth byte.
        reply = self._ask(query, NUMBER_BYTES)[:NUMBER_BYTES]
        if not re.fullmatch(rb"\d+\.\d+", reply):
            raise self._no_reply(f"answered {query} with {reply!r}")
        return Decimal(reply.decode())

    def _ask(self, command: str, least: int) -> bytes:
        """Send a command, and return all that comes until the line falls quiet."""
        if self._port is None:
            raise self._no_reply("is not open")
        self._port.write(command.encode() + self.terminator)
        reply = b""
        for _ in self.deadline.slices(REPLY_S, f"Talking to {self.host.name}"):
            byte = self._port.read(1)
            reply += byte
            if len(reply) >= least and (
                not byte or (len(reply) > least and byte == self.terminator)
            ):
                return reply
        raise self._no_reply(f"did not answer {command}")

    def _no_reply(self, what: str) -> LinkLost:
        hint = "It is off, or of the other model: check it, and try plugin rs3005p or ka3005p."
        return LinkLost("power_supply_no_reply", f"{self.host.name} {what}.", [hint])


class Rs3005p(Ka3005p):
    """The same commands and replies, each ended by a newline."""

    terminator = b"\n"
