import json
import signal
import subprocess
import sys

import psutil
import pytest

from support.plans import plan
from support.project import HILGATE, eventually

LONG = plan("- {action: reset}\n- {action: delay, duration_ms: 120000}")


@pytest.fixture
def bench(project, board):
    project.configure({"dut": board.probe()})
    bench = project.bench()
    yield bench
    for run in bench.call("test_reactor_status")["active_runs"]:
        bench.call("test_reactor_stop", {"run": run})
        ended(bench, run)


def ended(bench, run):
    def status():
        result = bench.call("test_reactor_status", {"run": run})
        return "run_ok" in result and result

    return eventually(status, 60)


def test_a_detached_run_outlives_its_command(project, bench):
    project.write("p.yaml", plan("- {action: reset, mode: '${mode}'}"))
    assert bench.call("probe_target").ok  # so the probe is warm in this process
    done = project.cli(
        "test-reactor", "--test-config=p.yaml", "--set=mode=halt", "--detach", "--json"
    )
    started = json.loads(done.stdout)["result"]
    status = ended(bench, started["run"])
    assert (started["detached"], status["state"], status["run_ok"]) == (True, "finished", True)
    assert bench.call("evidence_verify", {"report": status["canonical_report_path"]}).ok
    assert bench.call("test_reactor_stop", {"run": started["run"]})["stop_requested"] is False


def test_a_detached_run_holds_its_devices_until_it_is_stopped(project, bench):
    project.write("testconfig.yaml", LONG)
    run = bench.call("test_reactor_run", {"detach": True})["run"]
    assert bench.call("reset_target").error_type == "device_busy"
    second = bench.call("test_reactor_run", {"detach": True})
    assert (second.error_type, second.exit_code) == ("device_busy", 1)
    assert bench.call("test_reactor_status")["active_runs"] == [run]
    eventually(lambda: "delay" in bench.call("test_reactor_status", {"run": run}).summary)

    assert project.cli("test-reactor-stop", "--run", run).returncode == 0
    status = ended(bench, run)
    assert (status["state"], status["error_type"]) == ("stopped", "run_stopped")
    assert status["stop_requested_at"]
    assert bench.call("reset_target").ok


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_still_reports(project, bench, number):
    project.write("testconfig.yaml", LONG)
    command = [HILGATE, "run", "--json", "--junit-xml", "junit.xml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        [run] = eventually(lambda: bench.call("test_reactor_status")["active_runs"], 60)
        eventually(lambda: "delay" in bench.call("test_reactor_status", {"run": run}).summary)
        process.send_signal(number)
        result = json.load(process.stdout)["result"]
    assert (process.returncode, result["error_type"]) == (-number, "run_stopped")
    assert bench.call("evidence_verify", {"report": result["report_path"]})["outcome"] == "stopped"
    assert 'type="run_stopped"' in (project.root / "junit.xml").read_text()


def test_a_killed_worker_is_recognised(project, bench):
    project.write("testconfig.yaml", LONG)
    run = bench.call("test_reactor_run", {"detach": True})["run"]
    worker = psutil.Process(bench.call("reset_target")["holder"]["pid"])
    assert worker.cmdline()[-1].endswith(run)
    worker.kill()
    status = ended(bench, run)
    assert (status["state"], status["run_ok"]) == ("worker_gone", False)
    assert bench.call("test_reactor_stop", {"run": run}).error_type == "run_worker_gone"
    assert bench.call("reset_target").ok


@pytest.mark.parametrize(
    ("run", "error_type"), [("run-" + "0" * 16, "run_not_found"), ("../..", "invalid_argument")]
)
def test_an_unknown_run_is_refused(standin, run, error_type):
    for tool in ("test_reactor_status", "test_reactor_stop"):
        assert standin.bench.call(tool, {"run": run}).error_type == error_type
