"""The same work, done through either MCP server or by the bare debugger."""

from __future__ import annotations

import abc
import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import serial
from elftools.elf.elffile import ELFFile

from benchmarks.clients import Mcp, run
from benchmarks.figures import require
from benchmarks.rig import Image
from support.board import FIRMWARE, Board

PORT = "dut_uart"
PATIENCE_S = 30


class Contender(abc.ABC):
    """Each method returns what came from the board, for the caller to check."""

    @abc.abstractmethod
    def probe(self) -> None: ...

    @abc.abstractmethod
    def reset(self) -> None: ...

    @abc.abstractmethod
    def flash(self, image: Image) -> None: ...

    @abc.abstractmethod
    def open_port(self) -> None: ...

    @abc.abstractmethod
    def close_port(self) -> None: ...

    @abc.abstractmethod
    def write(self, text: str) -> None: ...

    @abc.abstractmethod
    def read(self, until: str) -> str: ...

    @abc.abstractmethod
    def read_variable(self, name: str) -> bytes: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    @contextlib.contextmanager
    def debugging(self, image: Image) -> Iterator[None]:
        yield

    def loop(self, image: Image) -> str:
        self.flash(image)
        self.open_port()
        self.reset()
        return self.read(image.banner)

    def loop_at_once(self, image: Image) -> str:
        return self.loop(image)

    def exchange(self, word: str) -> str:
        self.write(f"echo {word}\n")
        return self.read(f"{word}\r\n")

    def repeat(self, count: int) -> int:
        self.open_port()
        done = sum("pong" in self.exchange("pong") for _ in range(count))
        self.close_port()
        return done


class Server(Contender):
    def __init__(self, program: Path, root: Path) -> None:
        self.client, self._root = Mcp(program, root), root
        self._call = self.client.call

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        """Take the locks once, and not for each call."""
        self._call("bench_run_start", devices=[{"kind": "debugger"}, {"kind": "uart", "id": PORT}])
        yield
        self._call("bench_run_stop")

    def probe(self) -> None:
        require(self._call("probe_target")["target_detected"], "no target")

    def reset(self) -> None:
        self._call("reset_target")

    def flash(self, image: Image) -> None:
        self._call("flash_firmware", image_path=str(image.path))

    def open_port(self) -> None:
        self._call("com_session_start", port_id=PORT)

    def close_port(self) -> None:
        self._call("com_session_stop", port_id=PORT)

    def write(self, text: str) -> None:
        self._call("com_write", port_id=PORT, text=text)

    def read(self, until: str) -> str:
        return str(self._call("com_read", port_id=PORT, until=until)["data"]["text"])

    def loop_at_once(self, image: Image) -> str:
        capture = {"port_id": PORT, "until": image.banner}
        result = self._call(
            "flash_firmware", image_path=str(image.path), reset_after_flash=True, capture=capture
        )
        return str(result["capture"]["data"]["text"])

    @contextlib.contextmanager
    def debugging(self, image: Image) -> Iterator[None]:
        self._call("debug_start_session", image_path=str(image.path))
        yield
        self._call("debug_stop_session")

    def read_variable(self, name: str) -> bytes:
        return bytes.fromhex(self._call("debug_symbol_value", symbol=name)["hex"])

    def repeat(self, count: int) -> int:
        body = [step("uart_write", text="echo pong\n"), expecting("pong")]
        steps = [step("uart_open"), {"action": "repeat", "count": count, "steps": body}]
        result = self._call("test_reactor_run", test_config_path=write_plan(self._root, steps))
        return int(result["steps"][1]["result"]["iterations_run"])

    def close(self) -> None:
        self.client.close()


def step(action: str, device: str = PORT, **keys: Any) -> dict[str, Any]:
    return {"device": device, "action": action, **keys}


def expecting(line: str) -> dict[str, Any]:
    return step("uart_read", comparator={"equals": line}, timeout_s=PATIENCE_S)


def write_plan(root: Path, steps: list[dict[str, Any]], name: str = "plan.yaml") -> str:
    (root / name).write_text(json.dumps({"version": 6, "steps": steps}))
    return name


def loop_plan(root: Path, image: Image) -> str:
    flash = step("flash", "dut", image_path=str(image.path.relative_to(root)))
    steps = [flash, step("uart_open"), step("reset", "dut"), expecting(image.banner)]
    return write_plan(root, steps)


class Bare(Contender):
    """The floor: a debugger that stays open, and pyserial, with no gate and no protocol."""

    def __init__(self, board: Board) -> None:
        self._port = serial.Serial(timeout=PATIENCE_S)
        self._port.port = board.pty
        with FIRMWARE.open("rb") as file:
            symbols: Any = ELFFile(file).get_section_by_name(".symtab")
            self._symbols = {s.name: (s["st_value"], s["st_size"]) for s in symbols.iter_symbols()}

    def open_port(self) -> None:
        self._port.open()

    def close_port(self) -> None:
        self._port.close()

    def write(self, text: str) -> None:
        self._port.write(text.encode())

    def read(self, until: str) -> str:
        return self._port.read_until(until.encode()).decode()


class BareOpenOcd(Bare):
    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self._process = subprocess.Popen(
            self._command_line(board, "tcl_port pipe; log_output /dev/null; init; poll off"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )

    @staticmethod
    def _command_line(board: Board, commands: str) -> list[str]:
        scripts = ["-f", board.openocd_interface_cfg, "-f", "target/stm32f4x.cfg"]
        setup = "gdb_port disabled; telnet_port disabled; adapter srst delay 0"
        return ["openocd", *scripts, "-c", f"{setup}; {commands}"]

    @classmethod
    def one_shot(cls, board: Board, image: Image) -> str:
        command = f"tcl_port disabled; program {{{image.path}}} verify reset exit"
        with serial.Serial(board.pty, timeout=PATIENCE_S) as port:
            run(cls._command_line(board, command), image.path.parent)
            return port.read_until(image.banner.encode()).decode()

    def _ask(self, script: str) -> str:
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(f"list [catch {{{script}}} value] $value\x1a".encode())
        reply = b""
        while not reply.endswith(b"\x1a"):
            require(chunk := self._process.stdout.read(4096), "OpenOCD has ended")
            reply += chunk
        status, _, value = reply[:-1].decode().partition(" ")
        require(status == "0", reply)
        return value.strip("{}")

    def probe(self) -> None:
        self._ask("[target current] arp_poll")

    def reset(self) -> None:
        self._ask("reset run")

    def flash(self, image: Image) -> None:
        path = f"{{{image.path}}}"
        self._ask(f"reset init; flash write_image erase {path}; verify_image {path}")

    def read_variable(self, name: str) -> bytes:
        address, size = self._symbols[name]
        return bytes(int(b, 0) for b in self._ask(f"read_memory {address} 8 {size}").split())

    def close(self) -> None:
        self._process.communicate(b"shutdown\x1a", timeout=PATIENCE_S)


class BarePyOcd(Bare):
    def __init__(self, board: Board) -> None:
        from pyocd.core.session import Session
        from pyocd.probe.tcp_client_probe import TCPClientProbe

        super().__init__(board)
        options = {"target_override": "stm32f412xe", "reset.post_delay": 0.005}
        options |= {"connect_mode": "attach", "no_config": True, "project_dir": os.getcwd()}
        self._session = Session(TCPClientProbe(f"127.0.0.1:{board.pyocd_port}"), options=options)
        self._session.open()
        self._target = self._session.target

    def probe(self) -> None:
        self._target.get_state()

    def reset(self) -> None:
        self._target.reset()
        self._target.resume()

    def flash(self, image: Image) -> None:
        from pyocd.flash.file_programmer import FileProgrammer

        self._target.reset_and_halt()
        self._session.context_state.current_flash_algo = None
        FileProgrammer(
            self._session, lambda _: None, "sector", smart_flash=False, keep_unwritten=False
        ).program(str(image.path))

    def read_variable(self, name: str) -> bytes:
        return bytes(self._target.read_memory_block8(*self._symbols[name]))

    def close(self) -> None:
        self._session.close()
