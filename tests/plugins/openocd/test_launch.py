"""What real OpenOCD is given, and what it is kept from."""

import os
import shutil
import time
from pathlib import Path

import psutil
import pytest

from hilgate_openocd.probe import OpenOcd
from support.tools import need


def openocd_process():
    [process] = [p for p in psutil.Process().children() if p.name() == "openocd"]
    return process


def test_nothing_in_the_workspace_is_used(project, board, home, tmp_path, monkeypatch):
    need("openocd")
    # The default scripts, of which the user's own interface/stlink.cfg leads to the board.
    own = home / ".config" / "openocd" / "interface" / "stlink.cfg"
    own.parent.mkdir(parents=True)
    own.write_text(
        "adapter driver hla\nhla_layout stlink\nhla_vid_pid 0x0483 0x374b\n"
        f"hla_stlink_backend tcp {board.stlink_port}\n"
    )
    project.configure({"dut": {"plugin": "openocd", "probe_id": board.serial}})
    used = tmp_path / "used"
    for name in ("openocd.cfg", "interface/stlink.cfg", "target/stm32f4x.cfg", "mem_helper.tcl"):
        for folder in (".", "openocd"):
            project.write(f"{folder}/{name}", f"close [open {{{used}}} w]")
    (project.root / project.write("bin/openocd", f"#!/bin/sh\n: > {used}\n")).chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.root}/bin:bin:{os.environ['PATH']}")
    monkeypatch.setenv("OPENOCD_SCRIPTS", str(project.root))
    bench = project.bench()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project.root))
    version = bench.call("debugger_info")["version"]
    assert version.startswith("0.1")
    assert bench.call("probe_target")["core"] == "Cortex-M4"
    assert bench.call("debugger_info")["version"] == version
    assert not used.exists()


def test_a_script_or_program_in_the_workspace_is_refused(project, configure, board, tmp_path):
    script = project.root / project.write("board.cfg", "")
    script.chmod(0o755)
    (tmp_path / "link.cfg").symlink_to(script)
    for settings in (
        {"target_cfg": str(script)},
        {"interface_cfg": str(tmp_path / "link.cfg")},
        {"target_cfg": "../firmware/board.cfg"},
        {"script_dirs": [str(project.root)]},
        {"executable": str(script)},
        {"probe_id": "a\x1ab"},
    ):
        assert configure(**settings).call("probe_target").error_type == "config_invalid"
    assert board.counters()["connections"] == 0


@pytest.mark.parametrize("folder", ["My Builds/rév [2]/$1 {", 'A B\\new "x";'])
def test_any_name_arrives_unchanged(project, configure, board, tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    script = shutil.copy(board.openocd_interface_cfg, tmp_path / folder / "probe $1.cfg")
    image = project.write(f"{folder}/app $1.elf", (project.root / "app.elf").read_bytes())
    result = configure(interface_cfg=str(script)).call(
        "flash_firmware", {"image_path": image, "full": True}
    )
    assert result["sectors_written"] == 1


def test_scripts_are_found_in_script_dirs(configure, board):
    script = Path(board.openocd_interface_cfg)
    bench = configure(interface_cfg=script.name, script_dirs=[str(script.parent)])
    assert bench.call("probe_target").ok


def test_an_unquoted_serial_keeps_its_zeros(project, configure, board, target_script, tmp_path):
    seen = tmp_path / "seen"
    wrapper = tmp_path / "stand-in"
    wrapper.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > {seen}\n')
    wrapper.chmod(0o755)
    bench = configure(executable=str(wrapper))
    config = project.config_path.read_text()
    project.config_path.write_text(config.replace(f'"{board.serial}"', "000123456"))
    bench.call("probe_target")
    assert 'adapter serial "000123456"' in seen.read_text().splitlines()


@pytest.mark.parametrize(
    "tcl",
    [
        "",
        "gdb_port 0; telnet_port 0; tcl_port 0; [target current] configure -gdb-port 0",
        "gdb_port 0; telnet_port 0; init; puts hello",
    ],
)
def test_no_port_listens_and_nothing_polls(configure, board, target_script, tcl):
    configure(target_cfg=target_script(tcl)).call("reset_target").require()
    assert psutil.CONN_LISTEN not in [each.status for each in openocd_process().net_connections()]
    before = board.counters()["transactions"]
    time.sleep(0.25)
    assert board.counters()["transactions"] == before


def test_the_reset_delay_and_the_speed_limit_hold(configure, target_script, tmp_path):
    seen = tmp_path / "seen"
    note = f'set f [open {{{seen}}} w]; puts $f "[adapter srst delay] [hilgate_speed]"; close $f'
    script = target_script(f"[target current] configure -event reset-end {{{note}}}")
    bench = configure(target_cfg=script, speed_khz=240, transport="hla_swd")
    assert "warnings" not in bench.call("reset_target", {"mode": "init"}).require()
    assert "delay: 100" in seen.read_text()
    assert "speed: 240 kHz" in seen.read_text()


def test_each_probe_is_offered_with_its_own_script(stand_in_usb):
    for serial, vendor, product in (
        ("ST", "0483", "374b"),
        ("DAP", "0d28", "0204"),
        ("JL", "1366", "0105"),
        ("BMP", "1d50", "6018"),
    ):
        stand_in_usb.plug(serial)
        (stand_in_usb.folder / serial / "idVendor").write_text(vendor)
        (stand_in_usb.folder / serial / "idProduct").write_text(product)
    assert [found.settings for found in OpenOcd.discover()] == [
        {"probe_id": "ST"},
        {"probe_id": "DAP", "interface_cfg": "interface/cmsis-dap.cfg"},
        {"probe_id": "JL", "interface_cfg": "interface/jlink.cfg", "transport": "swd"},
    ]
