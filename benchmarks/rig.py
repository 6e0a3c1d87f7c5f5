"""A home, a workspace and a config for each tool, all temporary."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import random
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import attrs

from benchmarks.figures import require
from support.board import FIRMWARE, Board, segments
from support.image_files import FLASH, elf_file, load

HILGATE = Path(sys.executable).with_name("hilgate")
RIVAL = Path(sys.prefix, "agentic-hil", "bin")
SECTOR = 16 << 10
_numbers = itertools.count()


@contextlib.contextmanager
def workspace() -> Iterator[Path]:
    """An empty workspace, beside a home of its own."""
    dropped = ("XDG_", "HILGATE_", "AGENTIC_HIL_", "PYOCD_", "PYTHON")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    with tempfile.TemporaryDirectory(prefix="hilgate-benchmark-") as scratch:
        folder = Path(scratch).resolve()
        for name in ("home", "workspace/build"):
            (folder / name).mkdir(parents=True)
        with mock.patch.dict(os.environ, kept | {"HOME": str(folder / "home")}, clear=True):
            yield folder / "workspace"


def environment_restored() -> contextlib.AbstractContextManager[Any]:
    return mock.patch.dict(os.environ)


def config(root: Path, **devices: Mapping[str, Any]) -> dict[str, Any]:
    project = {"version": 1, "workspace_root": str(root), "permissions": {"allow_upload": True}}
    return project | {"devices": devices}


def configure(root: Path, **devices: Mapping[str, Any]) -> None:
    _name_in("HILGATE_CONFIG", root.parent / "hilgate.yaml", config(root, **devices))


def configure_rival(root: Path, board: Board, debugger: str, tuned: bool) -> None:
    """`tuned` takes out every pause that a setting or a script of the user's own can."""
    probe = {"type": debugger, "permissions": {"allow_flash": True, "allow_reset": True}}
    if debugger == "openocd":
        script = root.parent / "no-delay.cfg"
        script.write_text("source [find target/stm32f4x.cfg]\nadapter srst delay 0\n")
        probe["interface_cfg"] = board.openocd_interface_cfg
        probe["target_cfg"] = str(script) if tuned else "target/stm32f4x.cfg"
    else:
        probe |= {"executable": str(RIVAL / "pyocd"), "target_type": "stm32f412xe"}
        _list_in_pyocd(folder := root.parent / "pyocd", board)
        (folder / "pyocd.yaml").write_text(f"reset.post_delay: {0.005 if tuned else 0.1}\n")
    writable = {"permissions": {"allow_write": True}}
    port = {"device": board.pty, **writable, **({"timeout_s": 0.001} if tuned else {})}
    settings = {
        "version": 2,
        "workspace_root": str(root),
        "state_root": str(root.parent / "home" / "rival-state"),
        "debuggers": {"dut": probe},
        "debug": {"allow_all_symbols": True, "gdb_executable": "gdb-multiarch"},
        "com_ports": {"dut_uart": port},
        "can_buses": {"dut_can": {"adapter": "socketcan", "channel": "unused0", **writable}},
    }
    _name_in("AGENTIC_HIL_CONFIG", root.parent / "agentic-hil.yaml", settings)


def _name_in(variable: str, path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(content))
    os.environ[variable] = str(path)


def _list_in_pyocd(folder: Path, board: Board) -> None:
    """Agentic HIL takes only a probe that pyOCD lists."""
    (metadata := folder / "listed_probe-1.dist-info").mkdir(parents=True, exist_ok=True)
    (metadata / "METADATA").write_text("Name: listed-probe\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[pyocd.probe]\nlisted = listed_probe:Listed\n")
    (folder / "listed_probe.py").write_text(Path(__file__).with_name("listed_probe.py").read_text())
    os.environ.update(
        PYTHONPATH=str(folder), PYOCD_PROJECT_DIR=str(folder), LISTED_PORT=str(board.pyocd_port)
    )


@attrs.frozen
class Image:
    """The example firmware with a banner that no earlier image had, so a stale run shows."""

    path: Path
    banner: str

    @classmethod
    def small(cls, root: Path) -> Image:
        banner, path = f"Hello {next(_numbers):05}", root / "build" / "app.elf"
        path.write_bytes(FIRMWARE.read_bytes().replace(b"Hello World", banner.encode()))
        return cls(path, banner)

    @classmethod
    def large(cls, root: Path, filling: bytes) -> Image:
        """The filling, with a small image over its start."""
        image, flash = cls.small(root), bytearray(filling)
        for address, data in segments(image.path):
            flash[address - FLASH : address - FLASH + len(data)] = data
        image.path.write_bytes(elf_file(load(FLASH, bytes(flash))))
        return image

    def require_on(self, board: Board) -> None:
        flash = board.flash_contents()
        for address, data in segments(self.path):
            require(flash.startswith(data, address - FLASH), "flash differs from the image")


def noise(size: int) -> bytes:
    return random.Random(next(_numbers)).randbytes(size)
