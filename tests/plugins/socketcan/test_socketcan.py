import json
import os
import sys
from pathlib import Path

import pytest

from hilgate_socketcan.bus import SocketCan
from support.project import REPOSITORY
from support.tools import need

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="SocketCAN is Linux's")


@pytest.mark.timeout(1200)
def test_on_a_real_kernel(monkeypatch):
    from support import can_guest

    for program in ("ip", "tc", "candump"):
        need(program)
    monkeypatch.chdir(REPOSITORY)
    tests = Path(__file__).with_name("on_vcan.py")
    lean = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-q"]
    try:
        status, output = can_guest.run([*lean, "-p", "no:cacheprovider", "--tb=short", tests])
    except can_guest.Unavailable as reason:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(reason))
    assert status == 0, output
    assert " passed" in output


def test_an_interface_that_is_missing_or_no_bus_is_named(connect_bus):
    for channel in ("hgnone0", "lo"):
        result = connect_bus({"plugin": "socketcan", "channel": channel})("can_session_start")
        assert result.error_type == "can_interface_not_found"


@pytest.mark.parametrize("channel", ["", "../lo", "-h"])
def test_a_channel_must_name_one_interface(connect_bus, channel):
    result = connect_bus({"plugin": "socketcan", "channel": channel})("can_session_start")
    assert result.error_type == "config_invalid"


@pytest.mark.parametrize("modes", [["LISTEN-ONLY"], []])
def test_the_mode_and_rate_of_a_controller(connect_bus, tmp_path, monkeypatch, modes):
    """vcan has neither, so `ip` and sysfs are stand-ins here, and no socket is opened."""
    link = tmp_path / "net" / "hgfake0"
    link.mkdir(parents=True)
    for name, value in {"type": "280", "flags": "0x40081", "mtu": "16"}.items():
        (link / name).write_text(value)
    details = {"linkinfo": {"info_data": {"ctrlmode": modes, "bittiming": {"bitrate": 250000}}}}
    (tmp_path / "net" / "ip").write_text(f"#!/bin/sh\necho '{json.dumps([details])}'")
    (tmp_path / "net" / "ip").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "net"), prepend=os.pathsep)
    monkeypatch.setattr("hilgate_socketcan.bus.INTERFACES", tmp_path / "net")
    monkeypatch.setattr(SocketCan, "open", SocketCan.arguments)
    monkeypatch.setattr(SocketCan, "fetch", lambda *_: [])

    entry = {"plugin": "socketcan", "channel": "hgfake0", "listen_only": True, "bitrate": 500000}
    result = connect_bus(entry)("can_session_start")
    if modes:
        assert result["warnings"] == ["hgfake0 runs at 250000 bit/s, not 500000: see ip link."]
    else:
        assert result.error_type == "can_listen_only_unconfirmed"
