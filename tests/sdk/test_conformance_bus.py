"""The bus contract passes a sound backend, and catches each planted fault."""

import contextlib
import time

import pytest

from hilgate_sdk import Bus, now
from hilgate_sdk.can_adapters import AdapterClock
from hilgate_sdk.conformance.base import Harness
from hilgate_sdk.conformance.bus import BusContract, _Exchange
from support.can_standins import MemoryWire

SOUND = MemoryWire()


class TestSoundBackend(BusContract):
    backends = {"memory": SOUND.backend}  # noqa: RUF012

    @pytest.fixture
    def entry(self):
        return SOUND.entry(fd=True)

    @pytest.fixture
    def peer(self):
        return SOUND

    @pytest.fixture
    def unplug(self):
        return lambda: SOUND.send(OSError("unplugged"))

    @pytest.fixture
    def overflow(self):
        return lambda: SOUND.send("lost")


def _echoes(wire):
    wire.answer = lambda frame: [frame]


def _sends_twice(wire):
    wire.backend.write = lambda _self, frame: wire.sent.extend([frame, frame])


def _sends_extended(wire):
    wire.backend.write = lambda _self, frame: wire.sent.append(frame._replace(extended=True))


def _ignores_its_settings(wire):
    wire.backend.send = Bus.send


def _reading(change):
    def plant(wire):
        read = wire.backend.read
        wire.backend.read = lambda self: change(wire, read(self))

    return plant


def _holds_frames_back(wire):
    read, due = wire.backend.read, time.monotonic() + 60
    wire.backend.read = lambda self: read(self) if time.monotonic() > due else []


def _swallows_trouble(wire):
    read = wire.backend.read

    def quiet(self):
        self.host.lost = lambda _reason: None
        with contextlib.suppress(OSError):
            return read(self)
        return []

    wire.backend.read = quiet


@pytest.mark.parametrize(
    ("plant", "test"),
    [
        (_echoes, "its_own_frames_are_not_received"),
        (_sends_twice, "any_traffic_arrives_once_and_in_order"),
        (
            _reading(lambda wire, frames: [f for f in frames if f not in wire.sent]),
            "any_traffic_arrives_once_and_in_order",
        ),
        (_sends_extended, "the_frame_format_is_part_of_an_id"),
        (
            _reading(lambda _, frames: [f for f in frames if f.data != b"\1\0"]),
            "a_burst_that_nobody_reads_is_kept",
        ),
        (
            _reading(lambda _, frames: [f._replace(time=5.0) for f in frames]),
            "times_are_on_the_clock_of_now",
        ),
        (_holds_frames_back, "nothing_lingers_past_its_settle_time"),
        (_ignores_its_settings, "a_frame_that_does_not_fit_is_refused"),
        (_swallows_trouble, "a_vanished_adapter_is_noticed"),
        (_swallows_trouble, "lost_frames_are_reported"),
    ],
)
def test_a_planted_fault_is_caught(tmp_path, plant, test):
    wire = MemoryWire()
    plant(wire)
    harness = Harness(wire.entry(), tmp_path, {"memory": wire.backend})
    trouble = {
        "a_vanished_adapter_is_noticed": {"unplug": lambda: wire.send(OSError())},
        "lost_frames_are_reported": {"overflow": lambda: wire.send("lost")},
    }.get(test, {"fd": False})
    with harness.bench:
        exchange = _Exchange(harness, wire, patience_s=0.1)
        with pytest.raises((AssertionError, pytest.fail.Exception)):
            getattr(BusContract(), f"test_{test}")(exchange=exchange, **trouble)


def test_an_adapters_clock_keeps_its_intervals_and_never_runs_ahead():
    clock, start = AdapterClock(), now()
    assert clock.times([5.0, 5.01], start + 0.011) == pytest.approx([start, start + 0.01], abs=2e-3)
    assert clock.times([5.02], start + 0.5) == pytest.approx([start + 0.02], abs=2e-3)
    assert clock.times([0.001], start + 0.6) == pytest.approx([start + 0.6], abs=1e-5)
    assert clock.times([0.001], start + 0.7) == pytest.approx([start + 0.7], abs=1e-5)
    clock.times([], start + 9)
    assert clock.times([8.0], start + 9.01) == pytest.approx([start + 9.01], abs=1e-5)
