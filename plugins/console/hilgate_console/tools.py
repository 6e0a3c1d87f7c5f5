"""The tools for a port: list, start, stop, write and read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from hilgate_console.arguments import PORT, WRITE, Message, OnPort
from hilgate_console.comparator import Comparator
from hilgate_sdk import Call, Command, Device, Invalid, Result, Transport, field, operation
from hilgate_sdk.sessions import CaptureSession, already_open

if TYPE_CHECKING:
    from hilgate_console.session import Console

READ_BYTES = 1 << 16
MAX_READ_BYTES = 1 << 24
MAX_WAIT_S = 60.0
UNTIL_WAIT_S = 10.0


@operation(command=Command("com-ports", "hilgate com-ports"))
def com_ports_list(call: Call, _arguments: object) -> Result:
    """List the configured serial ports, and those attached to this machine."""
    sessions, ports = call.sessions(), {}
    for name, entry in call.config.devices.items():
        if issubclass(entry.driver, Transport):
            settings = {k: getattr(entry.settings, k, None) for k in ("device", "baudrate")}
            ports[name] = {"plugin": entry.plugin, **settings, "session_active": name in sessions}
    attached = [
        {**found.settings, "description": found.description}
        for found in call.bench.plugins.backend("serial").discover()
    ]
    summary = f"{len(ports)} port(s) are configured, and {len(attached)} attached."
    return Result(summary, ports=ports, available_com_ports={"ok": True, "ports": attached})


@attrs.frozen(kw_only=True)
class Start(OnPort):
    clear_buffer: bool = field("Skip what has come so far.", True)


def start(
    port: Device[Transport], clear: bool, fail_on: Sequence[str] = ()
) -> tuple[Console, bool]:
    """The port's session, and whether it was there already. One whose port is gone is replaced."""
    from hilgate_console.session import Console

    with port.exclusive():
        console = port.session(Console)
        if console and console.capture.failure and not console.watch:
            port.end_session()
            console = None
        already_active = console is not None
        if console is None:
            port.start_session(console := Console(port, fail_on))
        elif fail_on and tuple(fail_on) != console.fail_on:  # a repeat opens it again alike
            raise already_open(port.name)
    if clear:
        console.skip_backlog()
    return console, already_active


@operation(Start, uses=PORT, effect="change", session="starts")
def com_session_start(call: Call, arguments: Start) -> Result:
    """Open a serial port and capture all that it receives. Do this before the reset."""
    console, already_active = start(arguments.port(call), arguments.clear_buffer)
    session = {
        "session_active": True,
        "rx_buffer_bytes": console.unread,
        "overflow_bytes": console.capture.lost_bytes,
        "log_path": console.capture.log_path,
    }
    return Result(f"{console.name} is open.", already_active=already_active, session=session)


@operation(OnPort, uses=PORT, effect="change")
def com_session_stop(call: Call, arguments: OnPort) -> Result:
    """Close a serial port."""
    port = arguments.port(call)
    session = port.session(CaptureSession)
    if session and session.watching:
        session.finish(call, port)
    port.end_session()
    return Result(f"{port.name} is closed.", was_active=session is not None)


@operation(
    Message,
    uses=PORT,
    permissions=WRITE,
    effect="change",
    action="uart_write",
    session="needs",
    check=lambda call, message: message.payload(call),
)
def com_write(call: Call, message: Message) -> Result:
    """Write to an open serial port. No newline is added."""
    data, console = message.payload(call), message.console(call)
    with console.telling():
        message.port(call).driver.send(data)
    encoding, shown = console.dialect.encoding, data[:256]
    return Result(
        f"Wrote {len(data)} bytes to {console.name}.",
        bytes_written=len(data),
        data={"hex": shown.hex(), "text": shown.decode(encoding, "replace"), "encoding": encoding},
    )


@attrs.frozen(kw_only=True)
class Read(OnPort):
    until: str | tuple[str, ...] | None = field("Wait for this text, or any of up to 8.", None)
    wait_timeout_s: float | None = field("Default 0, or 10 with until. Max 60.", None, minimum=0)
    max_bytes: int = field("The most to return.", READ_BYTES, minimum=1)
    allow_echo: bool = field("Let until match the echo of a write.", False)

    def __attrs_post_init__(self) -> None:
        if self.until is not None and not 1 <= len(self.texts) <= 8:
            raise Invalid("must have 1 to 8 texts", "until")
        try:
            self.comparators()
        except Invalid as error:
            raise Invalid(error.problems[0].message, "until") from None

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.until,) if isinstance(self.until, str) else self.until or ()

    def comparators(self) -> list[Comparator]:
        return [Comparator(text=text) for text in self.texts]


@operation(Read, uses=PORT, session="needs")
def com_read(call: Call, arguments: Read) -> Result:
    """Take what an open serial port has received since the last read or reset.

    With until, the data ends at the match: check until_matched.
    """
    from hilgate_console import reading

    wait_s = arguments.wait_timeout_s
    if wait_s is None:
        wait_s = UNTIL_WAIT_S if arguments.until else 0.0
    return reading.read(
        call,
        arguments.console(call),
        min(wait_s, MAX_WAIT_S),
        min(arguments.max_bytes, MAX_READ_BYTES),
        arguments.comparators(),
        arguments.allow_echo,
    )


# A live console reads all the time, and must not replace the last report with each read.
monitor_read = attrs.evolve(com_read, name="monitor_read", tool=False, reported=False)
