"""Choosing a probe, with real pyOCD and a stand-in for its USB listing."""

import sys
from pathlib import Path

import attrs
import pytest

from hilgate_pyocd import link
from hilgate_pyocd.probe import PyOcdConfig
from hilgate_pyocd.selection import choose


@pytest.fixture
def attach(monkeypatch, stand_in_usb):
    def attach(*boards, in_inventory=True):
        listed = [f"{board.serial}={board.pyocd_port}" for board in boards]
        command = [sys.executable, Path(__file__).with_name("usb_standin.py"), *listed]
        monkeypatch.setattr(link, "python_command", lambda _module: command)
        for board in boards if in_inventory else ():
            stand_in_usb.plug(board.serial)

    return attach


def test_no_probe_is_an_error_and_no_quarantine(project, board, attach):
    attach()
    project.configure({"dut": board.probe("pyocd", probe_id=None)})
    bench = project.bench()
    assert bench.call("reset_target").error_type == "adapter_not_found"
    attach(board)
    assert bench.call("probe_target").require()["probe_id"] == board.serial


@pytest.mark.parametrize("in_inventory", [True, False])
def test_of_two_probes_none_is_picked(project, make_board, attach, in_inventory):
    boards = [make_board(), make_board()]
    attach(*boards, in_inventory=in_inventory)
    project.configure({"dut": boards[0].probe("pyocd", probe_id=None)})
    result = project.bench().call("reset_target")
    assert result.error_type == "ambiguous_hardware"
    assert all(board.serial in result.summary for board in boards)
    assert [board.counters()["connections"] for board in boards] == [0, 0]


@pytest.mark.parametrize("in_inventory", [True, False])
def test_fragments_of_one_serial_are_one_lease(project, make_board, attach, in_inventory):
    other, board = make_board(), make_board()
    attach(other, board, in_inventory=in_inventory)
    head, tail = board.serial[:-1], board.serial[1:].lower()
    project.configure(
        {"head": board.probe("pyocd", probe_id=head), "tail": board.probe("pyocd", probe_id=tail)}
    )
    holder = project.bench()
    holder.call("bench_run_start", {"devices": [{"kind": "debugger", "id": "head"}]}).require()
    assert project.bench().call("probe_target", {"debugger_id": "tail"}).error_type == "device_busy"
    holder.call("probe_target", {"debugger_id": "head"}).require()
    assert [each.counters()["connections"] for each in (other, board)] == [0, 1]


def test_a_whole_serial_wins_over_one_that_contains_it():
    assert choose("abc1", ["ABC12", "ABC1"]) == "ABC1"
    assert choose("000801012345", ["801012345"]) == "801012345"


def test_an_agent_cannot_edit_in_a_host_or_another_chip():
    settings = attrs.fields(PyOcdConfig)
    assert not settings.probe_id.metadata["editable"]
    assert not settings.target_type.metadata["editable"]
