"""The contract of a Probe and of its optional abilities. It assumes no architecture.

    class TestMyProbe(ProbeContract):
        @pytest.fixture
        def entry(self):
            return {"plugin": "my_probe", "probe_id": "1234"}

        @pytest.fixture
        def facts(self):
            return ProbeFacts(ram=0x20010000, flash=0x08008000)

Each test starts from a board that is running a firmware. A test whose fact or ability is missing
is skipped.
"""

from __future__ import annotations

import itertools
import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

import attrs
import pytest
from hypothesis import strategies
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from hilgate_sdk import (
    Checksumming,
    Debugging,
    Device,
    Flashing,
    HilError,
    Probe,
    Region,
    Segment,
)
from hilgate_sdk.conformance.base import PATIENCE_S, Contract, Harness, Stall, explore

T = TypeVar("T")
Rig = Harness[Probe]


@attrs.frozen(kw_only=True)
class ProbeFacts:
    ram: int  # 1 KiB of RAM that the firmware leaves alone
    flash: int | None = None  # the first of two neighbouring sectors that may be erased
    sector_size: int = 4096  # only for a backend whose flash map gives no sectors
    unmapped: int | None = None  # an address that cannot be read
    counter: int | None = None  # a word of RAM that the firmware keeps changing
    loop: int | None = None  # an instruction that the firmware keeps coming back to
    program_counter: str = "pc"
    register: str | None = None  # a general register, such as r0 or a0


class ProbeContract(Contract[Probe]):
    @pytest.fixture
    def facts(self) -> ProbeFacts:
        """Override: what the suite must know about the board and its firmware."""
        raise NotImplementedError("give the suite a fixture named facts")

    def touch(self, device: Device[Probe]) -> object:
        return device.driver.state()

    def test_describing_it_opens_nothing(self, harness: Rig) -> None:
        assert not harness.act(lambda device: (device.driver.describe(), device.is_open)[1])

    def test_connecting_and_reading_change_nothing(self, harness: Rig, facts: ProbeFacts) -> None:
        def read_everything() -> bytes:
            harness.driver.identify()
            if issubclass(harness.backend, Flashing):
                harness.driver.flash_map()
            return bytes(harness.driver.read_memory(facts.ram, 1024))

        before = read_everything()
        _assert_runs(harness, facts)
        if not harness.backend.halts_at_reset:
            return
        harness.driver.restart("halt")
        counter = _counter(harness, facts)
        harness.disconnect()
        assert read_everything() == before
        assert harness.driver.state() == "halted"
        assert _counter(harness, facts) == counter

    def test_any_size_is_read_at_any_alignment(self, harness: Rig, facts: ProbeFacts) -> None:
        if issubclass(harness.backend, Debugging):
            harness.driver.write_memory(facts.ram, _noise(1024))
        whole = harness.driver.read_memory(facts.ram, 1024)
        assert len(whole) == 1024
        for offset, size in ((0, 1), (1, 2), (2, 2), (4, 4), (3, 9), (1, 1022)):
            assert harness.driver.read_memory(facts.ram + offset, size) == whole[offset:][:size]

    def test_a_bad_address_is_an_error_that_passes(self, harness: Rig, facts: ProbeFacts) -> None:
        with pytest.raises(HilError):
            harness.driver.read_memory(_given(facts.unmapped, "unmapped"), 4)
        assert len(harness.driver.read_memory(facts.ram, 4)) == 4
        _assert_runs(harness, facts)

    @pytest.mark.parametrize("mode", ["halt", "init"])
    def test_a_reset_can_halt(self, harness: Rig, facts: ProbeFacts, mode: str) -> None:
        if not harness.backend.halts_at_reset:
            pytest.skip("the backend does not halt at reset")
        harness.driver.restart(mode)
        assert harness.driver.state() == "halted"
        harness.driver.resume()
        _assert_runs(harness, facts)
        harness.driver.resume()
        _assert_runs(harness, facts)

    def test_closing_leaves_the_core_as_it_was(self, harness: Rig, facts: ProbeFacts) -> None:
        if harness.backend.halts_at_reset:
            harness.driver.restart("halt")
            harness.disconnect()
            assert harness.driver.state() == "halted"
        harness.driver.restart("run")
        harness.disconnect()
        _assert_runs(harness, facts)

    def test_it_keeps_its_deadline(self, harness: Rig, facts: ProbeFacts, stall: Stall) -> None:
        harness.driver.state()
        for _connection in ("open", "closed"):
            error = harness.failure_while_stalled(stall, self.touch, timeout_s=0.3)
            assert error.error_type == "timeout"
        _assert_runs(harness, facts)

    def test_a_wait_can_be_cancelled(self, harness: Rig, stall: Stall) -> None:
        harness.driver.state()
        cancel = threading.Event()

        def cancelled_soon(device: Device[Probe]) -> object:
            threading.Timer(0.2, cancel.set).start()
            return self.touch(device)

        error = harness.failure_while_stalled(stall, cancelled_soon, cancel=cancel)
        assert error.error_type == "cancelled"

    def test_any_order_of_use_and_failure(self, harness: Rig, facts: ProbeFacts) -> None:
        explore(lambda: _ProbeMachine(harness, facts), examples=4, steps=10)

    def test_the_flash_map_is_consistent(self, harness: Rig) -> None:
        harness.need(Flashing)
        banks = sorted(harness.driver.flash_map(), key=lambda bank: bank.start)
        assert all(sum(bank.sectors) in (0, bank.size) for bank in banks)
        main = [bank for bank in banks if bank.role == "main"]
        assert all(first.end <= second.start for first, second in itertools.pairwise(main))

    def test_a_flash_erases_only_what_it_touches(self, harness: Rig, facts: ProbeFacts) -> None:
        first, second, erased = _sectors(harness, facts)
        old = [Segment(first.start, _noise(first.size)), Segment(second.start, _noise(second.size))]
        _flash(harness, old)
        for segment in old:
            assert _read(harness, segment) == segment.data, "it reported a flash that it did not do"
        new = [Segment(first.start + 32, _noise(33)), Segment(first.start + 160, _noise(7))]
        _flash(harness, new)
        expected = bytearray([erased]) * first.size
        for segment in new:
            expected[segment.address - first.start : segment.end - first.start] = segment.data
        assert _read(harness, old[0]) == expected, "the rest of a touched sector must be erased"
        assert _read(harness, old[1]) == old[1].data, "a sector that was not named changed"
        harness.driver.restart("run")
        _assert_runs(harness, facts)

    def test_a_flash_outside_flash_fails(self, harness: Rig, facts: ProbeFacts) -> None:
        _sectors(harness, facts)
        with pytest.raises(HilError):
            _flash(harness, [Segment(_given(facts.unmapped, "unmapped"), _noise(64))])

    def test_a_checksum_sees_one_bit(self, harness: Rig, facts: ProbeFacts) -> None:
        harness.need(Checksumming)
        first, _second, _erased = _sectors(harness, facts)
        data = _noise(first.size)
        _flash(harness, [Segment(first.start, data)])
        for index in (0, len(data) // 2, len(data) - 1):
            other = data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]
            assert not harness.driver.flash_matches(Segment(first.start, other))
            assert harness.driver.flash_matches(Segment(first.start, data))
        harness.driver.restart("run")
        _assert_runs(harness, facts)

    def test_halting_stops_the_core(self, harness: Rig, facts: ProbeFacts) -> None:
        harness.need(Debugging)
        with pytest.raises(HilError) as refusal:
            harness.driver.read_registers([facts.program_counter])
        assert refusal.value.error_type == "target_running"
        harness.driver.halt()
        stopped = (_where(harness, facts), _counter(harness, facts))
        harness.driver.halt()
        harness.disconnect()
        assert harness.driver.state() == "halted"
        assert (_where(harness, facts), _counter(harness, facts)) == stopped
        harness.driver.resume()
        _assert_runs(harness, facts)

    def test_a_written_register_reaches_the_core(self, harness: Rig, facts: ProbeFacts) -> None:
        harness.need(Debugging)
        name = _given(facts.register, "register")
        harness.driver.halt()
        harness.driver.write_register(name, 0x12345678)
        assert harness.driver.read_registers([name]) == {name: 0x12345678}
        harness.disconnect()
        assert harness.driver.read_registers([name]) == {name: 0x12345678}
        with pytest.raises(HilError):
            harness.driver.read_registers(["no_such_register"])

    def test_a_write_changes_only_its_bytes(self, harness: Rig, facts: ProbeFacts) -> None:
        harness.need(Debugging)
        expected = bytearray(_noise(1024))
        harness.driver.write_memory(facts.ram, bytes(expected))
        for offset, size in ((1, 1), (6, 2), (12, 4), (19, 2), (33, 301)):
            expected[offset : offset + size] = data = _noise(size)
            harness.driver.write_memory(facts.ram + offset, data)
        assert harness.driver.read_memory(facts.ram, 1024) == expected
        _assert_runs(harness, facts)

    def test_a_breakpoint_stops_until_it_is_cleared(self, harness: Rig, facts: ProbeFacts) -> None:
        harness.need(Debugging)
        loop = _given(facts.loop, "loop")
        harness.driver.halt()
        harness.driver.set_breakpoint(loop)
        for _ in range(2):
            harness.driver.resume()
            _eventually(lambda: harness.driver.state() == "halted", "the breakpoint was not hit")
            assert _where(harness, facts) == loop
        harness.driver.clear_breakpoint(loop)
        harness.driver.resume()
        _assert_runs(harness, facts)

    def test_closing_removes_breakpoints(self, harness: Rig, facts: ProbeFacts) -> None:
        harness.need(Debugging)
        harness.driver.halt()
        harness.driver.set_breakpoint(_given(facts.loop, "loop"))
        harness.disconnect()
        harness.driver.resume()
        _assert_runs(harness, facts)


class _ProbeMachine(RuleBasedStateMachine):
    """Whatever came before, the core is in the state that the last action left it in."""

    def __init__(self, harness: Rig, facts: ProbeFacts) -> None:
        super().__init__()
        self.harness, self.facts = harness, facts
        self.debugs = issubclass(harness.backend, Debugging)
        self.written: bytes | None = None
        self.reset(halt=False)

    @rule(halt=strategies.booleans())
    def reset(self, halt: bool) -> None:
        halt = halt and self.harness.backend.halts_at_reset
        self.harness.driver.restart("halt" if halt else "run")
        self.expected, self.written = "halted" if halt else "running", None

    @rule()
    def resume(self) -> None:
        self.harness.driver.resume()
        self.expected = "running"

    @precondition(lambda self: self.debugs)
    @rule()
    def halt(self) -> None:
        self.harness.driver.halt()
        self.expected = "halted"

    @precondition(lambda self: self.debugs)
    @rule(data=strategies.binary(min_size=1, max_size=16))
    def write(self, data: bytes) -> None:
        self.harness.driver.write_memory(self.facts.ram, data)
        self.written = data

    @rule()
    def close(self) -> None:
        self.harness.disconnect()

    @precondition(lambda self: self.facts.unmapped is not None)
    @rule()
    def fail(self) -> None:
        with pytest.raises(HilError):
            self.harness.driver.read_memory(self.facts.unmapped, 4)

    @invariant()
    def is_as_it_was_left(self) -> None:
        assert self.harness.driver.state() == self.expected
        if self.written:
            assert _read(self.harness, Segment(self.facts.ram, self.written)) == self.written


def _given(fact: T | None, name: str) -> T:
    if fact is None:
        pytest.skip(f"the facts lack {name}")
    return fact


def _noise(size: int) -> bytes:
    return random.Random(size).randbytes(size)


def _read(harness: Rig, segment: Segment) -> bytes:
    return bytes(harness.driver.read_memory(segment.address, len(segment.data)))


def _counter(harness: Rig, facts: ProbeFacts) -> bytes | None:
    return None if facts.counter is None else _read(harness, Segment(facts.counter, bytes(4)))


def _where(harness: Rig, facts: ProbeFacts) -> int:
    return int(harness.driver.read_registers([facts.program_counter])[facts.program_counter])


def _eventually(condition: Callable[[], bool], otherwise: str) -> None:
    end = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < end, otherwise
        time.sleep(0.005)


def _assert_runs(harness: Rig, facts: ProbeFacts) -> None:
    for _ in range(0 if facts.counter is None else 2):
        before = _counter(harness, facts)
        _eventually(lambda: _counter(harness, facts) != before, "the firmware does not run")  # noqa: B023
    assert harness.driver.state() == "running"


def _sectors(harness: Rig, facts: ProbeFacts) -> tuple[Region, Region, int]:
    """The two sectors that may be erased, and the value that erasing leaves."""
    harness.need(Flashing)
    start, sizes, erased = _given(facts.flash, "flash"), (facts.sector_size,) * 2, 0xFF
    for bank in harness.driver.flash_map():
        if bank.start <= start < bank.end:
            erased = bank.erased_value
            if bank.sectors:
                index = list(itertools.accumulate(bank.sectors, initial=bank.start)).index(start)
                sizes = bank.sectors[index : index + 2]
    first = Region(start=start, size=sizes[0])
    return first, Region(start=first.end, size=sizes[1]), erased


def _flash(harness: Rig, segments: list[Segment]) -> None:
    reported: list[int] = []

    def flash(device: Device[Probe]) -> None:
        device.able(Flashing).halt_for_flash("init")
        device.able(Flashing).flash(segments, reported.append)

    harness.act(flash)
    assert reported == sorted(reported), "progress went backwards"
