"""The contract of a CAN backend, checked against another node on the same bus."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

import pytest
from hypothesis import strategies
from hypothesis.stateful import RuleBasedStateMachine, rule

from hilgate_sdk import Bus, Capture, Declined, Device, Frame, HilError, Position, Session, now
from hilgate_sdk.can import FD_LENGTHS, id_bits
from hilgate_sdk.conformance.base import PATIENCE_S, Contract, Harness, Stall, explore

BURST = 300
CLOCK_SLACK_S = 0.25


class Peer(Protocol):
    """Another node on the bus."""

    def send(self, frame: Frame) -> None:
        """Return once the frame is on the bus."""

    def read(self) -> Sequence[Frame]:
        """What others have sent since the last call, without waiting."""


def _listen(device: Device[Bus]) -> Capture:
    device.start_session(Session())
    return device.capture


def _plain(frames: Sequence[Frame]) -> list[Frame]:
    """Without times, and without the FD flag, which a short frame loses on some adapters."""
    return [frame._replace(time=None, fd=False) for frame in frames]


class _Exchange:
    """An open bus and its peer, each read in step with what the other has sent."""

    def __init__(self, harness: Harness[Bus], peer: Peer, patience_s: float) -> None:
        self.harness, self.peer, self._patience_s = harness, peer, patience_s
        self.capture = harness.act(_listen)
        self._position = Position()

    def captured(self) -> list[Frame]:
        frames = []
        while records := self.capture.journal.read(self._position):
            frames += [Frame.decode(r.data, r.time) for r in records if r.kind == "rx"]
            self._position = records[-1].end
        return frames

    def soon(self, condition: Callable[[], object]) -> bool:
        end = now() + self._patience_s
        while not condition() and now() < end:
            time.sleep(0.002)
        return bool(condition())

    def _gather(self, read: Callable[[], Sequence[Frame]], count: int) -> list[Frame]:
        frames: list[Frame] = []

        def complete() -> bool:
            frames.extend(read())
            return len(frames) >= count

        self.soon(complete)
        return frames

    def inward(self, frames: Sequence[Frame], expected: Sequence[Frame] = ()) -> list[Frame]:
        for frame in frames:
            self.peer.send(frame)
        arrived = self._gather(self.captured, len(expected or frames))
        assert _plain(arrived) == _plain(expected or frames), "the capture differs from the bus"
        assert self.capture.loss is None
        return arrived

    def outward(self, frames: Sequence[Frame]) -> None:
        for frame in frames:
            self.harness.driver.send(frame)
        arrived = self._gather(self.peer.read, len(frames))
        assert _plain(arrived) == _plain(frames), "the bus did not carry exactly what was sent"

    def refused(self, frame: Frame) -> str:
        with pytest.raises(Declined) as refusal:
            self.harness.driver.send(frame)
        return refusal.value.error_type


def _frames(fd: bool) -> strategies.SearchStrategy[Frame]:
    @strategies.composite
    def frame(draw: strategies.DrawFn) -> Frame:
        extended = draw(strategies.booleans())
        identifier = draw(strategies.integers(0, id_bits(extended)))
        if not fd and draw(strategies.integers(0, 5)) == 5:
            return Frame(identifier, b"", extended, rtr=True)
        size = draw(strategies.sampled_from(FD_LENGTHS if fd else range(9)))
        data = draw(strategies.binary(min_size=size, max_size=size))
        return Frame(identifier, data, extended, fd=fd)

    return frame()


class BusContract(Contract[Bus]):
    """Override `entry` and `peer`; if you can, also `unplug`, `overflow` and `stall`."""

    patience_s: ClassVar[float] = PATIENCE_S

    @pytest.fixture
    def peer(self) -> Peer:
        """Override: another node on the bus of `entry`."""
        raise NotImplementedError("give the suite a fixture named peer")

    @pytest.fixture
    def unplug(self) -> Callable[[], object]:
        """Override: makes the adapter vanish."""
        pytest.skip("the suite has no fixture named unplug")

    @pytest.fixture
    def overflow(self) -> Callable[[], object]:
        """Override: makes the adapter or its driver lose received frames."""
        pytest.skip("the suite has no fixture named overflow")

    @pytest.fixture
    def fd(self, entry: Mapping[str, Any]) -> bool:
        return bool(entry.get("fd"))

    @pytest.fixture
    def exchange(self, peer: Peer, harness: Harness[Bus]) -> _Exchange:
        return _Exchange(harness, peer, self.patience_s)

    @pytest.fixture
    def variant(
        self, entry: Mapping[str, Any], other_devices: Mapping[str, Any], tmp_path: Path
    ) -> Callable[..., Harness[Bus]]:
        folder = tmp_path / "variant"
        return lambda **keys: Harness({**entry, **keys}, folder, self.backends, other_devices)

    def test_any_traffic_arrives_once_and_in_order(self, exchange: _Exchange, fd: bool) -> None:
        some = strategies.lists(_frames(fd), min_size=1, max_size=4)

        class Traffic(RuleBasedStateMachine):
            @rule(frames=some)
            def receive(self, frames: list[Frame]) -> None:
                exchange.inward(frames)

            @rule(frames=some)
            def send(self, frames: list[Frame]) -> None:
                exchange.outward(frames)

            @rule(frame=_frames(fd))
            def get_an_answer_that_equals_the_request(self, frame: Frame) -> None:
                exchange.outward([frame])
                exchange.inward([frame, Frame(1, fd=fd)])

        explore(Traffic, examples=3, steps=8)

    def test_the_frame_format_is_part_of_an_id(self, exchange: _Exchange, fd: bool) -> None:
        frames = [Frame(0x124, b"\1", extended, fd=fd) for extended in (False, True)]
        exchange.outward(frames)
        exchange.inward(frames)

    def test_its_own_frames_are_not_received(self, exchange: _Exchange, fd: bool) -> None:
        exchange.outward([Frame(0x123, b"ours", fd=fd)])
        exchange.inward([Frame(0x124, b"theirs", fd=fd)])

    def test_a_burst_that_nobody_reads_is_kept(self, exchange: _Exchange, fd: bool) -> None:
        exchange.inward([Frame(0x100, n.to_bytes(2, "big"), fd=fd) for n in range(BURST)])

    def test_nothing_lingers_past_its_settle_time(self, exchange: _Exchange, fd: bool) -> None:
        """Or a frame from before a reset could meet an expectation after it."""
        frames = [Frame(0x100, bytes([n]), fd=fd) for n in range(20)]
        for frame in frames:
            exchange.peer.send(frame)
        time.sleep(exchange.capture.settle_s)
        exchange.capture.sync()
        assert _plain(exchange.captured()) == _plain(frames), "frames came after the settle time"

    def test_times_are_on_the_clock_of_now(self, exchange: _Exchange, fd: bool) -> None:
        before = now()
        [frame] = exchange.inward([Frame(1, fd=fd)])
        assert before - CLOCK_SLACK_S < (frame.time or 0) < now() + CLOCK_SLACK_S

    def test_a_frame_that_does_not_fit_is_refused(self, exchange: _Exchange, fd: bool) -> None:
        for size in (11, 65) if fd else (9,):
            exchange.refused(Frame(1, bytes(size), fd=fd))
        exchange.refused(Frame(0x923, fd=fd))
        exchange.outward([Frame(1, bytes(range(12 if fd else 8)), fd=fd)])

    def test_a_filter_binds_both_ways(self, variant: Any, peer: Peer, fd: bool) -> None:
        harness = variant(filter=[{"id": 0x120, "mask": 0x7F0}])
        inside, outside = Frame(0x123, fd=fd), Frame(0x133, fd=fd)
        with harness.bench:
            exchange = _Exchange(harness, peer, self.patience_s)
            exchange.inward([outside, inside._replace(extended=True), inside], [inside])
            exchange.refused(outside)
            exchange.outward([inside])

    @pytest.mark.parametrize("enforcement", ["controller", "service"])
    def test_listen_only_is_kept_or_refused(
        self, variant: Any, peer: Peer, fd: bool, enforcement: str
    ) -> None:
        harness = variant(listen_only=True, listen_only_enforcement=enforcement)
        refusals = ("can_listen_only_unconfirmed", "can_listen_only_unsupported")
        with harness.bench:
            try:
                exchange = _Exchange(harness, peer, self.patience_s)
            except HilError as error:
                if enforcement == "controller" and error.error_type in refusals:
                    return
                raise
            assert exchange.refused(Frame(1, fd=fd)) == "can_listen_only_mode"
            exchange.inward([Frame(2, fd=fd)])
            assert not peer.read()

    def test_a_vanished_adapter_is_noticed(self, unplug: Any, exchange: _Exchange) -> None:
        unplug()
        assert exchange.soon(lambda: exchange.capture.failure), "it looks like a silent bus"

    def test_lost_frames_are_reported(self, overflow: Any, exchange: _Exchange) -> None:
        overflow()
        assert exchange.soon(lambda: exchange.capture.loss), "frames were lost in silence"

    def test_opening_keeps_its_deadline(self, harness: Harness[Bus], stall: Stall) -> None:
        harness.failure_while_stalled(stall, self.touch, timeout_s=0.3)
