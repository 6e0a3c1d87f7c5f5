"""Real pyOCD on the simulated board."""

import pytest

from hilgate_sdk.conformance.probe import ProbeContract
from support import counting


class TestPyOcd(ProbeContract):
    @pytest.fixture
    def entry(self, board):
        return board.probe("pyocd")

    @pytest.fixture(autouse=True)
    def facts(self, board, compile_firmware):
        board.load(elf := compile_firmware(counting.SOURCE))
        return counting.facts_of(elf)

    @pytest.fixture
    def stall(self, board):
        return lambda: counting.suspended(board.pid)
