"""A stand-in for the program, on the simulated board."""

import attrs
import pytest

from support import probe_facts
from support.cubeprog_standin import StandIn


class TestCubeProgrammer(probe_facts.OnTheSimulatedBoard):
    @pytest.fixture
    def entry(self, board, tmp_path):
        return StandIn(tmp_path / "tools", board).probe(probe_id=board.serial)

    def test_a_flash_erases_only_what_it_touches(self, harness, facts):
        told = attrs.evolve(facts, sector_size=16 << 10)  # the program does not tell
        super().test_a_flash_erases_only_what_it_touches(harness, told)
