import pytest

from support import probe_facts


class TestProbe(probe_facts.OnTheSimulatedBoard):
    @pytest.fixture
    def entry(self, board):
        return board.probe()
