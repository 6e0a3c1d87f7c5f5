"""The contract of a Transport: it moves every byte, in order, and never hangs."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable

import attrs
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from hilgate_sdk import Capture, HilError, Position, Session, Transport, holder, now
from hilgate_sdk.conformance.base import PATIENCE_S, Contract, Harness, Stall, explore


@attrs.frozen(kw_only=True)
class FarEnd:
    """The board's end of the stream. Leave out `send` and `receive` if the board echoes."""

    send: Callable[[bytes], object] | None = None
    receive: Callable[[], bytes] | None = None  # what has come since the last time; may be nothing
    unplug: Callable[[], object] | None = None
    plug: Callable[[], object] | None = None  # undoes `unplug`
    burst_bytes: int = 1 << 16
    patience_s: float = PATIENCE_S  # after this long without progress, bytes count as dropped


class Line:
    """An open session on the device, and the checks on what passes through it."""

    def __init__(self, harness: Harness[Transport], far_end: FarEnd) -> None:
        self._harness, self._far_end = harness, far_end
        harness.act(lambda device: device.start_session(Session()))
        self.capture: Capture = harness.act(lambda device: device.capture)
        self._position = Position()

    def check_inbound(self, data: bytes) -> None:
        (self._far_end.send or self._write)(data)
        assert self._collect(self._captured, len(data)) == data, "bytes were dropped or changed"

    def check_outbound(self, data: bytes) -> None:
        receive, size = self._far_end.receive or self._captured, 1024
        for part in (data[at : at + size] for at in range(0, len(data), size)):
            self._write(part)
            assert self._collect(receive, len(part)) == part, "bytes were dropped or changed"

    def check_silent(self) -> None:
        time.sleep(0.1 + self.capture.settle_s)
        assert not self._captured(), "it made up or repeated bytes"
        assert not (self._far_end.receive and self._far_end.receive()), "it wrote twice"

    def await_failure(self) -> None:
        end = now() + self._far_end.patience_s
        while not self.capture.failure:
            assert now() < end, "it did not notice that the device is gone"
            time.sleep(0.01)

    def _write(self, data: bytes) -> None:
        self._harness.act(lambda device: device.driver.send(data))

    def _captured(self) -> bytes:
        records = self.capture.journal.read(self._position, 0.02)
        self._position = records[-1].end if records else self._position
        assert not (problem := self.capture.failure or self.capture.loss), problem
        return b"".join(record.data for record in records if record.kind == "rx")

    def _collect(self, source: Callable[[], bytes], size: int) -> bytes:
        data, last = b"", now()
        while len(data) < size and now() - last < self._far_end.patience_s:
            if more := source():
                data, last = data + more, now()
        return data


class TransportContract(Contract[Transport]):
    """Override the fixtures `entry` and `far_end`, and `stall` if writes can be held up."""

    @pytest.fixture
    def far_end(self) -> FarEnd:
        """Override. The board must print nothing of its own accord."""
        raise NotImplementedError("give the suite a fixture named far_end")

    def test_every_byte_value_arrives(self, harness: Harness[Transport], far_end: FarEnd) -> None:
        line = Line(harness, far_end)
        line.check_inbound(bytes(range(256)) + b"\r\n\n\r")
        line.check_silent()

    def test_every_byte_value_is_written_once(
        self, harness: Harness[Transport], far_end: FarEnd
    ) -> None:
        line = Line(harness, far_end)
        line.check_outbound(bytes(range(256)) + b"\r\n\n\r")
        line.check_silent()

    def test_a_burst_is_captured_with_no_reader(
        self, harness: Harness[Transport], far_end: FarEnd
    ) -> None:
        Line(harness, far_end).check_inbound(random.Random(1).randbytes(far_end.burst_bytes))

    def test_reading_a_silent_device_does_not_wait(
        self, harness: Harness[Transport], far_end: FarEnd
    ) -> None:
        thread = threading.Thread(target=Line(harness, far_end).capture.sync, daemon=True)
        thread.start()
        thread.join(far_end.patience_s)
        assert not thread.is_alive(), "read waits for data"

    @pytest.mark.parametrize("ending", ["deadline", "cancellation"])
    def test_a_write_that_is_held_up_ends(
        self, harness: Harness[Transport], far_end: FarEnd, stall: Stall, ending: str
    ) -> None:
        Line(harness, far_end)
        cancel = threading.Event()
        if ending == "cancellation":
            threading.Timer(0.3, cancel.set).start()
        limit = {"timeout_s": 0.3} if ending == "deadline" else {"cancel": cancel}
        flood = bytes(1 << 20)
        harness.failure_while_stalled(stall, lambda device: device.driver.send(flood), **limit)

    def test_a_device_that_vanishes_is_reported(
        self, harness: Harness[Transport], far_end: FarEnd
    ) -> None:
        if far_end.unplug is None:
            pytest.skip("the far end cannot be unplugged")
        line = Line(harness, far_end)
        line.check_inbound(b"last words")
        far_end.unplug()
        line.await_failure()
        with pytest.raises(HilError):
            harness.act(lambda device: device.driver.send(b"x"))
        assert harness.act(lambda device: device.end_session())

    def test_any_order_of_opening_closing_and_failing(
        self, harness: Harness[Transport], far_end: FarEnd
    ) -> None:
        explore(lambda: _LifeCycle(harness, far_end), examples=6, steps=15)


class _LifeCycle(RuleBasedStateMachine):
    def __init__(self, harness: Harness[Transport], far_end: FarEnd) -> None:
        super().__init__()
        self.harness, self.far_end = harness, far_end
        self.line: Line | None = None
        self.key: str | None = None
        self.plugged = True

    @precondition(lambda self: not self.line)
    @rule()
    def open(self) -> None:
        if self.plugged:
            self.line = Line(self.harness, self.far_end)
            self.key = self.harness.act(lambda device: device.identity)
        else:
            with pytest.raises(HilError):
                Line(self.harness, self.far_end)

    @rule()
    def close(self) -> None:
        assert self.harness.act(lambda device: device.end_session()) == bool(self.line)
        self.line = None

    @precondition(lambda self: self.line and not self.line.capture.failure)
    @rule(data=st.binary(min_size=1, max_size=64), inbound=st.booleans())
    def transfer(self, data: bytes, inbound: bool) -> None:
        if self.line:
            (self.line.check_inbound if inbound else self.line.check_outbound)(data)

    @precondition(lambda self: self.far_end.unplug and self.far_end.plug)
    @rule()
    def unplug_or_plug(self) -> None:
        if change := self.far_end.unplug if self.plugged else self.far_end.plug:
            change()
        self.plugged = not self.plugged
        if self.line and not self.plugged:
            self.line.await_failure()

    @invariant()
    def is_open_and_leased_only_in_a_session(self) -> None:
        assert self.harness.act(lambda device: device.is_open) == bool(self.line)
        if self.key and self.line:
            assert holder(self.key) is not None

    def teardown(self) -> None:
        self.harness.act(lambda device: device.end_session())
        if self.far_end.plug and not self.plugged:
            self.far_end.plug()
