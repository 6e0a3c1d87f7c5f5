"""A folder stands in for sysfs, and a list for pyserial's ports."""

import pytest
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from hilgate_sdk import HilError, usb


@pytest.fixture
def attach(tmp_path, monkeypatch):
    ports = []
    monkeypatch.setattr(usb, "SYSFS", tmp_path)
    monkeypatch.setattr(list_ports, "comports", lambda: ports)

    def attach(vid, pid, serial, port=None, interface=""):
        folder = tmp_path / f"1-{len(list(tmp_path.iterdir()))}"
        (folder / "1-1:1.0").mkdir(parents=True)
        files = {"idVendor": f"{vid:04x}", "idProduct": f"{pid:04x}", "serial": serial}
        for name, text in (files | {"1-1:1.0/interface": interface}).items():
            (folder / name).write_bytes(f"{text}\n".encode())
        if port:
            ports.append(info := ListPortInfo(port, skip_link_detection=True))
            info.vid, info.pid, info.serial_number = vid, pid, serial

    return attach


def test_probes_are_listed_with_their_ports(attach, monkeypatch, tmp_path):
    attach(0x0483, 0x374B, "066F", "/dev/ttyACM0")
    attach(0x1234, 0x0001, "DAP1", interface="CMSIS-DAP v2")
    attach(0x0403, 0x6001, "FTDI", "/dev/ttyUSB0")
    nucleo = usb.UsbProbe(usb.ST_LINK, "066F", 0x0483, 0x374B, ("/dev/ttyACM0",))
    assert usb.attached_probes() == [nucleo, usb.UsbProbe(usb.CMSIS_DAP, "DAP1", 0x1234, 1)]
    assert [found.settings for found in usb.found_probes([usb.ST_LINK])] == [{"probe_id": "066F"}]
    monkeypatch.setattr(usb, "SYSFS", tmp_path / "absent")
    assert (usb.attached_probes(), usb.sees_all()) == ([nucleo], False)


def test_one_probe_has_one_key_however_it_is_named(attach):
    assert usb.probe_key(None) == "probe:UNNAMED"
    attach(0x1366, 0x0105, "000123abc")
    assert {usb.probe_key(name) for name in (None, "123ABC", "000123abc")} == {"probe:000123ABC"}
    assert usb.probe_key("123") == "probe:123"


def test_of_several_none_is_picked(attach):
    attach(0x0483, 0x374B, "AAA")
    attach(0x1366, 0x0105, "111")
    assert usb.probe_key(None, [usb.ST_LINK]) == "probe:AAA"
    with pytest.raises(HilError, match="111, AAA") as refusal:
        usb.probe_key(None)
    assert refusal.value.error_type == "ambiguous_hardware"


def test_an_old_st_links_raw_serial_is_shown_as_hex(attach):
    attach(0x0483, 0x3748, "\xaa\xbc\x6e\x06\x50\x75\xff\x55\x17\x42\x19\x3f")
    assert usb.probe_key(None) == "probe:AABC6E065075FF551742193F"
