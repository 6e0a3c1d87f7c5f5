import os
import subprocess
import sys

import pytest

from support.project import eventually
from support.tools import need


def findings(result):
    return {row["check"]: row["error_type"] for row in result["checks"] if not row["ok"]}


def test_a_sound_bench_passes_and_is_not_changed(project, board, firmware):
    need("openocd")
    board.load(firmware)
    eventually(lambda: board.counters()["uart_bytes_out"])
    project.configure({"dut": board.probe("openocd"), "uart": board.port("serial")})
    before = board.counters()
    result = project.bench().call("doctor")
    assert (result.ok, findings(result)) == (True, {})
    changes = ("resets", "halts", "sector_erases", "uart_bytes_in")
    assert [board.counters()[name] for name in changes] == [before[name] for name in changes]


def test_each_finding_has_its_fix(project, board, tmp_path):
    need("openocd")
    project.configure(
        {
            "tool": board.probe("openocd", executable="/nowhere/openocd"),
            "probe": board.probe("openocd", probe_id=f"{board.serial}0"),
            "plugin": {"plugin": "absent"},
            "port": {"plugin": "serial", "device": str(tmp_path / "ttyACM0")},
            "busy": board.port("serial"),
            "bus": {"plugin": "socketcan", "channel": "absent0"},
        }
    )
    project.audit().append("intent")
    project.audit().path.write_bytes(b"")
    with open(os.open(board.pty, os.O_RDONLY | os.O_NOCTTY)) as port:
        other = subprocess.Popen(["sleep", "60"], stdin=port)
    result = project.bench().call("doctor")
    other.kill()
    other.wait()
    assert findings(result) == {
        "audit chain": "resource_quarantined",
        "tool": "debugger_not_found",
        "probe": "adapter_not_found",
        "plugin": "plugin_unavailable",
        "port": "com_port_open_failed",
        "busy": "com_port_busy",
        "bus": "can_interface_not_found",
    }
    assert {fix.partition(":")[0] for fix in result["likely_causes"]} == set(findings(result))


def test_an_unknown_target_is_named(project, board):
    pytest.importorskip("pyocd")
    project.configure({"dut": board.probe("pyocd", target_type="cortex_m")})
    assert findings(project.bench().call("doctor")) == {"dut": "target_unknown"}


def test_missing_rights_name_the_group(project, board, monkeypatch):
    project.configure({"uart": board.port("serial")})
    monkeypatch.setattr(os, "access", lambda *_: False)  # root is never refused
    assert "usermod -aG" in project.bench().call("doctor")["likely_causes"][0]


def test_a_placeholder_is_told_how_to_fill_it(project):
    project.configure({"uart": {"plugin": "serial"}})
    assert "hilgate adopt-hardware" in project.bench().call("doctor")["likely_causes"][-1]


@pytest.mark.skipif(sys.platform != "linux", reason="SocketCAN is Linux's")
def test_a_can_interface_that_is_down_is_found(project, tmp_path, monkeypatch, tag):
    link = tmp_path / tag[:12]  # a stand-in for its folder in sysfs
    link.mkdir()
    (link / "type").write_text("280")
    (link / "flags").write_text("0x80")
    monkeypatch.setattr("hilgate_socketcan.bus.INTERFACES", tmp_path)
    project.configure({"bus": {"plugin": "socketcan", "channel": link.name}})
    assert findings(project.bench().call("doctor")) == {"bus": "can_interface_down"}


def test_with_no_config(project):
    assert findings(project.bench().call("doctor")) == {"config": "config_file_not_found"}
