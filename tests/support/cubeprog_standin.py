"""A stand-in for STM32_Programmer_CLI that drives the simulated board.

Its words come from public reports about the real program, which it has never been compared with.
"""

import itertools
import json
import os
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

FLASH, SECTORS = 0x08000000, [16 << 10] * 4 + [64 << 10] + [128 << 10] * 3
KEYR, FLASH_SR, FLASH_CR = 0x40023C04, 0x40023C0C, 0x40023C10
AIRCR, DHCSR, DEMCR = 0xE000ED0C, 0xE000EDF0, 0xE000EDFC
RUN, HALT, IS_HALTED = 0xA05F0001, 0xA05F0003, 1 << 17


class StandIn:
    """Installs the program in `folder`, with one ST-Link for each board."""

    def __init__(self, folder, *boards):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._boards = folder, boards
        self.path = folder / "STM32_Programmer_CLI"
        start = f"import runpy; runpy.run_path({__file__!r})['main']({str(folder)!r})"
        self.path.write_text(f"#!{sys.executable} -IS\n{start}\n")
        self.path.chmod(0o755)
        self.misbehave()

    def misbehave(self, on=None, say="", status=0, hang=False):
        """In place of the command `on`, print `say` and exit, or hang with a child of its own."""
        ports = {board.serial.upper(): board.pyocd_port for board in self._boards}
        setup = {"ports": ports, "on": on, "say": say, "status": status, "hang": hang}
        (self.folder / "setup.json").write_text(json.dumps(setup))

    def probe(self, **overrides):
        permissions = dict.fromkeys(("allow_flash", "allow_reset", "allow_debug_execution"), True)
        entry = {"plugin": "cubeprog", "executable": str(self.path), "permissions": permissions}
        return entry | overrides

    def runs(self):
        log = self.folder / "runs.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def hung_pids(self):
        file = self.folder / "hung.json"
        return json.loads(file.read_text()) if file.exists() else []


def fail(*lines):
    print(*(f"\x1b[91m\x1b[01m{line}\x1b[39;49m\x1b[00m" for line in lines), sep="\n")
    sys.exit(1)


class Chip:
    def __init__(self, port):
        try:
            self._link = socket.create_connection(("127.0.0.1", port)).makefile("rwb")
        except OSError:
            fail("Error: No debug probe detected.")

    def ask(self, request, *arguments):
        line = json.dumps({"id": 0, "request": request, "arguments": arguments})
        self._link.write(line.encode() + b"\n")
        self._link.flush()
        reply = json.loads(self._link.readline())
        if "in use" in reply.get("error", ""):
            fail("ST-LINK error (DEV_CONNECT_ERR)")
        if reply["status"] == 3:
            fail("Error: No STM32 target found!")
        if reply["status"]:
            fail("Error: Data read failed")
        return reply.get("result")

    def get(self, address):
        return self.ask("read_mem", 0, address, 32)

    def put(self, address, *words):
        for word in words:
            self.ask("write_mem", 0, address, word, 32)

    def read(self, address, size):
        return bytes(self.ask("read_block8", 0, address, size))

    def reset_into_halt(self, by_pin):
        self.put(DHCSR, HALT)
        self.put(DEMCR, 1)
        self.ask("reset") if by_pin else self.put(AIRCR, 0x05FA0004)
        self.put(DEMCR, 0)

    def download(self, cells):
        edges = list(itertools.accumulate(SECTORS, initial=FLASH))
        if min(cells) < FLASH or max(cells) >= edges[-1]:
            fail("Error: Operation exceeds memory limits", "Error: failed to download Sector[0]")
        self.put(DHCSR, HALT)
        self.put(KEYR, 0x45670123, 0xCDEF89AB)
        self.put(FLASH_SR, 0xF3)
        for number, (start, end) in enumerate(itertools.pairwise(edges)):
            if touched := [address for address in cells if start <= address < end]:
                print(f"Erasing internal memory sector {number}")
                self.put(FLASH_CR, 1 << 16 | number << 3 | 2)
                if self.get(FLASH_SR) & 0x10:
                    fail("Error: failed to erase memory")
                first, last = min(touched) & ~3, max(touched) | 3
                data = bytes(cells.get(address, 0xFF) for address in range(first, last + 1))
                self.put(FLASH_CR, 0x201)
                self.ask("write_block32", 0, first, struct.unpack(f"<{len(data) // 4}I", data))
        self.put(FLASH_CR, 1 << 31)
        print("File download complete")

    def verify(self, cells):
        first = min(cells)
        held = self.read(first, max(cells) + 1 - first)
        for address, value in cells.items():
            if held[address - first] != value:
                mismatch = f"Error: Data mismatch found at address  {address:#010x}"
                fail(mismatch, "Error: Download verification failed")
        print("\x1b[32m\x1b[01mDownload verified successfully \x1b[39;49m\x1b[00m")


def read_hex(path):
    cells, base = {}, 0
    for line in Path(path).read_text().split():
        record = bytes.fromhex(line[1:])
        if record[3] == 4:
            base = int.from_bytes(record[4:6], "big") << 16
        elif record[3] == 0:
            cells.update(enumerate(record[4:-1], base + int.from_bytes(record[1:3], "big")))
    return cells


def connect(words, ports):
    options = dict(word.split("=") for word in words)
    if not ports:
        fail("Error: No debug probe detected.")
    serial = options.get("sn", next(iter(ports)))
    if serial not in ports:
        fail("Error: Serial number not found")
    chip, mode = Chip(ports[serial]), options.get("mode", "NORMAL")
    chip.get(DHCSR)
    print(f"ST-LINK SN  : {serial}\nVoltage     : 3.25V\nConnect mode: {mode}")
    print("Reset mode  : Software reset\nDevice ID   : 0x421\nDevice name : STM32F446xx")
    print("Flash size  : 512 KBytes\nDevice CPU  : Cortex-M4")
    if mode != "HOTPLUG":
        chip.reset_into_halt(by_pin=mode == "UR")
    return chip


def hang(folder):
    child = subprocess.Popen([sys.executable, "-IS", "-c", "import time; time.sleep(600)"])
    (folder / "hung.draft").write_text(json.dumps([os.getpid(), child.pid]))
    (folder / "hung.draft").replace(folder / "hung.json")
    while True:
        print("Download in Progress:", flush=True)
        time.sleep(0.01)


def main(folder):
    folder = Path(folder)
    setup = json.loads((folder / "setup.json").read_text())
    with (folder / "runs.jsonl").open("a") as log:
        print(json.dumps(sys.argv[1:]), file=log)
    commands = []
    for word in sys.argv[1:]:
        commands.append([word]) if word.startswith("-") else commands[-1].append(word)
    print("\x1b[36m\x1b[01m      STM32CubeProgrammer v2.17.0      \x1b[39;49m\x1b[00m\r")
    chip = cells = None
    for command, *words in commands:
        if command == setup["on"]:
            print(setup["say"])
            hang(folder) if setup["hang"] else sys.exit(setup["status"])
        elif command == "-l":
            for number, serial in enumerate(setup["ports"]):
                print(f"ST-Link Probe {number} :\n   ST-LINK SN  : {serial}")
                print("   ST-LINK FW  : V2J45M31")
        elif command == "-c":
            chip = connect(words, setup["ports"])
        elif command == "-halt":
            chip.put(DHCSR, HALT)
            print("Core halted")
        elif command == "-run":
            chip.put(DHCSR, RUN)
            print("Core run")
        elif command == "-score":
            print("Core is halted" if chip.get(DHCSR) & IS_HALTED else "Core is running")
        elif command == "-r":
            Path(words[2]).write_bytes(chip.read(int(words[0], 0), int(words[1], 0)))
            print("Data read successfully")
        elif command == "-w":
            chip.download(cells := read_hex(words[0]))
        elif command == "-v":
            chip.verify(cells)
        elif command not in ("-q", "--version"):
            fail(f"Error: Unknown or unsupported command {command}")
    if chip:
        chip.ask("close")
