"""A stand-in for the machine's USB inventory: a sysfs tree and pyserial's list of ports."""

import os
import shutil

import pytest
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from hilgate_sdk import usb


class StandInUsb:
    def __init__(self, folder):
        self.folder, self.ports = folder, {}

    def plug(self, serial, port=None):
        """Attach an ST-Link with this serial number, and with this path as its serial port."""
        device = self.folder / serial
        device.mkdir(exist_ok=True)
        for name, value in {"idVendor": "0483", "idProduct": "374b", "serial": serial}.items():
            (device / name).write_text(f"{value}\n")
        if port:
            info = self.ports[serial] = ListPortInfo(os.fspath(port), skip_link_detection=True)
            info.vid, info.pid, info.serial_number = 0x0483, 0x374B, serial

    def unplug(self, serial):
        shutil.rmtree(self.folder / serial, ignore_errors=True)
        self.ports.pop(serial, None)


@pytest.fixture
def stand_in_usb(tmp_path_factory, monkeypatch):
    inventory = StandInUsb(tmp_path_factory.mktemp("usb"))
    monkeypatch.setattr(usb, "SYSFS", inventory.folder)
    monkeypatch.setattr(list_ports, "comports", lambda **_: list(inventory.ports.values()))
    return inventory
