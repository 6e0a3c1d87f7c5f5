"""Plans with the bundled actions, on the simulated board, and their evidence."""

import hashlib
import json
import shutil

import pytest

from hilgate_sdk.run_report import content_sha256
from support.board import EXAMPLE
from support.plans import plan

BOOT = """
- {device: dut, action: flash, image_path: app.elf}
- {device: dut_uart, action: uart_open, fail_on: [HardFault]}
- {device: dut, action: reset}
- {device: dut_uart, action: uart_read, comparator: {equals: Hello World}, timeout_s: 30}
"""


@pytest.fixture
def bench(project, board, firmware):
    shutil.copy(firmware, project.root / "app.elf")
    shutil.copy(EXAMPLE / "demo.dbc", project.root)
    devices = {"dut": board.probe(), "dut_uart": board.port(), "dut_can": board.bus(dbc="demo.dbc")}
    project.configure(devices)
    return project.bench()


@pytest.fixture
def run(project, bench):
    def run_and_verify(steps):
        project.write("testconfig.yaml", plan(steps))
        result = bench.call("test_reactor_run")
        verified = bench.call("evidence_verify", {"report": result["report_path"]}).require()
        return result, verified, json.loads((project.root / result["report_path"]).read_text())

    return run_and_verify


def test_uart_and_can_verdicts_are_judged_again(run, bench, project, firmware):
    result, verified, report = run(
        BOOT
        + r"""
- {device: dut_uart, action: uart_command, text: temp, timeout_s: 30,
   comparator: {pattern: 'temp=(\d+)C', range: {min: 20, max: 30}}}
- {device: dut_uart, action: uart_absent, comparator: {pattern: ERROR}, duration_s: 0.01}
- {device: dut_can, action: can_command, message: SensorRequest, signals: {Tag: 7}, timeout_s: 30,
   comparator: {message: SensorReply, signal: Temperature, range: {min: 20, max: 30}}}
"""
    )
    assert [step["result"].get("captured_value") for step in result["steps"][4:]] == [
        23,
        None,
        23.5,
    ]
    assert verified["replayed"] == 5  # four steps, and fail_on over the whole session
    digest = hashlib.sha256(firmware.read_bytes()).hexdigest()
    assert report["images"] == [{"path": "app.elf", "sha256": digest}]
    assert [capture["complete"] for capture in report["captures"]] == [True, True]

    bench.call("run_evidence", {"report": result["report_path"], "out": "out"}).require()
    page = (project.root / "out" / "report.html").read_text("utf-8")
    assert "<td>temp=23C</td>" in page
    assert "<td>0x201  [3]  07 eb 00</td>" in page

    report["steps"][4]["executions"][0]["result"]["captured_value"] = 25
    report["seal"]["sha256"] = content_sha256(report)
    project.write("out/report.json", json.dumps(report))
    assert "Step 5 is reported as" in bench.call("evidence_verify", {"report": "out"}).summary


def test_a_crash_in_the_last_delay_is_diagnosed_and_the_board_halted(run, bench):
    result, _, report = run(
        BOOT
        + r"""
- {device: dut_uart, action: uart_write, text: "crash\n"}
- {action: delay, duration_ms: 60000}
"""
    )
    assert (result.exit_code, result.error_type) == (3, "fail_on_matched")
    assert report["diagnosis"][0]["result"]["summary"] in result.summary
    assert "halted" in result.summary
    assert result["recovery"]["outcome"] == "recovered"


def test_fail_on_is_not_dropped_on_a_session_that_the_caller_opened(run, bench):
    bench.call("com_session_start", {"port_id": "dut_uart"}).require()
    assert run(BOOT)[0].error_type == "session_already_active"
    assert run(BOOT.replace(", fail_on: [HardFault]", ""))[0].ok
    assert bench.call("com_read", {"port_id": "dut_uart"}).ok


def test_a_plan_leases_its_share_of_a_bus_and_not_the_whole(run, project, board, firmware):
    board.load(firmware)
    shares = {name: {"permissions": {"allow_write": True}} for name in ("mine", "theirs")}
    project.configure({"dut_can": board.bus(shares=shares)})
    other = project.bench()
    other.call("can_session_start", {"bus_id": "dut_can", "participant": "theirs"}).require()
    result, verified, report = run("""
    - {device: dut_can, participant: mine, action: can_open}
    - {device: dut_can, action: delay, duration_ms: 1}
    - {device: dut_can, participant: mine, action: can_read, comparator: {id: 0x100}, timeout_s: 30}
    """)
    assert (result.ok, verified["replayed"], list(report["devices"])) == (True, 1, ["dut_can/mine"])


def test_the_capture_of_a_flash_is_in_the_evidence(run):
    result, _, report = run("""
    - {action: flash, image_path: app.elf, reset_after_flash: true,
       capture: {port_id: dut_uart, until: Hello World, wait_timeout_s: 30}}
    """)
    assert result.ok
    assert [capture["device"] for capture in report["captures"]] == ["dut_uart"]


def test_a_missing_image_in_a_later_step_touches_nothing(run, board):
    before = board.counters()
    result, _, _ = run(BOOT + "- {action: flash, image_path: gone.elf}")
    assert (result.error_type, result["validation_error"]["step"]) == ("artifact_not_found", 5)
    assert board.counters() == before


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ("action: uart_read, timeout_s: 1, comparator: {pattern: '(a'}", "no regular expression"),
        ("action: uart_read, timeout_s: 1, comparator: {pattern: '.*'}", "comparator.pattern: "),
        ("action: uart_read, timeout_s: 1, comparator: ", "comparator: is empty"),
        ("action: uart_read, timeout_s: 1, comparater: {equals: a}", "did you mean 'comparator'?"),
    ],
)
def test_check_plan_finds_a_wrong_expectation(project, step, problem):
    project.write("p.yaml", plan(f"{BOOT}- {{device: dut_uart, {step}}}"))
    [told] = project.bench().call("check_plan", {"plans": ["p.yaml"]})["problems"]
    assert told.startswith("p.yaml:7: steps[4].")
    assert problem in told


def test_a_plan_that_claims_nothing_says_so(project, board):
    project.configure({"dut_uart": board.port()})

    def summary(keys):
        plan = f"version: 6\nsteps: [{{device: dut_uart, action: uart_open, {keys}}}]"
        arguments = {"test_config_path": project.write("p.yaml", plan)}
        return project.bench().call("test_reactor_run", arguments).require().summary

    assert summary("") == "p passed: 1 step(s). None of them checks what the board did."
    assert summary("fail_on: [HardFault]") == "p passed: 1 step(s)."
