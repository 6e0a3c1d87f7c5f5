"""Power, on a pty stand-in for a bench supply and on the simulated board's switch."""

import pytest

from hilgate_sdk import Probe, Session
from hilgate_sdk.power import PowerSupply
from support.standins import devices, scripted
from support.supply import StandInSupply


@pytest.fixture
def supply(request):
    made = StandInSupply(getattr(request, "param", "rs3005p"))
    yield made
    made.close()


@pytest.mark.parametrize("supply", ["rs3005p", "ka3005p"], indirect=True)
def test_set_switch_and_read(project, supply):
    project.configure({"psu": supply.entry(idn_serial="0042")})
    bench = project.bench()
    result = bench.call("power_supply_set", {"voltage_v": 5, "current_a": 0.25}).require()
    assert result["read_back"] == {"voltage_v": "5.00", "current_a": "0.250", "output_on": False}
    assert bench.call("power_supply_output", {"on": True})["measured"]["current_a"] == "0.042"
    assert supply.changes == ["ISET1:0.250", "VSET1:05.00", "OUT1"]
    assert bench.call("power_supply_status")["channels"][0]["output_on"]


@pytest.mark.parametrize(
    ("keys", "tool", "arguments", "error_type"),
    [
        ({}, "set", {"voltage_v": 5.01}, "power_supply_limit_exceeded"),
        ({}, "set", {"voltage_v": 1, "current_a": 0.6}, "power_supply_limit_exceeded"),
        (
            {"channels": {1: {"voltage_limit_v": 2}}},
            "set",
            {"voltage_v": 3},
            "power_supply_limit_exceeded",
        ),
        (
            {"channels": {1: {"voltage_limit_v": 9}}},
            "set",
            {"voltage_v": 6},
            "power_supply_limit_exceeded",
        ),
        ({"voltage_limit_v": 3}, "output", {"on": True}, "power_supply_limit_exceeded"),
        ({"voltage_limit_v": 3}, "cycle", {"off_s": 1}, "power_supply_limit_exceeded"),
        ({}, "set", {"voltage_v": 3.305}, "invalid_argument"),
        ({}, "set", {"voltage_v": 3, "channel": 2}, "invalid_argument"),
        ({"current_limit_a": None}, "set", {"voltage_v": 1}, "permission_denied"),
        ({"permissions": {"allow_set": True}}, "output", {"on": False}, "permission_denied"),
        ({"timeout_s": 20}, "cycle", {"off_s": 25}, "invalid_argument"),
        ({"device": "link"}, "output", {"on": False}, "config_invalid"),
        ({"serial_number": "P1"}, "output", {"on": False}, "power_supply_identity_mismatch"),
        ({"idn_serial": "0043"}, "output", {"on": False}, "power_supply_identity_mismatch"),
    ],
)
def test_a_refusal_changes_nothing(project, supply, keys, tool, arguments, error_type):
    project.configure({"psu": supply.entry(**keys)})
    result = project.bench().call(f"power_supply_{tool}", arguments)
    assert (result.error_type, result["side_effect_status"]) == (error_type, "not_started")
    assert supply.changes == []


def test_the_port_is_known_by_its_usb_serial_number(project, supply, stand_in_usb):
    project.configure({"psu": supply.entry(serial_number="p1")})
    stand_in_usb.plug("P1", supply.entry()["device"])
    assert project.bench().call("power_supply_status").ok


def test_a_voltage_from_the_knob_gets_no_more_current(project, supply):
    project.configure({"psu": supply.entry()})
    supply.on, supply.values["VSET1"] = True, "24.00"
    bench = project.bench()
    refused = bench.call("power_supply_set", {"current_a": 0.5})
    assert refused.error_type == "power_supply_limit_exceeded"
    assert bench.call("power_supply_set", {"current_a": 0.5, "voltage_v": -0.0}).ok
    assert supply.changes == ["VSET1:00.00", "ISET1:0.500"]


def test_a_run_does_not_keep_a_limit_that_was_lowered(project, supply):
    project.configure({"psu": supply.entry()})
    bench = project.bench()
    assert bench.call("bench_run_start", {"devices": [{"kind": "power_supply"}]}).ok
    project.configure({"psu": supply.entry(voltage_limit_v=3)})
    for tool, arguments in (
        ("set", {"voltage_v": 5}),
        ("output", {"on": True}),
        ("cycle", {"off_s": 1}),
    ):
        assert bench.call(f"power_supply_{tool}", arguments).error_type == "config_changed"
    assert bench.call("power_supply_output", {"on": False}).ok
    assert supply.changes == ["OUT0"]


def test_power_spares_a_console_that_another_bench_captures(project, board):
    project.configure({"dut": board.probe(), "uart": board.port(), "psu": board.power()})
    bench, other = project.bench(), project.bench()
    assert other.call("com_session_start").ok
    assert bench.call("power_supply_output", {"on": False}).error_type == "device_busy"
    assert other.call("power_supply_output", {"on": False}).ok


def test_no_operation_gets_past_a_limit(project, rig, supply):
    project.configure({"psu": supply.entry()})
    script = scripted(lambda call: call.device(PowerSupply).driver.adjust(1, 24, None))
    result = project.bench(rig.plugins(script)).call("script")
    assert (result.error_type, supply.changes) == ("power_supply_limit_exceeded", [])


def test_a_supply_that_does_not_obey_is_no_success(project, supply):
    project.configure({"psu": supply.entry()})
    supply.obeys = False
    bench = project.bench()
    for tool, arguments in (("set", {"voltage_v": 1}), ("output", {"on": True})):
        result = bench.call(f"power_supply_{tool}", arguments)
        assert result.error_type == "power_supply_readback_mismatch"
    assert supply.changes == ["VSET1:01.00", "OUT1"]


def test_a_silent_supply(project, supply):
    project.configure({"psu": supply.entry()})
    supply.name = ""
    supply.ending = b""
    assert project.bench().call("power_supply_status").error_type == "power_supply_no_reply"


def test_power_closes_a_warm_probe_and_spares_a_board_in_use(project, rig, tag, supply):
    project.configure({**devices(tag), "psu": supply.entry()})
    debug = scripted(lambda call: call.device(Probe).start_session(Session()))
    bench, other = project.bench(rig.plugins()), project.bench(rig.plugins(debug))
    assert other.call("reset").ok
    assert bench.call("power_supply_output", {"on": False}).ok
    assert rig.did[-1] == "close"
    assert other.call("script").ok
    for caller in (bench, other):
        assert caller.call("power_supply_output", {"on": False}).error_type == "device_busy"
    assert supply.changes == ["OUT0"]


PLAN = """
version: 6
steps:
  - {device: uart, action: uart_open}
  - {device: dut, action: reset}
  - {device: uart, action: uart_command, text: ping, comparator: {pattern: pong}, timeout_s: 20}
  - {device: psu, action: %s}
  - {device: uart, action: uart_expect, text: Hello World, timeout_s: %s}
"""


@pytest.mark.parametrize(
    ("step", "timeout_s", "boots"),
    [("power_cycle, off_s: 0.5", 20, True), ("power_output, on: false", 0.2, False)],
)
def test_the_simulated_boards_switch_in_a_plan(project, board, firmware, step, timeout_s, boots):
    board.load(firmware)
    project.configure(
        {"dut": board.probe("sim"), "uart": board.port("sim_uart"), "psu": board.power()}
    )
    plan = project.write("plan.yaml", PLAN % (step, timeout_s))
    result = project.bench().call("test_reactor_run", {"test_config_path": plan})
    assert (result.ok, result.get("failed_step")) == (boots, None if boots else 5), result
