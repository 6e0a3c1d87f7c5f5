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
