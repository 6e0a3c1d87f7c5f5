"""Real OpenOCD on the simulated board, through both of its ways to drive an ST-Link."""

import pytest

from support import probe_facts
from support.tools import need


class TestHighLevelAdapter(probe_facts.OnTheSimulatedBoard):
    @pytest.fixture
    def entry(self, board):
        need("openocd")
        return board.probe("openocd")


class TestDirectDap(probe_facts.OnTheSimulatedBoard):
    @pytest.fixture
    def entry(self, board, tmp_path):
        need("openocd")
        script = tmp_path / "stlink-dap.cfg"
        script.write_text(
            f"source [find interface/stlink-dap.cfg]\nst-link backend tcp {board.stlink_port}\n"
        )
        return board.probe("openocd", interface_cfg=str(script))

    def test_the_special_registers_are_written_one_at_a_time(self, harness):
        harness.driver.halt()
        wanted = {"primask": 1, "basepri": 0x40, "r13": 0x20011000, "xpsr": 0x41000000}
        for name, value in wanted.items():
            harness.driver.write_register(name, value)
        harness.disconnect()
        assert harness.driver.read_registers(list(wanted)) == wanted
