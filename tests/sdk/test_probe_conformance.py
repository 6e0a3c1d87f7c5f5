"""The probe contract passes a sound stand-in, and catches each fault that is planted in it."""

import contextlib
import threading
import time
import uuid

import pytest

from hilgate_sdk import Checksumming, FlashBank, Flashing, HilError
from hilgate_sdk.conformance import base
from hilgate_sdk.conformance import probe as kit

SECTOR = 256
FACTS = kit.ProbeFacts(ram=0x1000, flash=SECTOR, unmapped=0x9000)


def stand_in():
    class Sound(Flashing, Checksumming):
        memory, core, key = bytearray(0x2000), "running", uuid.uuid4().hex
        stalled = threading.Event()

        def identity(self):
            return self.key

        def open(self):
            self.state()

        def close(self):
            pass

        def state(self):
            while self.stalled.is_set():
                self.wait()
            return self.core

        def wait(self):
            self.deadline.sleep(0.01)

        def read_memory(self, address, size):
            if address + size > len(self.memory):
                raise HilError("memory_read_failed", "Unmapped.")
            return bytes(self.memory[address : address + size])

        def reset(self, mode):
            self.core = "running" if mode == "run" else "halted"

        def resume(self):
            self.core = "running"

        def flash_map(self):
            return [FlashBank(start=0, size=1024, name="flash", role="main", sectors=(SECTOR,) * 4)]

        def program(self, segments, progress):
            for segment in segments:
                self.read_memory(segment.address, 1)
                self.erase(segment.address // SECTOR * SECTOR)
            for segment in segments:
                self.memory[segment.address : segment.end] = segment.data

        def erase(self, start):
            self.memory[start : start + SECTOR] = b"\xff" * SECTOR

        def flash_matches(self, segment):
            return self.read_memory(segment.address, len(segment.data)) == segment.data

    return Sound


@contextlib.contextmanager
def stalling(backend):
    backend.stalled.set()
    try:
        yield
    finally:
        backend.stalled.clear()


class TestASoundStandIn(kit.ProbeContract):
    @pytest.fixture
    def entry(self):
        self.backends = {"stand_in": stand_in()}
        return {"plugin": "stand_in"}

    @pytest.fixture
    def facts(self):
        return FACTS

    @pytest.fixture
    def stall(self, entry):
        return lambda: stalling(self.backends["stand_in"])


def erase_all(self, _start):
    self.memory[:1024] = b"\xff" * 1024


FAULTS = {
    "ignores its deadline": ("wait", lambda self: time.sleep(0.01), "it_keeps_its_deadline"),
    "flashes nothing": ("program", lambda *_: None, "a_flash_erases_only_what_it_touches"),
    "does not erase": ("erase", lambda *_: None, "a_flash_erases_only_what_it_touches"),
    "erases it all": ("erase", erase_all, "a_flash_erases_only_what_it_touches"),
    "matches anything": ("flash_matches", lambda *_: True, "a_checksum_sees_one_bit"),
    "resumes on closing": (
        "close",
        lambda self: self.resume(),
        "closing_leaves_the_core_as_it_was",
    ),
    "resumes in some order": ("close", lambda self: self.resume(), "any_order_of_use_and_failure"),
    "halts on opening": (
        "open",
        lambda self: self.reset("halt"),
        "connecting_and_reading_change_nothing",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "PATIENCE_S", 0.3)
    method, faulty, test = FAULTS[fault]
    backend = type("Faulty", (stand_in(),), {method: faulty})
    harness = base.Harness({"plugin": "faulty"}, tmp_path, {"faulty": backend})
    stall = [lambda: stalling(backend)] if method == "wait" else []
    with harness.bench, pytest.raises(AssertionError):
        getattr(kit.ProbeContract(), f"test_{test}")(harness, FACTS, *stall)
