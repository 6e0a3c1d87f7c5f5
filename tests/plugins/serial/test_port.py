import errno
import struct
import sys
import time

import pytest
import serial

from hilgate_sdk import Probe, ports
from hilgate_serial import finding
from hilgate_serial.transport import SerialPort
from support import standins
from support.ports import plugged
from support.project import eventually

termios = pytest.importorskip("termios")


@pytest.fixture
def pty():
    with plugged() as made:
        yield made


@pytest.fixture
def usb(monkeypatch):
    """A stand-in for the system's list of USB ports."""
    listed = []
    monkeypatch.setattr(finding, "attached", lambda: list(listed))
    monkeypatch.setattr(finding, "is_pty", lambda _path: False)
    return listed


def on_usb(pty, serial_number, interface=0):
    return finding.Attached(pty.path, "Adapter", serial_number, 0x483, 0x374B, f"1-2:1.{interface}")


def opened(project, entry):
    project.configure({"uart": entry})
    bench = project.bench()
    return bench, bench.call("com_session_start")


def test_line_settings_reach_the_port_which_is_raw(project, pty):
    _, result = opened(project, pty.entry(baudrate=9600, stop_bits=2, flow_control="rtscts"))
    assert result.ok
    _, _, control, local, speed, *_ = pty.attributes()
    assert speed == termios.B9600
    assert control & termios.CSTOPB
    assert control & termios.CRTSCTS
    assert not local & (termios.ECHO | termios.ICANON)


def test_levels_and_framing_are_set_before_opening(project, pty, monkeypatch):
    seen, real_open = [], serial.Serial.open

    def spy(port):
        seen.append((port.dtr, port.rts, port.parity, port.bytesize))
        port.parity, port.bytesize = "N", 8  # all that a pty has
        real_open(port)

    monkeypatch.setattr(serial.Serial, "open", spy)
    entry = pty.entry(assert_dtr=False, assert_rts=False, parity="even", data_bits=7)
    bench, _ = opened(project, entry)
    assert seen == [(False, False, "E", 7)]
    bench.call("com_write", {"hex": "0x00 FF"}).require()
    assert pty.received(2) == b"\x00\xff"


def test_pacing_pauses_after_each_chunk(project, pty):
    bench, _ = opened(project, pty.entry(write_chunk_bytes=2, write_pause_ms=10))
    started = time.monotonic()
    bench.call("com_write", {"text": "abcdefg"}).require()
    assert time.monotonic() - started >= 0.04
    assert pty.received(7) == b"abcdefg"


def test_a_short_write_says_how_far_it_came(project, pty):
    bench, _ = opened(project, pty.entry(max_write_bytes=1 << 20, timeout_s=0.2))
    result = bench.call("com_write", {"text": "x" * (1 << 20)})
    assert result.error_type == "serial_write_incomplete"
    assert result["side_effect_status"] == "unknown"
    assert result["bytes_written"] < 1 << 20


def test_every_spelling_is_one_lease(project, pty, tmp_path, usb):
    (tmp_path / "link").symlink_to(pty.path)
    usb.append(on_usb(pty, "AB12"))
    linked = pty.entry(device=str(tmp_path / "link"))
    by_number = pty.entry(device=None, serial_number="ab12")
    project.configure({"a": pty.entry(), "b": linked, "c": by_number})
    project.bench().call("com_session_start", {"port_id": "a"}).require()
    for name in "bc":
        result = project.bench().call("com_session_start", {"port_id": name})
        assert result.error_type == "device_busy"


def test_windows_has_two_spellings_of_a_port(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert ports.port_key(r"\\.\COM10") == ports.port_key("com10") == "com:COM10"


def test_refusals_name_their_cause(project, pty, tmp_path):
    (project.root / "link").symlink_to(pty.path)
    (tmp_path / "file").write_text("kept")
    for device, error_type in [
        (None, "com_port_not_bound"),
        (str(tmp_path / "missing"), "com_port_open_failed"),
        (str(tmp_path / "file"), "com_port_open_failed"),
        (str(project.root / "link"), "config_invalid"),
        ("link", "config_invalid"),
        ("spy:///dev/null", "config_invalid"),
    ]:
        assert opened(project, pty.entry(device=device))[1].error_type == error_type
    assert (tmp_path / "file").read_text() == "kept"
    with serial.Serial(pty.path, exclusive=True):
        assert opened(project, pty.entry())[1].error_type == "com_port_busy"


def test_a_serial_number_finds_a_new_name_and_refuses_another_device(project, pty, usb):
    entry = pty.entry(serial_number="MINE")
    assert opened(project, entry)[1].error_type == "com_port_identity_unverified"
    usb.append(on_usb(pty, "OTHER"))
    assert opened(project, entry)[1].error_type == "com_port_identity_mismatch"
    with plugged() as first, plugged() as second:
        usb += [on_usb(first, "MINE"), on_usb(second, "MINE", 2)]
        assert opened(project, entry)[1].error_type == "ambiguous_hardware"
        assert SerialPort.discover()[2].settings["usb_interface"] == 2
        bench, _ = opened(project, entry | {"usb_interface": 2})
        bench.call("com_write", {"text": "hi"}).require()
        assert second.received(2) == b"hi"


def test_a_port_that_drops_across_our_reset_is_found_again(project, pty, usb):
    rig = standins.Rig()
    project.configure({"dut": standins.devices(pty.path)["dut"], "uart": pty.entry()})
    usb.append(on_usb(pty, "MINE"))
    restart = standins.scripted(lambda call: call.device(Probe).driver.restart("run"))
    bench = project.bench(rig.plugins(restart))
    log = project.root / bench.call("com_session_start")["session"]["log_path"]
    with plugged() as stranger, plugged() as returned:
        rig.on["reset halt"] = lambda: (usb.clear(), pty.unplug())
        bench.call("script").require()
        usb += [on_usb(stranger, "OTHER"), on_usb(returned, "MINE")]
        eventually(lambda: '"up"' in log.read_text())
        returned.send("BOOT\r\n")
        absence = {"comparator": {"text": "ERROR"}, "duration_s": 0.01}
        assert bench.call("uart_absent", absence).error_type == "data_lost"
        assert bench.call("uart_read", {"comparator": {"equals": "BOOT"}, "timeout_s": 20}).ok
    assert '"down"' in log.read_text()


@pytest.mark.parametrize("halted", [False, True])
def test_a_port_that_never_returns_from_a_reset_fails_its_session(
    project, pty, usb, monkeypatch, halted
):
    monkeypatch.setattr("hilgate.capture.REOPEN_S", 20 if halted else 0.3)
    rig = standins.Rig()
    project.configure({"dut": standins.devices(pty.path)["dut"], "uart": pty.entry()})
    usb.append(on_usb(pty, "MINE"))
    bench = project.bench(rig.plugins())
    bench.call("uart_open").require()
    rig.on["reset halt"] = lambda: (usb.clear(), pty.unplug())
    bench.call("reset_target", {"mode": "halt" if halted else "run"}).require()
    assert bench.call("uart_close").error_type == (None if halted else "device_lost")


def test_a_new_session_takes_the_board_that_is_there_now(project, pty, usb):
    usb.append(on_usb(pty, "FIRST"))
    bench, _ = opened(project, pty.entry())
    bench.call("com_session_stop").require()
    usb[0] = on_usb(pty, "SECOND")
    assert bench.call("com_session_start").ok


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts overruns")
def test_an_overrun_that_a_stand_in_driver_counts_is_lost_data(project, pty, monkeypatch):
    counters = [0] * 20

    def ioctl(_descriptor, request, _argument):
        if request != termios.TIOCGICOUNT:
            raise OSError(errno.ENOTTY, "a pty has no lines")
        return struct.pack("20i", *counters)

    monkeypatch.setattr("fcntl.ioctl", ioctl)
    bench, _ = opened(project, pty.entry())
    counters[7] = 1
    pty.send("OK\n")
    assert bench.call("uart_expect", {"text": "OK", "timeout_s": 20}).error_type == "data_lost"


@pytest.mark.parametrize(
    ("vid", "baudrate", "settle_ms"), [(0x483, 115200, 20), (0x403, 115200, 36), (0x483, 1200, 36)]
)
def test_old_bytes_get_the_time_that_the_adapter_needs(project, pty, usb, vid, baudrate, settle_ms):
    usb.append(on_usb(pty, "AB12")._replace(vid=vid))
    bench, _ = opened(project, pty.entry(baudrate=baudrate))
    with bench.enter("test") as call:
        assert call.sessions()["uart"].capture.settle_s == settle_ms / 1000
