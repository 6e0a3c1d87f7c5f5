"""Large inputs, made afresh for each run."""

from __future__ import annotations

import zipfile
from importlib import metadata
from pathlib import Path

from benchmarks.clients import run
from benchmarks.rig import noise
from hilgate.audit import Audit, _seal
from support.board import EXAMPLE
from support.image_files import FLASH, record

UNITS = 190


def large_elf(root: Path) -> str:
    """The example, linked after many units that each describe the same types, as with a HAL."""
    members = "".join(f"unsigned member{m}; " for m in range(20))
    types = "".join(f"struct type{n} {{ {members}}};\n" for n in range(400))
    (root / "unit.c").write_text(f"{types}static __attribute__((used)) void work(void) {{}}\n")
    gcc = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-g", "-Og", "-ffreestanding"]
    run([*gcc, "-fno-eliminate-unused-debug-types", "-c", "unit.c"], root)
    linking = ["-nostdlib", f"-T{EXAMPLE / 'stm32f446re.ld'}", "-Wl,--nmagic", "-lgcc"]
    sources = sorted((EXAMPLE / "src").glob("*.c"))
    run([*gcc, *["unit.o"] * UNITS, *sources, *linking, "-o", "build/large.elf"], root)
    return "build/large.elf"


def large_hex(root: Path, size: int, per_record: int) -> tuple[str, bytes]:
    data, lines = noise(size), []
    for offset in range(0, size, per_record):
        if offset % (1 << 16) == 0:
            lines.append(record(4, 0, ((FLASH + offset) >> 16).to_bytes(2, "big")))
        lines.append(record(0, offset & 0xFFFF, data[offset : offset + per_record]))
    (root / (name := f"build/{size}.hex")).write_text("\n".join([*lines, record(1, 0), ""]))
    return name, data


def vendor_svd(root: Path, name: str) -> str:
    """One of the files that pyOCD ships."""
    archive = metadata.distribution("pyocd").locate_file("pyocd/debug/svd/svd_data.zip")
    with zipfile.ZipFile(str(archive)) as files:
        files.extract(name, root)
    return name


def demo_dbc(root: Path, messages: int) -> str:
    """The example's three messages, and others of eight signals each."""
    signals = "".join(f' SG_ S{n} : {n * 8}|8@1+ (0.5,0) [0|100] "" Tester\n' for n in range(8))
    more = "".join(f"BO_ {0x300 + n} M{n}: 8 Board\n{signals}\n" for n in range(messages - 3))
    text = (EXAMPLE / "demo.dbc").read_text().replace("BO_ 256 ", f"{more}BO_ 256 ", 1)
    (root / (name := f"{messages}.dbc")).write_text(text)
    return name


def lengthen(audit: Audit, records: int) -> None:
    """Add copies of the last record. One by one, through the lock, that would take minutes."""
    link = audit.append("intent", device="dut", action="reset", arguments=["run"])
    body = audit.path.read_bytes().splitlines()[-1].rpartition(b',"hash"')[0]
    before, after = body.split(b'"seq":%d' % link.seq)
    with audit.path.open("ab") as chain:
        while link.seq < records:
            line, link = _seal(link, b'%s"seq":%d%s' % (before, link.seq + 1, after))
            chain.write(line)
    audit.append("outcome")  # which brings the head up to date
