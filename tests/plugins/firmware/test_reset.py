import json

import pytest

from hilgate_sdk import Plugins, usb
from hilgate_sim.probe import SimProbe

on_each_backend = pytest.mark.parametrize("backend", ["sim", "openocd", "pyocd"])


@pytest.fixture(autouse=True)
def _running(board, firmware):
    board.load(firmware)


@on_each_backend
def test_a_reset_boots_once_or_halts(bench, counted):
    for mode, boots, state in (("run", 1, "running"), ("halt", 0, "halted")):
        reset, booted = counted(lambda: bench.call("reset_target", {"mode": mode}), "boots")  # noqa: B023
        assert (reset["mode"], booted, "mark" in reset) == (mode, boots, False)
        assert bench.call("probe_target")["state"] == state


def test_a_silent_board_is_explained_by_the_halt(project, bench):
    expect = {"action": "uart_expect", "text": "?", "timeout_s": 0.05}
    steps = [{"device": "dut_uart", **step} for step in ({"action": "uart_open"}, expect)]
    project.write("p.yaml", json.dumps({"version": 6, "steps": steps}))

    def causes():
        return str(bench.call("test_reactor_run", {"test_config_path": "p.yaml"})["likely_causes"])

    bench.call("flash_firmware", {"image_path": "app.elf"}).require()
    assert "left halted by a flash" in causes()
    bench.call("reset_target").require()
    assert "left halted" not in causes()


def test_a_backend_that_cannot_halt_says_so(project, board):
    project.configure({"dut": board.probe() | {"plugin": "hasty"}})
    plugins = Plugins({"hasty": type("Hasty", (SimProbe,), {"halts_at_reset": False})})
    assert project.bench(plugins).call("reset_target")["mark"] == "approximate"


@pytest.mark.parametrize(
    ("settings", "outcome", "state"),
    [
        ({}, "recovered", "halted"),
        ({"auto_recover": "reset_run"}, "recovered", "running"),
        ({"auto_recover": "off"}, "skipped", "running"),
        ({"permissions": {}}, "skipped", "running"),
    ],
)
def test_recovery_does_what_is_configured_and_allowed(configure, counted, settings, outcome, state):
    bench = configure(**settings)
    result, resets = counted(lambda: bench.call("recover_target"), "resets")
    assert (result["outcome"], resets) == (outcome, int(outcome == "recovered"))
    assert bench.call("probe_target")["state"] == state


@pytest.mark.parametrize("backend", ["openocd"])
def test_recovery_replaces_a_dead_link_or_says_that_it_failed(bench, board):
    bench.call("probe_target").require()
    board.unplug_probe()
    assert bench.call("recover_target")["actions"] == ["reap", "reset_halt", "probe"]
    board.kill()
    failed = bench.call("recover_target")
    assert (failed.ok, failed["outcome"], failed["actions"]) == (False, "failed", ["reap"])


@on_each_backend
def test_a_probe_that_vanishes_while_warm(bench, board, counted):
    bench.call("probe_target").require()
    board.unplug_probe()
    lost, resets = counted(lambda: bench.call("reset_target"), "resets")
    assert (lost.ok, lost["side_effect_status"], resets) == (False, "not_started", 0)
    assert lost["likely_causes"]
    assert bench.call("reset_target").ok


def test_several_probes_need_a_name(project, board, make_board):
    other = make_board()
    project.configure({"a": board.probe(), "b": other.probe()})
    bench, resets = project.bench(), other.counters()["resets"]
    assert bench.call("reset_target")["declared"] == ["a", "b"]
    assert bench.call("reset_target", {"debugger_id": "a"}).ok
    assert other.counters()["resets"] == resets


def test_probes_are_listed_without_a_config(project, monkeypatch):
    probe = usb.UsbProbe(usb.ST_LINK, "066F", 0x0483, 0x374B, ("COM3",))
    monkeypatch.setattr(usb, "attached_probes", lambda *_: [probe])
    listed = project.bench().call("debugger_probes_list")["probes"]
    assert listed == [{"probe_id": "066F", "description": "ST-Link", "ports": ["COM3"]}]
