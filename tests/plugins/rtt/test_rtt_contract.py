import contextlib

import pytest

from hilgate_sdk import Debugging, Probe
from hilgate_sdk.conformance.transport import FarEnd, TransportContract
from support.debugging import elf_at, source


class TestRtt(TransportContract):
    outliving = ("hilgate_sim",)

    @pytest.fixture
    def entry(self, board, compile_firmware):
        elf = compile_firmware(source("rtt"), "-Og", ['BANNER=""', "ANSWER(c)=c"])
        board.load(elf)
        [block] = elf_at(elf).find("_SEGGER_RTT")
        ram = [{"start": 0x20000000, "size": 1024}]
        patience = {"find_timeout_s": 60, "write_timeout_s": 60}
        return {
            "plugin": "rtt",
            "debugger": "probe",
            "address": block.address,
            "ram": ram,
        } | patience

    @pytest.fixture
    def other_devices(self, board):
        return {"probe": board.probe()}

    @pytest.fixture
    def far_end(self, board):
        return FarEnd(burst_bytes=1024, unplug=board.unplug_probe)

    @pytest.fixture
    def stall(self, harness):
        @contextlib.contextmanager
        def halted():
            harness.call(lambda call: call.device(Probe, "probe").able(Debugging).halt())
            yield

        return halted
