"""Moving bytes through a serial port."""

from __future__ import annotations

import contextlib
import errno
import os
import select
import socket
import struct
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hilgate_sdk import Expired, Found, HilError, Host, Transport
from hilgate_sdk.ports import Lookback, port_key
from hilgate_serial import finding
from hilgate_serial.settings import SerialConfig

if TYPE_CHECKING:
    import serial

READ_BYTES = 1 << 16
MAX_STALE_READS = 64
WINDOWS_BUFFER_BYTES = 1 << 20
_FTDI, _FTDI_LATENCY_MS = 0x0403, 16
_TIOCGICOUNT = 0x545D
_COUNTERS = struct.Struct("20i")  # Linux's serial_icounter_struct


class SerialPort(Transport, Lookback):
    config_class = SerialConfig
    config: SerialConfig
    _port: serial.Serial

    def __init__(self, config: Any, host: Host) -> None:
        super().__init__(config, host)
        self._opened = contextlib.ExitStack()
        self._path: str | None = None
        self._usb: finding.Attached | None = None  # what a reopening must find again

    @classmethod
    def discover(cls) -> Sequence[Found]:
        ports = finding.attached()
        serials = [port.serial_number for port in ports]
        found = []
        for port in ports:
            settings: dict[str, Any] = {"device": port.path}
            if port.serial_number:
                settings["serial_number"] = port.serial_number
                if serials.count(port.serial_number) > 1:
                    settings["usb_interface"] = port.interface
            found.append(Found(port.description, settings, port.serial_number))
        return found

    def identity(self) -> str:
        return port_key(self._path or self._find())

    def _find(self) -> str:
        if self._usb is None:
            return finding.find(self.host.name, self.config, self.host.workspace)
        for port in finding.attached():
            if port.hardware == self._usb.hardware:
                return port.path
        summary = f"{self.host.name}: the USB device that was {self._usb.path} is not attached."
        raise HilError("com_port_open_failed", summary, ["Check its cable and its firmware."])

    def open(self) -> None:
        import serial

        config, path = self.config, self._find()
        port = serial.Serial(
            baudrate=config.baudrate,
            bytesize=config.data_bits,
            parity=config.parity[0].upper(),
            stopbits=config.stop_bits,
            rtscts=config.flow_control == "rtscts",
            xonxoff=config.flow_control == "xonxoff",
            timeout=0,
            write_timeout=config.timeout_s,
            exclusive=True,
        )
        port.port, port.dtr, port.rts = path, config.assert_dtr, config.assert_rts
        self._stale = b""
        # pyserial would flush the input unseen, and with it the start of the line in progress.
        vars(port)["_reset_input_buffer"] = lambda: self._discard(vars(port)["fd"])
        try:
            port.open()
        except Exception as error:  # termios.error is no OSError
            raise _not_opened(self.host.name, path, error) from None
        self._port, self._path = port, path
        self._opened.callback(port.close)
        if sys.platform == "win32":
            port.set_buffer_size(WINDOWS_BUFFER_BYTES)
        self._waker, self._woken = map(self._opened.enter_context, socket.socketpair())
        self._overruns = self._count_overruns()
        plain_pty = finding.is_pty(path) and not config.serial_number
        ports = [] if plain_pty else finding.attached()
        self._usb = next((p for p in ports if p.path == path and p.vid), None)
        self.reopens = self._usb is not None
        self.settle_ms = 0 if plain_pty else Transport.settle_ms + self._lag_ms()

    def _lag_ms(self) -> int:
        """How long bytes wait before USB's own delay: in the board's UART, and in an FTDI chip."""
        timer = _FTDI_LATENCY_MS if self._usb and self._usb.vid == _FTDI else 0
        return timer + int(2000 * self.config.byte_s)

    def _discard(self, descriptor: int) -> None:
        with contextlib.suppress(BlockingIOError):
            for _ in range(MAX_STALE_READS):
                if not (data := os.read(descriptor, READ_BYTES)):
                    return
                self._stale = self._stale[-READ_BYTES:] + data

    def before_opening(self) -> bytes:
        return self._stale

    def close(self) -> None:
        self._path = None
        self._opened.close()

    def read(self) -> bytes:
        try:
            data = self._port.read(READ_BYTES)
        except OSError as error:
            raise ConnectionError(f"{self._path} was disconnected") from error
        if data and self._overruns is not None:
            before, self._overruns = self._overruns, self._count_overruns()
            if self._overruns not in (before, None):
                self.host.lost(f"{self._path} overran its receive buffer")
        return data

    def _count_overruns(self) -> int | None:
        """None where the system's driver does not count them."""
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):
                raw = fcntl.ioctl(self._port.fileno(), _TIOCGICOUNT, bytes(_COUNTERS.size))
                counters = _COUNTERS.unpack(raw)
                return int(counters[7] + counters[10])  # in the UART, and in the kernel's buffer
        return None

    def wait(self, seconds: float) -> None:
        if sys.platform == "win32":
            super().wait(seconds)
        else:
            woken = self._woken.fileno()
            if woken in select.select([self._port.fileno(), woken], [], [], seconds)[0]:
                self._woken.recv(4096)

    def wake(self) -> None:
        self._usb = None  # the next session is for whatever the entry selects then
        self._waker.send(b"\0")

    def write(self, data: bytes) -> None:
        config, deadline = self.config, self.deadline
        size = config.write_chunk_bytes if config.write_pause_ms else len(data)
        written, waits = 0, deadline.slices(doing="The write")
        try:
            while written < len(data):
                chunk_end = min(len(data), written + size)
                while written < chunk_end:
                    written += self._offer(data[written:chunk_end], next(waits))
                if config.write_pause_ms:
                    deadline.sleep(size * config.byte_s + config.write_pause_ms / 1000)
            # A handshake can hold bytes back for ever, and closing the port would wait for them.
            while config.flow_control != "none" and self._port.out_waiting:
                deadline.sleep(0.002)
        except (Expired, OSError) as error:
            with contextlib.suppress(Exception):
                self._port.reset_output_buffer()  # or the rest would reach the board later
            summary = f"{self.host.name} took at most {written} of {len(data)} bytes: {error}"
            if isinstance(error, OSError):
                kind, hint = "serial_write_failed", "It was unplugged: check its cable."
            else:
                kind = "cancelled" if deadline.cancel.is_set() else "serial_write_incomplete"
                hint = "The board does not take data: check that it runs, and flow_control."
            raise HilError(kind, summary, [hint], bytes_written=written) from None

    def _offer(self, data: bytes, seconds: float) -> int:
        """Write what the port takes within about `seconds`."""
        if sys.platform == "win32":
            return self._port.write(data[: max(1, int(seconds / self.config.byte_s))]) or 0
        # pyserial's own write spins on a full buffer, and does not say how far it came.
        if select.select([], [self._port], [], seconds)[1]:
            with contextlib.suppress(BlockingIOError):
                return os.write(self._port.fileno(), data)
        return 0


def _not_opened(name: str, path: str, error: Exception) -> HilError:
    code = getattr(error, "errno", None)
    if code in (errno.EAGAIN, errno.EBUSY) or "PermissionError" in str(error):  # as Windows says it
        hint = "A terminal program or an IDE has it open: close it there."
        return HilError("com_port_busy", f"{name}: another program has {path}.", [hint])
    if code == errno.EACCES:
        hint = "This user may not use the port: join its group (dialout or uucp), and log in again."
    elif code == errno.ENOENT or "FileNotFoundError" in str(error):
        hint = "It is unplugged or has another name: `hilgate com-ports` lists what is attached."
    else:
        hint = "It is no serial port, or rejects these settings: check device, baudrate and parity."
    reason = os.strerror(code) if isinstance(code, int) else error
    return HilError("com_port_open_failed", f"{name}: cannot open {path}: {reason}.", [hint])
