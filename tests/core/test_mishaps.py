"""Interrupts, faulty plugins and threads that meet at the worst moment."""

import contextlib
import os
import shutil
import threading
import time

import pytest

from hilgate import leases
from hilgate.pool import IDLE_POLL_S
from hilgate_sdk import Deadline, Lease, LinkLost, Probe, Session, Transport, holder, operation
from support.project import eventually
from support.standins import devices, in_thread, scripted


def raising(error):
    def happen(*_arguments):
        raise error

    return happen


def closing_with(function):
    return type("Closing", (Session,), {"close": lambda _self, device: function(device)})()


def queued(key, count=1):
    eventually(lambda: len(list(leases._folder(key).glob("wait-*"))) == count)


@pytest.fixture
def bench_with(project, rig, tag):
    project.configure(devices(tag))
    return lambda function=None: project.bench(rig.plugins(scripted(function)))


def test_an_interrupted_effect_has_an_outcome_and_frees_its_device(project, rig, tag, bench_with):
    rig.on["program"] = raising(KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        bench_with().call("burn")
    intent, outcome = project.audit().records()
    assert (outcome["error_type"], outcome["side_effect_status"]) == ("interrupted", "unknown")
    assert (outcome["call"], outcome["user"]) == (intent["call"], intent["user"])
    assert holder(f"stand-in:{tag}-probe") is None


def test_an_effect_during_cleanup_has_an_outcome(project, bench_with):
    bench = bench_with(lambda call: call.cleanup().device(Probe).driver.restart("run"))
    assert [bench.call("script").ok for _ in range(2)] == [True, True]
    records = list(project.audit().records())
    assert [record["event"] for record in records] == ["intent", "outcome"] * 2
    assert records[0]["call"] != records[2]["call"]


def test_a_bench_closes_after_an_interrupt_while_a_call_let_go(rig, tag, bench_with):
    bench = bench_with()
    rig.on["close port"] = raising(KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        bench.call("say")
    bench.close()
    assert holder(f"stand-in:{tag}-port") is None


def test_a_reservation_ends_with_its_call(bench_with):
    bench = bench_with(lambda call: (call.reserve(["dut"], "doomed"), 1 / 0))
    assert bench.call("script").error_type == "internal_error"
    assert bench.call("reset").ok


def test_a_handle_that_outlives_its_call_takes_no_lease(tag, bench_with):
    stale = bench_with(lambda call: call.device(Probe)).call("script")["value"]
    with pytest.raises(Exception, match="after its call had ended"):
        stale.connect()
    assert holder(f"stand-in:{tag}-probe") is None


def test_a_call_raises_nothing(project, rig, tag):
    project.configure(devices(tag))

    @operation(reported=True)
    def forgetful(call, _arguments):
        call.detail[1, 2] = "a key that JSON cannot have"

    bench = project.bench(rig.plugins(forgetful))
    result = bench.call("forgetful")
    assert "no Result" in result.summary
    assert "No report was written" in result["warnings"][0]
    assert not bench.call(["reset"]).ok


def test_a_broken_display_does_not_cut_an_effect_short(rig, bench_with):
    def flash(call):
        rig.on["program"] = lambda: call.progress(1, 2, "write")
        call.run("burn")

    assert bench_with(flash).call("script", progress=raising(BrokenPipeError())).ok


def test_a_session_that_loses_its_link_is_closed_once(rig, bench_with):
    closed = []
    session = closing_with(lambda device: closed.append(device.is_open))
    bench = bench_with(lambda call: call.device(Probe).start_session(session))
    assert bench.call("script").ok
    rig.on["state"] = raising(LinkLost("adapter_not_found", "It is gone."))
    assert bench.call("reset").error_type == "adapter_not_found"
    bench.close()
    assert closed == [False]


def test_a_device_stays_open_while_its_session_closes(bench_with):
    seen = []
    slow = closing_with(lambda device: (time.sleep(1.5 * IDLE_POLL_S), seen.append(device.is_open)))
    bench = bench_with(lambda call: call.device(Transport).start_session(slow))
    assert bench.call("script").ok
    assert bench.call("unlisten").ok
    assert seen == [True]


def test_an_open_that_fails_late_leaves_no_thread(bench_with):
    def connect(call):
        call.on_capture = raising(KeyError())
        call.device(Transport).connect()

    before = set(threading.enumerate())
    assert not bench_with(connect).call("script").ok
    eventually(lambda: set(threading.enumerate()) <= before)


def test_data_that_cannot_be_recorded_fails_the_capture(rig, bench_with):
    capture = bench_with().call("listen")["capture"]
    rig.output.append("text, where a backend must give bytes")
    assert "cannot be stored" in eventually(lambda: capture.failure)


def test_a_port_that_is_gone_is_not_kept_warm(project, rig, tag):
    project.configure(devices(tag, port={"keep_warm_s": 600}))
    bench = project.bench(rig.plugins())
    assert bench.call("say").ok
    rig.output.append(OSError("unplugged"))
    eventually(lambda: "close port" in rig.did)
    assert bench.call("say").ok


def test_a_call_under_way_cannot_disturb_a_run_that_began_since(rig, bench_with):
    bench = bench_with()
    with bench.enter("early") as early, bench.enter("plan") as plan:
        probe = early.device(Probe)
        plan.reserve(["dut"], "nightly")
        with pytest.raises(Exception, match="run nightly"):
            probe.driver.restart("run")
    assert "reset run" not in rig.did


def test_a_run_does_not_start_while_another_call_reads_its_session(bench_with):
    bench = bench_with(lambda call: call.reserve(["dut", "uart"], "nightly").release())
    assert bench.call("listen").ok
    with bench.enter("a long read") as reader:
        reader.device(Transport)
        refused = bench.call("script")
    assert (refused.error_type, "a long read" in refused.summary) == ("device_busy", True)
    assert bench.call("script").ok


def test_a_second_thread_waits_for_a_resource_too_and_no_longer_than_it_may(project, rig, tag):
    project.configure(devices(tag, probe={"resource_id": tag, "serial": tag}))
    plugins = rig.plugins(scripted(lambda call: call.hold(["dut"], "first")()))
    plugins.backend("probe").identity = lambda self: f"a:{tag}"  # is leased before the resource
    bench = project.bench(plugins)
    with contextlib.ExitStack() as held:
        lease = Lease(f"resource:{tag}", project.root)
        lease.acquire("dut", "another process", 0, Deadline())
        held.callback(lease.release)
        first = in_thread(lambda: bench.call("script", wait_s=60))
        queued(f"resource:{tag}")
        assert bench.call("reset", timeout_s=0.05).error_type == "timeout"
        assert rig.did == []
        assert holder(f"a:{tag}") is not None
    assert first().ok


def test_a_deleted_lease_allows_no_effect(rig, tag, bench_with):
    bench = bench_with()
    assert bench.call("listen").ok
    shutil.rmtree(leases._folder(f"stand-in:{tag}-port"))
    assert bench_with().call("listen").ok
    assert bench.call("say").error_type == "lease_lost"
    assert b"hello" not in rig.did
    bench.close()
    assert holder(f"stand-in:{tag}-port") is not None


def test_a_lease_leaves_no_file_and_a_forked_child_neither_ends_nor_keeps_it(project, tag):
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    lease = Lease(tag, project.root)
    lease.acquire("dut", "a test", 0, Deadline())
    if (quitter := os.fork()) == 0:
        try:
            lease.release()
        finally:
            os._exit(0)
    os.waitpid(quitter, 0)
    assert holder(tag)["purpose"] == "a test"
    inherited = os.dup(lease._lock.fileno())
    lease.release()
    assert holder(tag) is None
    assert not leases._folder(tag).exists()
    os.close(inherited)


def test_a_healthy_holder_keeps_its_lease_however_old(tag, bench_with):
    keeper, contender = bench_with(), bench_with()
    assert keeper.call("listen").ok
    for path in leases._folder(f"stand-in:{tag}-port").iterdir():
        os.utime(path, (0, 0))
    assert contender.call("say")["holder"]["purpose"] == "a session"
    assert keeper.call("say").ok


def test_a_setting_that_waits_for_a_session_is_mentioned(project, tag, bench_with):
    bench = bench_with()
    assert bench.call("listen").ok
    project.configure(devices(tag, port={"max_write_bytes": 1}))
    waiting = ["uart keeps its old settings until its session or run is stopped."]
    assert bench.call("say")["warnings"] == waiting
    assert bench.call("listen")["warnings"] == waiting  # which needs no permission
