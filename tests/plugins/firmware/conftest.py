import pytest

from support.image_files import FLASH
from support.tools import need


@pytest.fixture
def backend():
    """A test that holds for each backend parametrises this."""
    return "sim"


@pytest.fixture
def configure(project, board, backend, firmware):
    """Declare dut and dut_uart, and return a bench. app.elf is the example firmware."""
    if backend == "openocd":
        need("openocd")
    if backend == "pyocd":
        pytest.importorskip("pyocd")
    project.write("app.elf", firmware.read_bytes())

    def configure(top_level=(), port=(), **settings):
        devices = {
            "dut": board.probe(backend, flash_address=FLASH, **settings),
            "dut_uart": board.port("sim_uart" if backend == "sim" else "serial", **dict(port)),
        }
        project.configure(devices, **dict(top_level))
        return project.bench()

    return configure


@pytest.fixture
def bench(configure):
    return configure()


@pytest.fixture
def counted(board):
    """counted(function, "resets") -> (its value, how far each of these counters went up)."""

    def counted(function, *names):
        before, value, after = board.counters(), function(), board.counters()
        return value, *(after[name] - before[name] for name in names)

    return counted
