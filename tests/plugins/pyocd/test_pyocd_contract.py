"""Real pyOCD on the simulated board."""

import pytest

from support import probe_facts


class TestPyOcd(probe_facts.OnTheSimulatedBoard):
    @pytest.fixture
    def entry(self, board):
        return board.probe("pyocd")
