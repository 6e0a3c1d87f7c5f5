"""The simulated board and firmware for it. `Board` and `build_firmware` need no pytest run."""

import contextlib
import functools
import io
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from hilgate_sdk import Deadline, Frame
from hilgate_sim import process
from hilgate_sim.board.flash import FILE_NAME
from hilgate_sim.board.layout import FLASH_SIZE
from hilgate_sim.board.protocol import ADDRESS_FILE
from support.tools import need

REPOSITORY = Path(__file__).parents[2]
EXAMPLE = REPOSITORY / "examples" / "nucleo-f446re_demo"
FIRMWARE = REPOSITORY / "plugins" / "demo" / "hilgate_demo" / "firmware.elf"
PROBE_PERMISSIONS = ("allow_flash", "allow_reset", "allow_debug_execution", "allow_memory_write")
PATIENCE_S = 60


class Board:
    """A blank board, open to outside tools. It ends with `close`, or with this process."""

    def __init__(self, latency_ms=0, uart_delay_ms=0):
        self.folder = Path(tempfile.mkdtemp(prefix="hilgate-board-")).resolve()
        self._settings = {"latency_s": latency_ms / 1000, "uart_delay_s": uart_delay_ms / 1000}
        self._links = contextlib.ExitStack()
        self.start()

    def start(self):
        """Also after `kill`: the flash and the script's path stay, the pty and ports change."""
        self._link = self._connect()
        self._request("tie")
        exposed = self._request("expose")
        self.pid, self.serial = self._link.board["pid"], self._link.board["serial"]
        self.pty = exposed.get("pty")
        self.stlink_port, self.pyocd_port = exposed["stlink_port"], exposed["pyocd_port"]
        self.openocd_interface_cfg = exposed["openocd_interface_cfg"]

    def counters(self):
        return self._request("counters")

    def flash_contents(self):
        return (self.folder / FILE_NAME).read_bytes()[:FLASH_SIZE]

    def load(self, elf_or_address, data=None):
        """Change flash, uncounted. An ELF is then booted, by one reset; bytes are not."""
        if data is not None:
            self._request("load", [(elf_or_address, bytes(data).hex())])
        else:
            self._request("load", [(at, part.hex()) for at, part in segments(elf_or_address)])
            self.press_reset()

    def press_reset(self):
        self._request("press_reset")
        self.counters()  # which waits for the boot

    def switch_power(self, on):
        self._request("power", on)

    def unplug_probe(self):
        """Drop the attached debugger's connection. A new one can be made at once."""
        self._request("unplug_probe")

    def peer(self):
        """Another node on the CAN bus."""
        return Peer(self._connect())

    def kill(self):
        os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        process.stop(self.folder, Deadline(PATIENCE_S))

    def close(self):
        self._links.close()
        # A backend may have started another process since `kill`; it ends with the folder.
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def probe(self, plugin="sim", **overrides):
        settings = {
            "sim": {"board": str(self.folder)},
            "openocd": {
                "interface_cfg": self.openocd_interface_cfg,
                "target_cfg": "target/stm32f4x.cfg",
                "probe_id": self.serial,
            },
            # The same flash layout and controller; pyOCD knows the F446 only from a pack.
            "pyocd": {
                "target_type": "stm32f412xe",
                "probe_id": f"remote:127.0.0.1:{self.pyocd_port}",
            },
        }[plugin]
        return _entry(plugin, PROBE_PERMISSIONS, settings | overrides)

    def port(self, plugin="sim_uart", **overrides):
        settings = {"sim_uart": {"board": str(self.folder)}, "serial": {"device": self.pty}}[plugin]
        return _entry(plugin, ["allow_write"], settings | overrides)

    def bus(self, **overrides):
        return _entry("sim_can", ["allow_write"], {"board": str(self.folder)} | overrides)

    def power(self, **overrides):
        return _entry("sim_power", ["allow_output"], {"board": str(self.folder)} | overrides)

    def _connect(self):
        link = process.reach(self.folder, Deadline(PATIENCE_S), **self._settings)
        return self._links.enter_context(contextlib.closing(link))

    def _request(self, *message):
        return self._link.request(Deadline(PATIENCE_S), *message)


class Peer:
    def __init__(self, link):
        self._link = link
        self._node = link.request(Deadline(PATIENCE_S), "listen", "can")

    def send(self, frame):
        fields = (frame.id, frame.data.hex(), frame.extended, frame.rtr)
        self._link.request(Deadline(PATIENCE_S), "send_frame", self._node, *fields)

    def read(self):
        """The frames that others have sent since the last call."""
        heard = self._link.request(Deadline(PATIENCE_S), "take")
        return [Frame(id_, bytes.fromhex(data), ext, rtr) for id_, data, ext, rtr, _ in heard]


def _entry(plugin, permissions, settings):
    return {"plugin": plugin, "permissions": dict.fromkeys(permissions, True), **settings}


@functools.cache
def _segments(content):
    from elftools.elf.elffile import ELFFile

    loaded = ELFFile(io.BytesIO(content)).iter_segments("PT_LOAD")
    return [(part["p_paddr"], part.data()) for part in loaded if part["p_filesz"]]


def segments(elf):
    """(address, bytes) for all that an ELF file puts in flash."""
    return _segments(Path(elf).read_bytes())


def build_firmware(folder, c_source, optimise="-Og", defines=()):
    """Link `c_source`, as main.c, with the example's startup code, uart.h and can.h."""
    source, elf = Path(folder, "main.c"), Path(folder, "firmware.elf")
    source.write_text(c_source)
    command = [
        need("arm-none-eabi-gcc"),
        *("-mcpu=cortex-m4", "-mthumb", "-g", optimise, "-ffreestanding", "-nostdlib"),
        *(f"-D{define}" for define in defines),
        *(f"-I{EXAMPLE / 'src'}", f"-T{EXAMPLE / 'stm32f446re.ld'}", "-Wl,--nmagic"),
        source,
        *(EXAMPLE / "src" / name for name in ("startup.c", "uart.c", "can.c")),
        *("-lgcc", "-o", elf),
    ]
    built = subprocess.run(command, capture_output=True, text=True, check=False)
    assert built.returncode == 0, built.stderr
    return elf


@pytest.fixture(autouse=True)
def _end_boards_that_started_on_demand(home):
    yield
    for address in home.rglob(ADDRESS_FILE):
        address.unlink()


@pytest.fixture
def make_board():
    with contextlib.ExitStack() as boards:
        yield lambda **settings: boards.enter_context(Board(**settings))


@pytest.fixture
def board(make_board):
    return make_board()


@pytest.fixture(scope="session")
def firmware():
    """The path of the example's prebuilt ELF."""
    return FIRMWARE


@pytest.fixture(scope="session")
def compile_firmware(tmp_path_factory):
    """(c_source, optimise="-Og", defines=()) -> the path of an ELF, beside its main.c."""

    @functools.cache
    def cached(*recipe):
        return build_firmware(tmp_path_factory.mktemp("firmware"), *recipe)

    return lambda c_source, optimise="-Og", defines=(): cached(c_source, optimise, tuple(defines))
