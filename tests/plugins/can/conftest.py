from pathlib import Path

import pytest

from support.can_standins import MemoryWire


@pytest.fixture(scope="session")
def vehicle_dbc():
    return Path(__file__).with_name("vehicle.dbc").read_bytes()


@pytest.fixture
def wire():
    return MemoryWire()


@pytest.fixture
def call(wire, project, connect_bus, vehicle_dbc):
    """Calls on a stand-in bus that is open and has a DBC file."""
    call = connect_bus(wire.entry(dbc=project.write("vehicle.dbc", vehicle_dbc)), wire.plugins())
    call("can_session_start").require()
    return call
