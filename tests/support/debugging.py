"""Firmware and a board to debug."""

import hashlib
import subprocess
from pathlib import Path

from hilgate_sdk.symbols.elf import parsed_elf
from support.project import eventually
from support.tools import need

BACKENDS = ("sim", "openocd", "pyocd", "gdb")


def probe_entry(backend, request):
    """A probe on the simulated board or, for gdb, on QEMU."""
    if backend == "gdb":
        flash = [{"start": 0x08000000, "size": 512 << 10}]
        return request.getfixturevalue("qemu_arm").probe(flash_regions=flash)
    if backend == "openocd":
        need("openocd")
    return request.getfixturevalue("board").probe(backend)


def source(name):
    return (Path(__file__).with_name("firmware") / f"{name}.c").read_text()


def line_of(name, comment):
    return next(
        n for n, line in enumerate(source(name).splitlines(), 1) if f"/* {comment} */" in line
    )


def elf_at(path):
    content = Path(path).read_bytes()
    return parsed_elf(Path(path).name, hashlib.sha256(content).hexdigest(), lambda: content)


def link(folder, sources, *options):
    """An ELF from these files alone, with no start-up code. `sources` maps names to text."""
    for name, text in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    compiled = [name for name in sources if name.endswith((".c", ".cpp"))]
    command = [need("arm-none-eabi-gcc"), "-mcpu=cortex-m4", "-mthumb", "-g", "-Og", "-nostdlib"]
    subprocess.run([*command, *options, *compiled, "-o", "linked.elf"], cwd=folder, check=True)
    return folder / "linked.elf"


class Dut:
    """A probe named dut on a bench. Calling it runs an operation that must succeed."""

    def __init__(self, project, entry, **others):
        self.project, self.entry, self.others = project, entry, others
        self.configure()
        self.bench = project.bench()

    def configure(self, *without, **settings):
        granted = {name: name not in without for name in self.entry["permissions"]}
        entry = {**self.entry, "permissions": granted, **settings}
        self.project.configure({"dut": entry, **self.others})

    def __call__(self, tool, **arguments):
        result = self.bench.call(tool, arguments)
        assert result.ok, result
        return result

    def fails(self, error_type, tool, **arguments):
        result = self.bench.call(tool, arguments)
        assert result.error_type == error_type, result
        return result

    def flash(self, elf, reset=True):
        path = self.project.write("build/app.elf", Path(elf).read_bytes())
        self("flash_firmware", image_path=path, reset_after_flash=reset)
        return self

    def value(self, symbol):
        return self("debug_symbol_value", symbol=symbol)["value"]

    def write(self, location, value):
        return self("debug_write_memory", location=location, value=value)

    def await_change(self, symbol="ticks"):
        before = self.value(symbol)
        eventually(lambda: self.value(symbol) != before)
        return self
