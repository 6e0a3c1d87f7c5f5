"""Real QEMU machines behind a `gdb` device entry. Each starts with a firmware that only counts."""

import contextlib
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import probe_facts
from support.board import PROBE_PERMISSIONS
from support.project import eventually
from support.tools import need

# An STM32F405, which runs what `compile_firmware` builds. Its second serial port is USART2.
ARM = ("qemu-system-arm", "-M", "netduinoplus2", "-serial", "null")
# Its boot ROM jumps to flash at 0x20400000, and it has 16 KiB of RAM at 0x80000000.
RISCV = ("qemu-system-riscv32", "-M", "sifive_e")
RISCV_SOURCE = """
    .text
    .globl _start
    .type _start, @function
_start:
    la s1, counter
    sw zero, 0(s1)
    la t0, marker
    li t1, MARKER
    sw t1, 0(t0)
1:  call count
    j 1b
    .size _start, . - _start

    .type count, @function
count:
    lw t0, 0(s1)
    addi t0, t0, 1
    sw t0, 0(s1)
    ret
    .size count, . - count

    .bss
    .type counter, @object
counter: .zero 4
    .size counter, 4
    .type marker, @object
marker: .zero 4
    .size marker, 4
"""


class Qemu:
    """`firmware` is what it started with. Without `running` it waits at the reset vector."""

    def __init__(self, machine, firmware, running=True):
        self.firmware = firmware
        self._folder = Path(tempfile.mkdtemp(prefix="hilgate-qemu-")).resolve()
        self.socket, self._uart = self._folder / "gdb", self._folder / "uart"
        self._monitor = self._folder / "monitor"
        self._command = [
            *(need(machine[0]), *machine[1:], "-serial", f"file:{self._uart}"),
            *("-display", "none", "-kernel", firmware, *([] if running else ["-S"])),
            *("-monitor", f"unix:{self._monitor},server=on,wait=off"),
            *("-gdb", f"unix:{self.socket},server=on,wait=off"),
        ]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)
        self.pid = self._process.pid
        eventually(self._answers)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def probe(self, **overrides):
        permissions = dict.fromkeys(PROBE_PERMISSIONS, True)
        return {"plugin": "gdb", "socket": str(self.socket), "permissions": permissions} | overrides

    def uart(self):
        """All that the firmware has printed."""
        return self._uart.read_bytes()

    def monitor(self, command):
        """Ask QEMU itself, past the GDB server."""
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(60)
            link.connect(str(self._monitor))
            link.sendall(command.encode() + b"\n")
            heard = b""
            while heard.count(b"(qemu) ") < 2:
                heard += (data := link.recv(65536))
                assert data, "QEMU has ended"
        return heard.decode()

    def is_running(self):
        return "VM status: running" in self.monitor("info status")

    def _answers(self):
        assert self._process.poll() is None, "QEMU did not start"
        with contextlib.suppress(OSError):
            return self.monitor("info status")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)


@pytest.fixture(scope="session")
def assemble_riscv(tmp_path_factory):
    """(marker=1) -> an ELF whose `count` adds to `counter`, after storing that in `marker`."""

    def assemble(marker=1):
        folder = tmp_path_factory.mktemp("riscv")
        (folder / "main.s").write_text(RISCV_SOURCE)
        assembler = ["-g", "-march=rv32imac", "-mabi=ilp32", f"--defsym=MARKER={marker}", "main.s"]
        linker = ["-melf32lriscv", "--no-relax", "-n", "-Ttext=0x20400000", "-Tbss=0x80000000"]
        for tool, arguments in (("as", assembler), ("ld", [*linker, "a.out", "-o", "main.elf"])):
            subprocess.run(
                [need(f"riscv64-unknown-elf-{tool}"), *arguments], cwd=folder, check=True
            )
        return folder / "main.elf"

    return assemble


@pytest.fixture
def qemu_arm(compile_firmware):
    with Qemu(ARM, compile_firmware(probe_facts.COUNTING)) as machine:
        yield machine


@pytest.fixture
def qemu_riscv(assemble_riscv):
    with Qemu(RISCV, assemble_riscv()) as machine:
        yield machine
