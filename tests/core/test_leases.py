import contextlib
import json
import subprocess
import sys

import pytest

from hilgate import leases
from support.project import REPOSITORY, eventually
from support.standins import devices, in_thread, scripted

HOLDER = """
import sys
sys.path.insert(0, sys.argv[1])
from hilgate import Bench
from support.standins import Rig

with Bench.open(plugins=Rig().plugins()) as bench:
    for line in sys.stdin:
        print(bench.call(line.strip()).ok, flush=True)
"""


@pytest.fixture
def other_process(project):
    """Makes one call in a second process, which then stays alive."""
    with contextlib.ExitStack() as stack:

        def start(operation):
            command = [sys.executable, "-c", HOLDER, REPOSITORY / "tests"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen(command, **pipes))
            print(operation, file=process.stdin, flush=True)
            assert process.stdout.readline() == "True\n"
            return process

        yield start


def test_a_held_device_is_refused_with_its_holder(project, rig, tag, other_process):
    project.configure(devices(tag))
    holder = other_process("listen")
    result = project.bench(rig.plugins()).call("say")
    assert (result.error_type, result["holder"]["pid"]) == ("device_busy", holder.pid)
    assert f"process {holder.pid}" in result.summary
    assert str(project.root)[-40:] in result.summary
    assert rig.did == []


def test_a_warm_device_is_handed_over(project, rig, tag, other_process):
    project.configure(devices(tag, probe={"keep_warm_s": 600}))
    other_process("reset")
    assert leases.holder(f"stand-in:{tag}-probe")["purpose"] is None
    assert project.bench(rig.plugins()).call("reset").ok


def test_a_killed_holder_is_gone_whoever_has_its_pid_now(project, rig, tag, other_process):
    project.configure(devices(tag))
    holder, bystander = other_process("listen"), other_process("reset")
    holder.kill()
    holder.wait()
    record = leases._folder(f"stand-in:{tag}-port") / "holder"
    record.write_text(json.dumps({**json.loads(record.read_text()), "pid": bystander.pid}))
    assert project.bench(rig.plugins()).call("say").ok
    assert bystander.poll() is None


def test_waiters_are_served_in_order(project, rig, tag):
    project.configure(devices(tag))
    first = project.bench(rig.plugins())
    assert first.call("listen").ok
    folder, order, waiting = leases._folder(f"stand-in:{tag}-port"), [], []
    for number in range(4):
        script = scripted(lambda call, number=number: (call.run("say"), order.append(number)))
        bench = project.bench(rig.plugins(script))
        waiting.append(in_thread(lambda bench=bench: bench.call("script", wait_s=60)))
        eventually(lambda number=number: len(list(folder.glob("wait-*"))) == number + 1)
    first.close()
    assert all(result().ok for result in waiting)
    assert order == [0, 1, 2, 3]


def test_a_reservation_takes_all_or_none(project, rig, tag):
    project.configure(devices(tag))
    assert project.bench(rig.plugins()).call("listen").ok
    script = scripted(lambda call: call.reserve(["dut", "uart"], "both"))
    assert project.bench(rig.plugins(script)).call("script").error_type == "device_busy"
    assert leases.holder(f"stand-in:{tag}-probe") is None


def test_a_resource_is_shared_within_a_bench_and_held_against_others(project, rig, tag):
    project.configure(devices(tag, probe={"resource_id": tag}, port={"resource_id": tag}))
    bench, other = project.bench(rig.plugins()), project.bench(rig.plugins())
    assert bench.call("listen").ok
    assert bench.call("reset").ok
    assert other.call("reset").error_type == "device_busy"
    assert bench.call("unlisten").ok
    assert other.call("reset").ok


@pytest.mark.parametrize("keep_warm_s", [0, 0.05])
def test_warmth_ends(project, rig, tag, keep_warm_s):
    project.configure(devices(tag, probe={"keep_warm_s": keep_warm_s}))
    assert project.bench(rig.plugins()).call("reset").ok
    eventually(lambda: leases.holder(f"stand-in:{tag}-probe") is None)
    assert rig.did == ["open", "reset run", "close"]


def test_a_warm_device_is_handed_over_while_its_holder_waits_for_another(project, rig, tag):
    project.configure(devices(tag, probe={"keep_warm_s": 600}))
    both = scripted(lambda call: call.reserve(["dut", "uart"], "both").release())
    warm, listening = project.bench(rig.plugins(both)), project.bench(rig.plugins())
    assert warm.call("reset").ok
    assert listening.call("listen").ok
    waiting = in_thread(lambda: warm.call("script", wait_s=60))
    eventually(lambda: list(leases._folder(f"stand-in:{tag}-port").glob("wait-*")))
    assert listening.call("reset").ok
    listening.close()
    assert waiting().ok


def test_an_open_run_refuses_a_probe_that_was_warm_before_it(project, rig, tag):
    project.configure(devices(tag))
    bench = project.bench(rig.plugins())
    assert bench.call("reset").ok
    assert bench.call("bench_run_start", {"devices": [{"kind": "uart"}]}).ok
    assert bench.call("reset").error_type == "undeclared_device"
