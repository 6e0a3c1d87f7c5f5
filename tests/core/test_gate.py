import asyncio
import json
import threading

import pytest

from hilgate_sdk import Driver, LinkLost, Probe
from support.project import eventually
from support.standins import devices, in_thread, scripted


def fail_with(error):
    def happen():
        raise error

    return happen


def test_an_effect_is_audited_before_it_happens(project, rig, tag):
    project.configure(devices(tag))
    seen = []
    rig.on["program"] = lambda: seen.extend(project.audit().records())
    assert project.bench(rig.plugins()).call("burn")["side_effect_status"] == "committed"
    [intent] = seen
    assert (intent["event"], intent["action"]) == ("intent", "flash")
    assert intent["arguments"][0][0]["data"]["bytes"] == 300
    assert [record["event"] for record in project.audit().records()] == ["intent", "outcome"]


def test_an_outcome_joins_its_intent_though_the_state_folder_moves(project, rig, tag, tmp_path):
    project.configure(devices(tag))
    first, bench = project.audit(), project.bench(rig.plugins())
    rig.on["program"] = lambda: project.configure(devices(tag), state_root=str(tmp_path / "moved"))
    bench.call("burn").require()
    assert [record["event"] for record in first.records()] == ["intent", "outcome"]
    bench.call("burn").require()
    assert project.audit().folder != first.folder
    assert [record["event"] for record in project.audit().records()] == ["intent", "outcome"]


@pytest.mark.parametrize(
    ("permissions", "key"),
    [
        ({"allow_flash": False}, "dut.allow_flash"),
        ({"allow_mass_erase": True}, "dut.allow_mass_erase"),
        ({"allow_raw_debugger_commands": True}, "dut.allow_raw_debugger_commands"),
    ],
)
def test_a_wrong_declaration_cannot_flash(project, rig, tag, permissions, key):
    project.configure(devices(tag, **permissions))
    result = project.bench(rig.plugins()).call("burn")
    assert (result.error_type, result["permission"], result.exit_code) == (
        "permission_denied",
        key,
        1,
    )
    assert rig.did == []
    assert [record["event"] for record in project.audit().records()] == ["refused"]


def test_a_method_without_a_rule_is_out_of_reach(project, rig, tag):
    project.configure(devices(tag))
    script = scripted(lambda call: call.device(Probe).driver.reset("run"))
    assert "not a hardware action" in project.bench(rig.plugins(script)).call("script").summary
    assert rig.did == []


def test_an_undeclared_device_names_those_that_are_declared(project, rig, tag):
    project.configure(devices(tag))
    result = project.bench(rig.plugins()).call("reset", {"device": "uart"})
    assert (result.error_type, result["declared"]) == ("unknown_device", ["dut"])


def test_no_probe_is_guessed_even_when_the_other_ones_plugin_is_broken(project, rig, tag):
    broken = {"plugin": "absent", "permissions": {"allow_reset": True}}
    project.configure({**devices(tag), "other": broken})
    bench = project.bench(rig.plugins())
    assert bench.call("reset").error_type == "ambiguous_device"
    assert bench.call("reset", {"device": "other"}).error_type == "plugin_unavailable"
    assert bench.call("reset", {"device": "dut"}).ok
    assert bench.call("say").ok


def test_a_revocation_applies_to_the_next_action_of_the_same_call(project, rig, tag):
    project.configure(devices(tag))
    rig.on["reset run"] = lambda: project.configure(devices(tag, allow_reset=False))
    script = scripted(lambda call: [call.run("reset"), call.run("reset")])
    result = project.bench(rig.plugins(script)).call("script")
    assert (result.error_type, result["side_effect_status"]) == ("permission_denied", "partial")
    assert rig.did.count("reset run") == 1


def test_a_grant_reaches_a_warm_probe(project, rig, tag):
    project.configure(devices(tag, allow_flash=False))
    bench = project.bench(rig.plugins())
    assert bench.call("reset").ok
    project.configure(devices(tag))
    assert bench.call("burn").ok


def test_a_broken_config_blocks_effects_and_never_a_stop(project, rig, tag):
    project.configure(devices(tag))
    bench = project.bench(rig.plugins())
    assert bench.call("listen").ok
    project.config_path.write_text("version: [")
    assert bench.call("say").error_type == "config_invalid"
    assert bench.call("unlisten")["was_active"]
    assert rig.did == ["open port", "close port"]


def test_a_failed_effect_is_unknown_and_not_repeated(project, rig, tag):
    project.configure(devices(tag))
    rig.on["program"] = fail_with(OSError("unplugged"))
    result = project.bench(rig.plugins()).call("burn")
    assert (result.error_type, result["side_effect_status"]) == ("debugger_error", "unknown")
    assert rig.did == ["open", "program", "close"]


def test_a_warm_link_is_checked_before_an_effect(project, rig, tag):
    project.configure(devices(tag))
    bench = project.bench(rig.plugins())
    assert bench.call("reset").ok
    rig.on["state"] = fail_with(LinkLost("adapter_not_found", "It is gone."))
    assert bench.call("reset")["side_effect_status"] == "not_started"
    assert bench.call("reset").ok
    assert rig.did == ["open", "reset run", "close", "open", "reset run"]


def test_a_hanging_action_ends_at_the_devices_timeout(project, rig, tag):
    project.configure(devices(tag, probe={"timeout_s": 0.05}))
    rig.on["reset run"] = lambda: rig.deadline.sleep(60)
    result = project.bench(rig.plugins()).call("reset")
    assert (result.error_type, result["side_effect_status"]) == ("timeout", "unknown")
    assert rig.did[-1] == "close"


def test_cancelling_from_asyncio_waits_for_the_board(project, rig, tag):
    project.configure(devices(tag))
    rig.on["reset run"] = lambda: rig.deadline.sleep(60)
    bench = project.bench(rig.plugins())

    async def cancel_midway():
        task = asyncio.create_task(bench.acall("reset"))
        await asyncio.to_thread(eventually, lambda: "reset run" in rig.did)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled(), rig.did[-1]

    assert asyncio.run(cancel_midway()) == (True, "close")


def test_calls_on_different_devices_run_side_by_side(project, rig, tag):
    project.configure(devices(tag))
    written = threading.Event()
    rig.on = {"program": written.wait, b"hello": written.set}
    bench = project.bench(rig.plugins())
    flashed = in_thread(lambda: bench.call("burn"))
    eventually(lambda: "program" in rig.did)
    assert bench.call("say").ok
    assert flashed().ok


def test_a_reservation_keeps_other_calls_off(project, rig, tag):
    project.configure(devices(tag))

    def run(call):
        reservation = call.reserve(["dut"], "nightly")
        outcomes = call.run("reset").ok, in_thread(lambda: call.bench.call("reset"))().error_type
        reservation.release()
        return outcomes

    bench = project.bench(rig.plugins(scripted(run)))
    assert bench.call("script")["value"] == (True, "device_busy")
    assert bench.call("reset").ok


def test_an_open_run_refuses_what_it_did_not_declare(project, rig, tag):
    project.configure(devices(tag))
    bench = project.bench(rig.plugins(scripted(lambda c: c.reserve(["dut"], "x", lasting=True))))
    run = bench.call("script")["value"]
    assert bench.call("reset").ok
    assert bench.call("say").error_type == "undeclared_device"
    run.release()
    assert bench.call("say").ok


def test_an_idle_session_ends(project, rig, tag):
    project.configure(devices(tag), lease_idle_s=0.05)
    bench = project.bench(rig.plugins(scripted(lambda call: call.held())))
    assert bench.call("listen").ok
    eventually(lambda: bench.call("script")["value"] == {})
    assert rig.did == ["open port", "close port"]


def test_two_entries_for_one_device_are_never_open_together(project, rig, tag):
    entries = devices(tag)
    project.configure({**entries, "twin": entries["uart"]})
    bench = project.bench(rig.plugins(scripted(lambda call: call.device(Driver, "twin").kind)))
    assert bench.call("listen", {"device": "uart"}).ok
    assert "same hardware as uart" in bench.call("say", {"device": "twin"}).summary
    assert bench.call("script")["value"] == "uart"


def test_the_last_failure_outlives_a_later_success(project, rig, tag):
    project.configure(devices(tag, allow_reset=False))
    bench = project.bench(rig.plugins())
    failed, passed = bench.call("reset"), bench.call("say")
    reports = [json.loads((project.root / r["report_path"]).read_text()) for r in (failed, passed)]
    assert [(r["format"], r["tool"], r["ok"]) for r in reports] == [
        (1, "reset", False),
        (1, "say", True),
    ]


@pytest.mark.parametrize(
    ("name", "arguments", "error_type", "said"),
    [
        ("rest", {}, "unknown_tool", "did you mean 'reset'"),
        ("reset", {"devise": "dut"}, "invalid_argument", "did you mean 'device'"),
        ("reset", {"device": ["dut"]}, "invalid_argument", "device: must be a string"),
        ("reset", ["dut"], "invalid_argument", "must be a mapping"),
    ],
)
def test_misuse_is_named(project, rig, name, arguments, error_type, said):
    result = project.bench(rig.plugins()).call(name, arguments)
    assert (result.error_type, result.exit_code) == (error_type, 2)
    assert said in result.summary
