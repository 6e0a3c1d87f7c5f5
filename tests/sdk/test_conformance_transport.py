"""The transport contract passes a sound stand-in, and catches each fault that is planted in it."""

import collections
import contextlib
import time
import uuid

import pytest

from hilgate_sdk import Transport
from hilgate_sdk.conformance import base
from hilgate_sdk.conformance.transport import FarEnd, TransportContract


def loopback():
    class Sound(Transport):
        key, plugged, stalled, settle_ms = uuid.uuid4().hex, True, False, 0

        def identity(self):
            return self.key

        def open(self):
            self.check_plugged()
            self.echo = collections.deque()

        def close(self):
            pass

        def check_plugged(self):
            if not self.plugged:
                raise OSError("unplugged")

        def read(self):
            self.check_plugged()
            return self.echo.popleft() if self.echo else b""

        def write(self, data):
            while self.stalled:
                self.pause()
            self.echo.append(self.carry(data))

        def pause(self):
            self.deadline.sleep(0.01)

        def carry(self, data):
            return data

    return Sound


def far_end_of(backend, **options):
    return FarEnd(
        unplug=lambda: setattr(backend, "plugged", False),
        plug=lambda: setattr(backend, "plugged", True),
        **options,
    )


@contextlib.contextmanager
def stalling(backend):
    backend.stalled = True
    try:
        yield
    finally:
        backend.stalled = False


class TestSoundBackend(TransportContract):
    @pytest.fixture
    def entry(self):
        self.backends = {"loopback": loopback()}
        return {"plugin": "loopback"}

    @pytest.fixture
    def far_end(self, entry):
        return far_end_of(self.backends["loopback"])

    @pytest.fixture
    def stall(self, entry):
        return lambda: stalling(self.backends["loopback"])


FAULTS = {
    "drops a byte": ("carry", lambda _, data: data.replace(b"\0", b""), "every_byte_value_arrives"),
    "overflows": ("carry", lambda _, data: data[:4096], "a_burst_is_captured_with_no_reader"),
    "changes line ends": (
        "carry",
        lambda _, data: data.replace(b"\r\n", b"\n\n"),
        "every_byte_value_is_written_once",
    ),
    "writes twice": (
        "write",
        lambda self, data: self.echo.extend([data, data]),
        "every_byte_value_is_written_once",
    ),
    "ignores its deadline": ("pause", lambda _: time.sleep(0.01), "a_write_that_is_held_up_ends"),
    "looks silent when gone": (
        "check_plugged",
        lambda _: None,
        "a_device_that_vanishes_is_reported",
    ),
    "opens when gone": (
        "open",
        lambda self: setattr(self, "echo", collections.deque()),
        "any_order_of_opening_closing_and_failing",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, tmp_path, monkeypatch):
    method, faulty, test = FAULTS[fault]
    backend = type("Faulty", (loopback(),), {method: faulty})
    harness = base.Harness({"plugin": "faulty"}, tmp_path, {"faulty": backend})
    held_up = []
    if method == "pause":
        monkeypatch.setattr(base, "PATIENCE_S", 0.3)
        held_up = [lambda: stalling(backend), "deadline"]
    far_end = far_end_of(backend, patience_s=0.3)
    with harness.bench, pytest.raises((AssertionError, pytest.fail.Exception)):
        getattr(TransportContract(), f"test_{test}")(harness, far_end, *held_up)
