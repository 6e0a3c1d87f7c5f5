import pytest

from hilgate_sdk.conformance.bus import BusContract
from support import probe_facts


class TestProbe(probe_facts.OnTheSimulatedBoard):
    @pytest.fixture
    def entry(self, board):
        return board.probe()


class TestBus(BusContract):
    @pytest.fixture
    def entry(self, board):
        return board.bus()

    @pytest.fixture
    def peer(self, board):
        return board.peer()

    @pytest.fixture
    def unplug(self, board):
        return board.kill

    @pytest.fixture
    def stall(self, board):
        return lambda: probe_facts.frozen(board.pid)
