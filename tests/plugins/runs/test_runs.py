import os

from hilgate_sdk import holder
from support.standins import devices

BOTH = {"devices": [{"kind": "debugger"}, {"kind": "uart", "id": "uart"}], "label": "nightly"}


def test_a_run_holds_its_devices_until_it_stops(project, rig, tag):
    project.configure(devices(tag))
    bench, other = project.bench(rig.plugins()), project.bench(rig.plugins())
    assert bench.call("bench_run_start", BOTH)["declared_devices"] == ["dut", "uart"]
    assert bench.call("bench_run_start", BOTH).error_type == "run_already_active"
    assert "run nightly" in other.call("reset").summary
    assert other.call("hardware_lease_status")["held_devices"] == ["dut", "uart"]
    assert bench.call("listen").ok
    assert bench.call("bench_run_status")["run_label"] == "nightly"
    stopped = bench.call("bench_run_stop")
    assert (stopped["released_devices"], stopped["still_held_devices"]) == (["dut"], ["uart"])
    assert other.call("reset").ok
    assert not bench.call("bench_run_stop")["run_was_active"]


def test_an_unknown_kind_is_named(project, rig, tag):
    project.configure(devices(tag))
    result = project.bench(rig.plugins()).call("bench_run_start", {"devices": [{"kind": "urat"}]})
    assert "did you mean 'uart'" in result.summary


def test_a_warm_probe_is_not_held_and_release_closes_it(project, rig, tag):
    project.configure(devices(tag))
    bench = project.bench(rig.plugins())
    assert bench.call("reset").ok
    leases = bench.call("hardware_lease_status")
    assert (leases["held_devices"], leases["holders"]["dut"]["pid"]) == ([], os.getpid())
    assert project.bench(rig.plugins()).call("release")["released"] == ["dut"]
    assert rig.did[-1] == "close"
    assert holder(f"stand-in:{tag}-probe") is None


def test_status_changes_nothing(project, rig, tag):
    project.configure(devices(tag))
    assert project.bench(rig.plugins()).call("listen").ok
    dut, uart = project.bench(rig.plugins()).call("status")["devices"]
    assert (dut["core"], uart["held_by"]) == ("running", f"process {os.getpid()}, for a session")
    assert rig.did == ["open port", "open"]


def test_a_quarantine_blocks_effects_until_the_operator_acts(project, rig, tag):
    project.configure(devices(tag))
    bench = project.bench(rig.plugins())
    assert bench.call("reset").ok
    assert bench.call("audit_verify")["records"] == 2
    project.audit().path.write_bytes(b"")
    refused = bench.call("reset")
    assert (refused.error_type, rig.did.count("reset run")) == ("resource_quarantined", 1)
    assert bench.call("hardware_lease_status")["quarantine_id"] == refused["quarantine_id"]
    said = {"operator_statement": "I looked."}
    assert bench.call("hardware_recover", said)["permission"] == "allow_recover"
    project.configure(devices(tag), permissions={"allow_recover": True})
    for name, arguments in [
        ("hardware_recover", {"operator_statement": " "}),
        ("recover", {}),
        ("recover", {"confirm_safe_state": True, "quarantine_id": "another"}),
    ]:
        assert bench.call(name, arguments).error_type == "recovery_requires_physical_check"
    assert bench.call("recover", {"confirm_safe_state": True})["was_quarantined"]
    assert bench.call("reset").ok
    assert bench.call("hardware_recover", said)["nothing_to_recover"]
