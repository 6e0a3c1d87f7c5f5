"""Fixtures for the stand-in CAN adapters."""

import contextlib
import sys

import pytest

from support.can_standins import BridgeWire, PcanWire, SlcanWire, build_pcan_library
from support.tools import need


def _only_on_linux():
    if sys.platform != "linux":
        pytest.skip("the stand-in needs Linux")


@pytest.fixture
def bridge(tmp_path):
    _only_on_linux()
    with contextlib.closing(BridgeWire(tmp_path / "bridge")) as wire:
        yield wire


@pytest.fixture
def slcan():
    _only_on_linux()
    with contextlib.closing(SlcanWire()) as wire:
        yield wire


@pytest.fixture(scope="session")
def pcan_library(tmp_path_factory):
    _only_on_linux()
    return build_pcan_library(tmp_path_factory.mktemp("pcan"), need("gcc"))


@pytest.fixture
def pcan(pcan_library, tmp_path, monkeypatch):
    # This process's loader has read LD_LIBRARY_PATH already; a broker's has not.
    monkeypatch.setattr("hilgate_pcan.bus.LINUX_LIBRARY", str(pcan_library))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(pcan_library.parent))
    monkeypatch.setenv("PCAN_STAND_IN", str(tmp_path / "pcan"))
    with contextlib.closing(PcanWire(tmp_path / "pcan")) as wire:
        yield wire


@pytest.fixture
def connect_bus(project):
    """(entry) -> `call(tool, **arguments)` on a bench that has it as its only bus, named bus."""

    def connect(entry, plugins=None, **top_level):
        project.configure({"bus": entry}, **top_level)
        bench = project.bench(plugins)

        def call(tool, **arguments):
            return bench.call(tool, arguments)

        call.bench = bench
        return call

    return connect
