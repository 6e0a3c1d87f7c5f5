import json

from support.project import eventually
from support.standins import in_thread


def run(project, *steps, **opening):
    steps = [{"action": "uart_open", **opening}, *steps]
    plan = {"version": 6, "steps": [{"device": "uart", **step} for step in steps]}
    path = project.write("plan.json", json.dumps(plan))
    return project.bench().call("test_reactor_run", {"test_config_path": path})


def test_every_step_passes_and_its_evidence_verifies(project, pty):
    project.configure({"uart": pty.entry()})
    pty.answer(lambda data: data + b"\xfftemp=23C\r\nOK\r\n")
    temperature = {"pattern": r"temp=(\d+)C", "range": {"min": 20, "max": 30}}
    result = run(
        project,
        {"action": "uart_command", "text": "temp", "comparator": temperature},
        {"action": "uart_read", "comparator": {"equals": "OK"}, "timeout_s": 20},
        {"action": "uart_write", "text": "again\n"},
        {"action": "uart_expect", "text": "temp", "timeout_s": 20},
        {"action": "uart_absent", "comparator": {"text": "ERROR"}, "duration_s": 0.01},
        {"action": "uart_read"},
        {"action": "uart_close"},
        fail_on=["HardFault"],
    )
    assert result.ok, result
    verified = project.cli("evidence", "verify", result["report_path"], "--json")
    assert json.loads(verified.stdout)["result"].get("replayed") == 5, verified.stdout


def test_a_port_that_vanishes_in_the_last_delay_fails_the_run(project, pty):
    project.configure({"uart": pty.entry()})
    steps = [{"action": "uart_write", "text": "go"}, {"action": "delay", "duration_ms": 100000}]
    running = in_thread(lambda: run(project, *steps))
    eventually(pty.receive)
    pty.unplug()
    assert "device_lost" in json.dumps(running())


def test_a_fault_that_no_step_reads_fails_the_run(project, pty):
    project.configure({"uart": pty.entry()})
    pty.answer(lambda _data: b"OK\r\nHardFault")
    steps = [{"action": "uart_write", "text": "go"}, {"action": "delay", "duration_ms": 100000}]
    result = run(project, *steps, fail_on=["HardFault"])
    assert (result.exit_code, result["step_error_type"]) == (3, "fail_on_matched")
    assert result["cleanup_ok"]
    assert project.cli("evidence", "verify", result["report_path"]).returncode == 0


def test_a_fault_that_only_closing_decides_fails_the_run(project, pty):
    project.configure({"uart": pty.entry()})
    pty.answer(lambda _data: b"OK\r\npanic")
    command = {"action": "uart_command", "text": "go", "comparator": {"equals": "OK"}}
    result = run(project, command, fail_on=[r"\bpanic\b"])
    assert (result.exit_code, result.error_type) == (3, "fail_on_matched")
