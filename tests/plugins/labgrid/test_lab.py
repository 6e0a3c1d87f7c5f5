"""Real labgrid, ser2net, sshd and OpenOCD. One file, so that its tests can share a lab."""

import contextlib
import json
import random
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from hilgate_sdk import Journal, Position, Probe
from support.board import EXAMPLE, segments
from support.lab import PATIENCE_S, Lab, free_port
from support.mcp_client import agent
from support.project import HILGATE, eventually

DUT = {"kind": "debugger"}
PLAN = ("run", "plan.yaml", "--set", "image=app.elf", "--json")


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.start()
        yield lab


@pytest.fixture
def lab(shared_lab, project, firmware):
    project.write("app.elf", firmware.read_bytes())
    project.write("plan.yaml", (EXAMPLE / "testconfig.yaml").read_text())
    yield shared_lab
    project.close()
    assert shared_lab.held() == []
    eventually(lambda: not shared_lab.remote_processes())


def start(project, *arguments):
    return subprocess.Popen([HILGATE, *arguments], cwd=project.root, stdout=subprocess.PIPE)


def test_four_runs_share_two_boards(project, lab, firmware):
    # Each run proves that it was alone: a stranger's reset or flash would print the banner.
    alone = (
        "  - {device: dut_uart, action: uart_absent, comparator: {text: Hello}, duration_s: 1}\n"
    )
    project.write("plan.yaml", (EXAMPLE / "testconfig.yaml").read_text() + alone)
    project.configure(lab.devices())
    before = len(lab.history())
    runs = [start(project, *PLAN) for _ in range(4)]
    results = [json.loads(run.communicate(timeout=150)[0]) for run in runs]
    assert [result["ok"] for result in results] == [True] * 4, results
    history = lab.history()[before:]
    assert len({owner for _, owner in history if owner}) == len(history) / 2 == 4
    [(address, code), *_] = segments(firmware)
    for name, board in lab.boards.items():
        turns = [bool(owner) for place, owner in history if place == name]
        assert turns == [True, False] * max(1, len(turns) // 2)
        assert board.flash_contents()[address - 0x08000000 :].startswith(code)


def test_probe_console_and_power_go_through_the_gate(project, lab, firmware, monkeypatch):
    lab.boards["n2"].load(firmware)
    for planted in ("labgrid/__init__.py", "sitecustomize.py", "env.yaml", "ssh"):
        (project.root / project.write(planted, "raise SystemExit(9)")).chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", str(project.root))
    monkeypatch.setenv("LG_ENV", "env.yaml")
    monkeypatch.setenv("PATH", str(project.root), prepend=":")
    devices = lab.devices("n2", keep_warm_s=600, probe={"keep_warm_s": 600})
    devices["dut"]["permissions"]["allow_flash"] = False
    project.configure(devices)
    bench = project.bench()
    assert bench.call("flash_firmware", {"image_path": "app.elf"}).error_type == "permission_denied"
    assert bench.call("debugger_info").ok
    assert lab.held() == []

    assert bench.call("probe_target").require()["place"] == "n2"
    assert "dut_power" in json.dumps(bench.call("doctor").require())
    [openocd] = lab.remote_processes()
    assert lab.sshd in openocd.parents()
    assert psutil.CONN_LISTEN not in [each.status for each in openocd.net_connections()]
    folder, data = Path(openocd.cwd()), random.Random(1).randbytes(20000)
    with bench.enter("test") as call:
        probe = call.device(Probe).driver
        probe.write_memory(0x20010000, data)
        assert probe.read_memory(0x20010000, len(data)) == data

    bench.call("com_session_start").require()
    bench.call("power_supply_cycle", {"off_s": 0.5}).require()
    assert bench.call("com_read", {"until": "\n"})["data"]["text"] == "Hello World\r\n"
    assert not folder.exists()
    records = [json.loads(line) for line in project.audit().path.read_text().splitlines()]
    assert {r["hardware"][0][-5:] for r in records if "hardware" in r} == {"on n2"}


def test_a_stalled_network_hides_nothing(project, lab, firmware):
    board = lab.boards["n1"]
    board.load(firmware)
    project.configure(lab.devices("n1"))
    bench = project.bench()
    bench.call("com_session_start").require()
    bench.call("probe_target").require()
    [ser2net] = [
        child
        for child in psutil.Process().children(recursive=True)
        if child.name() == "ser2net" and board.pty in " ".join(child.cmdline())
    ]

    def stall_a_banner():
        ser2net.suspend()
        threading.Timer(0.6, ser2net.resume).start()
        board.press_reset()

    for stimulus in (("com_write", {"text": "pi"}), ("reset_target", {"mode": "halt"})):
        stall_a_banner()
        bench.call(*stimulus).require()
        log = project.root / bench.call("com_read", {"wait_timeout_s": 0.1})["log_path"]
        with contextlib.closing(Journal.from_log(log.read_bytes().splitlines()[1:])) as journal:
            *_, before, last = journal.read(Position())
        assert (before.data[-2:], last.kind != "rx") == (b"\r\n", True)
    stall_a_banner()
    silence = bench.call("uart_absent", {"comparator": {"text": "Hello"}, "duration_s": 0.05})
    assert silence.exit_code == 3, silence


def test_a_run_keeps_its_place_and_does_nothing_once_kicked(project, lab):
    project.configure(lab.devices("n1", keep_warm_s=0, timeout_s=30))
    bench, before = project.bench(), len(lab.history())
    bench.call("bench_run_start", {"label": "mine", "devices": [DUT, {"kind": "uart"}]}).require()
    assert lab.held() == ["n1"]
    for tool in ("com_session_start", "com_session_stop", "com_session_start", "reset_target"):
        bench.call(tool).require()
    assert len(lab.history()) == before + 1

    refused = project.bench().call("reset_target")
    assert refused.error_type == "device_busy"
    assert lab.history()[-1][1] in refused.summary

    lab.client("-p", "n1", "release", "--kick")
    resets = lab.boards["n1"].counters()["resets"]
    for _ in range(2):
        assert bench.call("reset_target").error_type == "place_lost"
    assert not bench.call("com_write", {"text": "ping\n"}).ok
    eventually(lambda: not lab.remote_processes())
    assert (lab.held(), lab.boards["n1"].counters()["resets"]) == ([], resets)
    bench.call("com_session_stop")
    bench.call("bench_run_stop")
    assert bench.call("reset_target").ok


def test_a_pytest_test_keeps_its_place(project, lab):
    project.configure(lab.devices(keep_warm_s=0, probe={"keep_warm_s": 0}))
    body = 'dut.flash("app.elf"); hilgate.uart(); dut.reset(); hilgate.uart().expect("Hello World")'
    project.write("test_boot.py", f"def test_boot(dut, hilgate): {body}")
    before = len(lab.history())
    run = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, check=False)
    assert run.returncode == 0, run.stdout
    assert len(lab.history()) == before + 2


def test_single_calls_stay_on_one_board(project, lab):
    project.configure(lab.devices(keep_warm_s=0, wait_s=0, probe={"keep_warm_s": 0}))
    first = project.bench().call("probe_target").require()["place"]
    lab.client("-p", first, "acquire")
    bench = project.bench()
    try:
        assert list(bench.call("reset_target")["holder"]) == [first]
        run = bench.call("bench_run_start", {"label": "any", "devices": [DUT]}).require()
        assert f"is on {first}" in run["warnings"][0]
        assert lab.held() == ["n1", "n2"]
    finally:
        lab.client("-p", first, "release")


def test_a_killed_clients_place_comes_back(project, lab):
    steps = [{"device": "dut", "action": "reset"}, {"action": "delay", "duration_ms": 100000}]
    project.write("long.yaml", json.dumps({"version": 6, "name": "long", "steps": steps}))
    project.configure(lab.devices("n1"))
    for with_its_bridge in (False, True):
        with start(project, "run", "long.yaml") as run:
            try:
                eventually(lab.remote_processes, PATIENCE_S)
                for child in psutil.Process(run.pid).children():
                    if with_its_bridge and lab.python in child.cmdline():
                        child.kill()
            finally:
                run.kill()
        eventually(lambda: not lab.remote_processes())
        eventually(lambda: lab.held() == ["n1"] * with_its_bridge)  # noqa: B023
    project.write(
        "plan.yaml", (EXAMPLE / "testconfig.yaml").read_text().replace("min: 20", "min: 29")
    )
    failed = project.cli(*PLAN)
    assert failed.returncode == 3, failed.stdout
    assert json.loads(failed.stdout)["result"]["recovery"]["outcome"] == "recovered"


def test_what_the_coordinator_says_stays_text(project, lab):
    devices = lab.devices("odd", keep_warm_s=600)
    probes = {name: devices["dut"] | {"resource": name} for name in ("path", "host")}
    hidden = probes["path"] | {"executable": "no-such-openocd"}
    project.configure(devices | probes | {"hidden": hidden})
    bench = project.bench()
    for name, error_type in (
        ("path", "adapter_not_found"),
        ("host", "ssh_failed"),
        ("hidden", "debugger_not_found"),
        ("dut", "place_resource_not_found"),
    ):
        result = bench.call("probe_target", {"debugger_id": name})
        assert result.error_type == error_type, result
    assert bench.call("com_session_start").error_type == "place_resource_not_found"
    assert not lab.marker.exists()


def test_a_wrong_setting_is_named(project, lab, tmp_path):
    inside = project.root / project.write("ssh_config", lab.ssh_config.read_text())
    inside.chmod(0o755)
    keyless = tmp_path / "keyless"
    keyless.write_text(lab.ssh_config.read_text().replace("/key\n", "/none\n"))
    for place, settings, error_type, words in (
        ("n", {}, "place_not_found", "name=n"),
        ("n1", {"tags": {"board": "f446"}}, "config_invalid", "exactly one"),
        ("n1", {"python": "python3"}, "config_invalid", "absolute"),
        ("n1", {"python": str(inside)}, "config_invalid", "workspace"),
        ("n1", {"python": sys.executable}, "labgrid_not_found", "labgrid"),
        ("n1", {"coordinator": f"127.0.0.1:{free_port()}"}, "coordinator_unreachable", "connect"),
        ("odd", {"ssh_config": str(inside)}, "config_invalid", "workspace"),
        ("odd", {"ssh_config": str(keyless)}, "ssh_failed", "Permission denied"),
    ):
        project.configure(lab.devices(place, {"resource": "path"}, **settings))
        with project.bench() as bench:
            result = bench.call("probe_target")
        assert (result.error_type, words in result.summary) == (error_type, True), result


def test_an_agent_uses_a_single_bench_over_ssh(project, lab, board, tmp_path):
    project.configure({"dut": board.probe(), "dut_uart": board.port()})
    # The tests' own home, which a login would not have.
    there = f"cd {shlex.quote(str(project.root))} && exec env HOME={Path.home()} {HILGATE}"
    (lab.folder / ".bashrc").unlink()
    command = ["ssh", "-F", str(lab.ssh_config), "-T", "-o", "BatchMode=yes", "127.0.0.1", there]
    with agent(tmp_path, command) as client:
        assert client.call("flash_firmware", {"image_path": "app.elf"})["ok"]
        assert client.call("com_session_start")["ok"]
        assert client.call("reset_target")["ok"]
        assert client.call("com_read", {"until": "\n"})["data"]["text"] == "Hello World\r\n"
    assert project.bench().call("com_session_start", wait_s=PATIENCE_S).ok
