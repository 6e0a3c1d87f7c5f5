import pytest

from support.tools import need


@pytest.fixture
def configure(project, board, firmware):
    """Declare dut on real OpenOCD, with a running firmware, and return a bench."""
    need("openocd")
    board.load(firmware)
    project.write("app.elf", firmware.read_bytes())

    def configure(**settings):
        project.configure({"dut": board.probe("openocd", **settings)})
        return project.bench()

    return configure


@pytest.fixture
def target_script(tmp_path):
    """The chip's script with some Tcl added, outside the workspace."""

    def target_script(tcl):
        (tmp_path / "target.cfg").write_text(f"source [find target/stm32f4x.cfg]\n{tcl}\n")
        return str(tmp_path / "target.cfg")

    return target_script
