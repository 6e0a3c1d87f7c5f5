import hashlib
import itertools
import json
import threading
import tracemalloc
from xml.etree import ElementTree

import pytest

from hilgate_sdk import HilError, Probe, Result, Session, operation
from support.plans import PROBE, OnProbe, StandInBench, plan
from support.project import eventually
from support.standins import devices, in_thread

MEASURE = """
- {device: uart, action: listen}
- {action: restart}
- {device: uart, action: tell, text: ask}
- {device: uart, action: measure, range: {min: 20, max: 30}}
- {device: uart, action: tell, text: last}
"""
WAIT = """
- {device: uart, action: listen}
- {action: restart}
- {action: delay, duration_ms: 100000}
"""


def repeated(bounds):
    return f"""
    - {{device: uart, action: listen}}
    - action: repeat
      {bounds}
      steps:
        - {{device: uart, action: tell, text: ask}}
        - {{device: uart, action: measure, range: {{min: 20, max: 30}}}}
    """


def test_a_passing_run_closes_up_and_leaves_a_sealed_report(standin, rig, project):
    standin.answer(b"ask", [25])
    seen = []
    result = standin.run(MEASURE, progress=lambda *progress: seen.append(progress))
    assert (result.ok, result.exit_code, result.summary) == (
        True,
        0,
        "testconfig passed: 5 step(s).",
    )
    assert result["steps"][3]["result"] == {
        "ok": True,
        "summary": "Measured 25.",
        "captured_value": 25,
    }
    assert [step["route"] for step in result["steps"]] == ["uart", "dut", "uart", "uart", "uart"]
    assert len(json.dumps(result)) < 1200
    assert rig.did == ["open port", "open", "reset halt", b"ask", b"last", "close port"]
    assert standin.bench.call("listen", {"port_id": "uart"}).ok
    assert [done for done, _, _ in seen] == [0, 1, 2, 3, 4, 5]

    report = standin.report(result)
    [log] = report["captures"]
    assert log["sha256"] == hashlib.sha256((project.root / log["path"]).read_bytes()).hexdigest()
    assert report["plan"]["sha256"] == hashlib.sha256(plan(MEASURE).encode()).hexdigest()
    assert report["config_sha256"] == hashlib.sha256(project.config_path.read_bytes()).hexdigest()
    assert report["images"] == [{"path": "app.bin", "sha256": "ab" * 32}]
    sealed = list(project.audit().records())[report["seal"]["seq"] - 1]
    assert (sealed["sha256"], sealed["hash"]) == (report["seal"]["sha256"], report["seal"]["hash"])


def test_a_failed_claim_aborts_then_diagnoses_then_recovers(standin, rig):
    standin.answer(b"ask", [31])
    rig.on[b"ask"] = lambda: (
        rig.output.append(b"31"),
        rig.on.update(state=lambda: rig.did.append("examined")),
    )
    result = standin.run(MEASURE)
    assert (result.exit_code, result.error_type, result["failed_step"]) == (
        3,
        "comparator_unmet",
        4,
    )
    assert result.summary == (
        "testconfig failed at step 4 (line 6, measure on uart): 31 is out of range. "
        "It had crashed. The board is halted."
    )
    assert rig.did[-4:] == [b"ask", "examined", "close port", "reset init"]
    assert result["recovery"]["outcome"] == "recovered"
    assert result["steps"][-1]["result"]["captured_value"] == 31
    verdicts = [step["verdict"] for step in standin.report(result)["steps"]]
    assert verdicts == ["passed", "passed", "passed", "failed", "skipped"]


def test_a_probe_that_the_plan_does_not_use_is_not_reset(standin, rig):
    standin.answer(b"ask", [31])
    result = standin.run(repeated("count: 2"))
    assert (result.exit_code, result["recovery"]["attempted"]) == (3, False)
    assert "open" not in rig.did


def test_a_step_that_cannot_be_done_is_no_verdict_on_the_board(standin, rig):
    rig.on["reset halt"] = rig.on["reset init"] = lambda: 1 / 0
    result = standin.run(MEASURE)
    assert (result.exit_code, result.error_type) == (1, "debugger_error")
    assert result["recovery"]["outcome"] == "failed"
    assert rig.did.count("reset halt") == 1


@pytest.mark.parametrize(
    ("last_step", "error_type"),
    [
        ("{device: uart2, action: listen}", "com_port_not_configured"),
        ("{device: nothing, action: delay, duration_ms: 1}", "unknown_device"),
        ("{action: repeat, count: 1, steps: [{action: restart}]}", "permission_denied"),
    ],
)
def test_the_last_step_is_checked_before_the_first_runs(standin, rig, tag, last_step, error_type):
    standin.project.configure(devices(tag, allow_reset=False))
    result = standin.run(f"- {{device: uart, action: listen}}\n- {last_step}")
    assert (result.exit_code, result.error_type, result["steps"]) == (1, error_type, [])
    assert (result["validation_error"]["step"], result["validation_error"]["line"]) == (2, 4)
    assert rig.did == []
    assert standin.report(result)["outcome"] == "refused"


def test_all_devices_are_leased_or_none(standin, rig, project):
    other = project.bench(standin.plugins)
    other.call("listen", {"port_id": "uart"})
    rig.did.clear()
    assert standin.run(MEASURE).error_type == "device_busy"
    assert rig.did == []
    assert other.call("restart").ok

    standin.answer(b"ask", [25])
    queued = in_thread(lambda: standin.run(MEASURE, wait_s=60))
    eventually(lambda: other.call("test_reactor_status")["active_runs"])
    other.close()
    assert queued().ok


def test_a_run_that_is_queueing_can_be_stopped(standin, project):
    other = project.bench(standin.plugins)
    other.call("listen", {"port_id": "uart"})
    queued = in_thread(lambda: standin.run(MEASURE, wait_s=120))
    [run] = eventually(lambda: other.call("test_reactor_status")["active_runs"])
    other.call("test_reactor_stop", {"run": run})
    assert (queued().error_type, queued()["stopped_after_step"]) == ("run_stopped", 0)


def test_a_revocation_applies_inside_the_plan(standin, rig, tag):
    rig.on["open port"] = lambda: standin.project.configure(devices(tag, allow_reset=False))
    result = standin.run(MEASURE)
    assert (result.error_type, result["failed_step"]) == ("permission_denied", 2)
    assert not [done for done in rig.did if "reset" in str(done)]


def test_a_port_that_vanishes_in_the_last_delay_fails_the_run(standin, rig):
    def unplug(_done, _total, what):
        if "delay" in what:
            rig.output.append(OSError("unplugged"))

    standin.devices["uart"]["debugger"] = "dut"
    result = standin.run(WAIT.replace("- {action: restart}\n", ""), progress=unplug)
    assert (result.exit_code, result.error_type, result["failed_step"]) == (1, "device_lost", 2)


def test_a_port_that_vanishes_in_the_last_step_fails_that_step(standin, rig):
    rig.on[b"bye"] = lambda: rig.output.append(OSError("unplugged"))
    result = standin.run(
        "- {device: uart, action: listen}\n- {device: uart, action: tell, text: bye}"
    )
    assert (result.error_type, result["failed_step"]) == ("device_lost", 2)
    assert result["steps"][1]["result"]["ok"] is False


@pytest.mark.parametrize(
    "error", [HilError("stuck", "It is stuck."), RuntimeError("a plugin's fault")]
)
def test_a_session_that_does_not_close_fails_the_run(project, rig, tag, error):
    class Objecting(Session):
        def close(self, device):
            raise error

    @operation(OnProbe, uses=PROBE, action="attach", session="starts")
    def attach(call, arguments):
        call.device(Probe).start_session(Objecting())
        return Result("Attached.")

    result = StandInBench(project, rig, tag, attach).run("- action: attach")
    assert (result.error_type, result.exit_code) == ("cleanup_failed", 1)
    assert result["recovery"]["attempted"]


def test_a_step_that_doubts_its_target_does_not_pass(project, rig, tag):
    @operation(action="doubt")
    def doubt(call, arguments):
        return Result("It faulted.", target_ok=False, target_error_type="target_exception")

    assert StandInBench(project, rig, tag, doubt).run("- action: doubt").error_type == (
        "target_exception"
    )


def test_the_callers_own_session_stays_open(standin, rig):
    standin.bench.call("listen", {"port_id": "uart"})
    standin.answer(b"ask", [25])
    result = standin.run(MEASURE)
    assert result.ok
    assert "close port" not in rig.did
    assert standin.report(result)["captures"][0]["complete"] is False


def test_a_cancelled_run_closes_its_sessions_and_resets_nothing(standin, rig):
    cancel = threading.Event()
    result = standin.run(
        WAIT, cancel=cancel, progress=lambda _d, _t, what: "delay" in what and cancel.set()
    )
    assert (result.error_type, result.exit_code) == ("run_stopped", 1)
    assert (result["stopped_after_step"], rig.did[-1]) == (2, "close port")
    assert standin.report(result)["outcome"] == "stopped"


def test_a_cancellation_that_cuts_an_effect_short_recovers(standin, rig):
    cancel = threading.Event()
    rig.on["reset halt"] = lambda: (cancel.set(), rig.deadline.sleep(60))
    result = standin.run(WAIT, cancel=cancel)
    assert (result.error_type, result["recovery"]["outcome"]) == ("run_stopped", "recovered")


def test_a_stopped_repeat_counts_its_whole_iterations(standin, rig):
    cancel = threading.Event()
    rig.on["reset halt"] = lambda: rig.did.count("reset halt") == 3 and cancel.set()
    result = standin.run("- {action: repeat, count: 9, steps: [action: restart]}", cancel=cancel)
    told = result["steps"][0]["result"]
    assert (told["exit_reason"], told["iterations_run"]) == ("stopped", 3)


def test_a_run_that_is_out_of_time_still_recovers(standin, rig):
    result = standin.run(WAIT, timeout_s=2)
    assert (result.error_type, result.exit_code) == ("timeout", 1)
    assert rig.did[-2:] == ["close port", "reset init"]


def test_a_stop_request_lets_an_effect_finish(standin, rig):
    def stop_meanwhile():
        [run] = standin.bench.call("test_reactor_status")["active_runs"]
        assert standin.bench.call("test_reactor_stop", {"run": run})["stop_requested"]
        rig.deadline.sleep(0.3)
        rig.did.append("finished")

    rig.on["reset halt"] = stop_meanwhile
    cancel = threading.Event()
    result = standin.run(WAIT, cancel=cancel)
    assert (result.error_type, result["stopped_after_step"]) == ("run_stopped", 2)
    assert "finished" in rig.did
    assert not cancel.is_set()
    status = standin.bench.call("test_reactor_status", {"run": result["run"]})
    assert (status["state"], status["run_ok"]) == ("stopped", False)


def test_a_repeat_keeps_its_ends_its_extremes_and_its_failure(standin):
    values = [25] * 999 + [99]
    values[500] = 21
    standin.answer(b"ask", values)
    result = standin.run(repeated("count: 5000"))
    told = result["steps"][1]["result"]
    assert (result.exit_code, result["failed_step"], told["captured_value"]) == (3, 2, 99)
    assert (told["failed_iteration"], told["failed_nested_step"]) == (1000, 2)
    measured = standin.report(result)["steps"][1]["steps"][1]
    kept = [execution["iteration"][0] for execution in measured["executions"]]
    assert kept == [1, 2, 3, 4, 5, 501, 996, 997, 998, 999, 1000]
    spans = measured["values"]
    assert sum(span["count"] for span in spans) == measured["runs"] == 1000
    assert sum(span["mean"] * span["count"] for span in spans) == pytest.approx(sum(values))
    assert (min(s["min"] for s in spans), max(s["max"] for s in spans)) == (21, 99)


def test_a_repeat_ends_at_its_first_bound_and_runs_at_least_once(standin):
    standin.answer(b"ask", itertools.repeat(25))
    by_time = standin.run(repeated("duration_s: 0.001\n      count: 1000000"))["steps"][1]["result"]
    assert by_time["exit_reason"] == "duration_s"
    assert by_time["iterations_run"] >= 1
    by_count = standin.run(repeated("duration_s: 1000\n      count: 3"))["steps"][1]["result"]
    assert (by_count["exit_reason"], by_count["iterations_run"]) == ("count", 3)


def test_100000_iterations_run_in_flat_memory_and_leave_a_small_report(project, rig, tag):
    counter, used = itertools.count(1), {}

    @operation(action="count")
    def count(call, arguments):
        number = next(counter)
        if number == 90_000:
            tracemalloc.start()
        if number in (92_000, 100_000):
            used[number] = tracemalloc.get_traced_memory()[0]
        return Result("Counted.", captured_value=number % 977)

    standin = StandInBench(project, rig, tag, count)
    try:
        result = standin.run("- {action: repeat, count: 100000, steps: [action: count]}")
    finally:
        tracemalloc.stop()
    assert result.summary == "testconfig passed: 100000 step(s)."
    assert used[100_000] - used[92_000] < 32_000
    assert (project.root / result["report_path"]).stat().st_size < 60_000


def test_of_many_sessions_the_report_keeps_the_logs_that_it_needs(standin):
    standin.answer(b"ask", itertools.repeat(25))
    result = standin.run("""
    - action: repeat
      count: 200
      steps:
        - {device: uart, action: listen}
        - {device: uart, action: tell, text: ask}
        - {device: uart, action: measure, range: {min: 20, max: 30}}
        - {device: uart, action: unlisten}
    """)
    report = standin.report(result)
    logs = {capture["path"] for capture in report["captures"]}
    judged = {each["result"]["log_path"] for each in report["steps"][0]["steps"][2]["executions"]}
    assert len(judged) == 10
    assert judged <= logs
    assert len(logs) < 100


def test_a_run_with_no_report_does_not_pass(standin, project):
    project.write(".hilgate/reports", "a file in the folder's place")
    result = standin.run("- action: restart")
    assert (result.ok, result.exit_code, result.error_type) == (False, 1, "report_failed")


def test_a_plan_outside_the_workspace_is_refused(standin, project):
    (project.root.parent / "out.yaml").write_text(plan("- action: restart"))
    result = standin.bench.call("test_reactor_run", {"test_config_path": "../out.yaml"})
    assert (result.error_type, result.exit_code) == ("test_config_unreadable", 2)
    assert standin.bench.call("test_reactor_run").error_type == "test_config_not_found"


def junit(standin, text, **arguments):
    standin.project.write("testconfig.yaml", text)
    path = standin.project.root.parent / "results" / "junit.xml"
    standin.bench.call("run_plan", {"junit_xml": str(path), **arguments})
    suite = ElementTree.parse(path).find("testsuite")
    cases = {case.get("name"): [(c.tag, c.get("type")) for c in case] for case in suite}
    return suite, cases


def test_junit_has_a_case_for_each_step_whatever_the_board_wrote(standin):
    standin.answer(b"ask", ["\0\x1b[2J<a>&]]>\uffff"])
    suite, cases = junit(standin, plan(MEASURE))
    assert cases == {
        "1.uart.listen": [],
        "2.dut.restart": [],
        "3.uart.tell": [],
        "4.uart.measure": [("failure", "comparator_unmet")],
        "5.uart.tell": [("skipped", None)],
    }
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["5", "1", "1"]
    assert suite.find(".//failure").get("message") == r"Got \x00\x1b[2J<a>&]]>\uffff"


def test_junit_is_never_green_for_a_run_that_did_not_happen(standin):
    assert junit(standin, plan("- action: restart"))[1] == {"1.dut.restart": []}
    assert junit(standin, "steps: 5")[1] == {"preflight": [("error", "test_config_invalid")]}
    assert junit(standin, plan("- {device: x, action: restart}"))[1] == {
        "1.x.restart": [("skipped", None)],
        "preflight": [("error", "unknown_device")],
    }
    refused = standin.bench.call("run_plan", {"junit_xml": "j.xml", "detach": True})
    assert refused.error_type == "junit_xml_requires_synchronous_run"
