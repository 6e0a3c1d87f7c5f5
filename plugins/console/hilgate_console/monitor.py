"""A live console through the gate: the board on standard output, standard input to the board."""

from __future__ import annotations

import math
import os
import sys
import threading

import attrs

from hilgate_sdk import Bench, Command, Frontend, HilError, Transport, field, now

EOF_IDLE_S = 0.5


@attrs.frozen(kw_only=True)
class Monitor:
    port_id: str | None = field("The serial or RTT device; optional with one.", None)
    port: str | None = field("The same, as an option.", None)
    raw: bool = field("Pass bytes unchanged, where the output is no terminal.", False)
    duration_s: float | None = field("End after this long.", None, minimum=0)
    eof_idle_timeout_s: float | None = field(
        "End once the input has ended and the board is silent this long.", None, minimum=0
    )
    max_read_bytes: int = field("The most that one read takes.", 65536, minimum=1)
    read_wait_timeout_s: float = field("The longest that one read waits.", 0.1, minimum=0.01)


class Keyboard(threading.Thread):
    """Sends standard input, each line with the port's line ending."""

    def __init__(self, bench: Bench, port_id: str, raw: bool) -> None:
        super().__init__(name="monitor input", daemon=True)
        self._bench, self._port_id, self._raw = bench, port_id, raw
        self.last_sent: float | None = None
        self.error: HilError | None = None

    def run(self) -> None:
        from hilgate_console.arguments import line_ending

        config = self._bench.source.usable().devices[self._port_id].settings
        ending = line_ending(config).encode(config.encoding)
        try:
            while data := os.read(0, max(1, config.max_write_bytes // max(1, len(ending)))):
                if not self._raw:
                    data = data.replace(b"\r\n", b"\n").replace(b"\n", ending)
                if data:
                    arguments = {"port_id": self._port_id, "hex": data.hex()}
                    self._bench.call("com_write", arguments).require()
                self.last_sent = now()
        except HilError as error:
            self.error = error
        except OSError:  # there is no input, as under nohup
            pass


def serve(bench: Bench, arguments: Monitor) -> int:
    from hilgate_console.terminal import Screen

    entry = bench.source.current().select(Transport, arguments.port_id or arguments.port)
    port = {"port_id": entry.name}
    started = bench.call("com_session_start", {**port, "clear_buffer": False}).require()
    print(
        f"{entry.name} is open. Ctrl-C ends. Log: {started['session']['log_path']}", file=sys.stderr
    )
    raw = arguments.raw and not sys.stdout.isatty()
    screen = Screen(colours=sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
    keyboard = Keyboard(bench, entry.name, arguments.raw)
    keyboard.start()
    read = {"max_bytes": arguments.max_read_bytes, "wait_timeout_s": arguments.read_wait_timeout_s}
    heard = now()
    end = math.inf if arguments.duration_s is None else heard + arguments.duration_s
    try:
        while True:
            result = bench.call("monitor_read", port | read)
            if result.get("bytes_read"):
                data, heard = result["data"], now()
                shown = bytes.fromhex(data["hex"]) if raw else screen.show(data["text"]).encode()
                sys.stdout.buffer.write(shown)
                sys.stdout.buffer.flush()
            result.require()
            if keyboard.error:
                raise keyboard.error
            if now() >= end:
                return 0
            # With no input at all, as in a script that only watches, it runs until it is stopped.
            idle_s = arguments.eof_idle_timeout_s
            if idle_s is None and keyboard.last_sent:
                idle_s = EOF_IDLE_S
            quiet_s = now() - max(heard, keyboard.last_sent or 0)
            if not keyboard.is_alive() and idle_s is not None and quiet_s >= idle_s:
                return 0
    finally:
        bench.call("com_session_stop", port)
        sys.stdout.buffer.write(screen.finish().encode())
        sys.stdout.buffer.flush()


FRONTEND = Frontend(
    Command(
        "monitor", "hilgate monitor dut_uart", positional=("port_id",), aliases=("com-stdio", "rtt")
    ),
    "Show a serial or RTT device live, and send it what you type.",
    serve,
    Monitor,
)
