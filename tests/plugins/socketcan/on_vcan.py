"""SocketCAN on a real kernel, against can-utils. test_socketcan.py runs this where vcan exists."""

import os
import select
import socket
import struct
import subprocess

import pytest

from hilgate_sdk import Frame
from hilgate_sdk.conformance.bus import BusContract
from hilgate_socketcan.bus import SocketCan

WRITE = {"allow_write": True}


def shell(*command):
    subprocess.run(command, check=True)


@pytest.fixture
def channel():
    name = f"hg{os.urandom(4).hex()}"
    shell("ip", "link", "add", name, "mtu", "72", "up", "type", "vcan")
    yield name
    subprocess.run(["ip", "link", "delete", name], capture_output=True, check=False)


@pytest.fixture
def entry(channel):
    return {"plugin": "socketcan", "channel": channel, "permissions": WRITE}


class RawPeer:
    """A plain socket, as a process for each frame would be slow in a guest."""

    FRAME = struct.Struct("=IB3x8s")

    def __init__(self, node):
        self._node = node

    def send(self, frame):
        identifier = frame.id | frame.extended << 31 | frame.rtr << 30
        self._node.send(self.FRAME.pack(identifier, len(frame.data), frame.data))

    def read(self):
        frames = []
        while select.select([self._node], [], [], 0)[0]:
            word, size, data = self.FRAME.unpack(self._node.recv(16))
            frames.append(
                Frame(word & 0x1FFFFFFF, data[:size], word >= 1 << 31, word >> 30 & 1 == 1)
            )
        return frames


class TestContract(BusContract):
    @pytest.fixture
    def entry(self, entry):
        return entry

    @pytest.fixture
    def peer(self, channel):
        with socket.socket(socket.AF_CAN, socket.SOCK_RAW, socket.CAN_RAW) as node:
            node.bind((channel,))
            yield RawPeer(node)

    @pytest.fixture
    def unplug(self, channel):
        return lambda: shell("ip", "link", "delete", channel)

    @pytest.fixture
    def overflow(self, channel, monkeypatch):
        monkeypatch.setattr("hilgate_socketcan.bus.RECEIVE_BUFFER", 1)
        # Stopped, we cannot read while they come.
        flood = f"kill -STOP $PPID; cangen {channel} -g 0 -n 100; kill -CONT $PPID"
        return lambda: shell("sh", "-c", flood)


def test_can_utils_hear_and_are_heard(channel, entry, connect_bus):
    call = connect_bus({**entry, "fd": True, "data_bitrate": 2_000_000})
    call("can_session_start").require()
    with subprocess.Popen(["candump", "-L", channel], stdout=subprocess.PIPE, text=True) as dump:
        try:
            while not select.select([dump.stdout], [], [], 0.1)[0]:
                call("can_send", frame_id=0x7FF).require()
            call("can_send", frame_id=0x123, data_hex="0aff", fd=False).require()
            call("can_send", frame_id=0x123, extended=True, rtr=True, fd=False).require()
            call("can_send", frame_id=0x123, data_hex="11" * 12).require()
            lines = (line.split()[2] for line in dump.stdout if " 7FF#" not in line)
            heard = [next(lines) for _ in range(3)]
        finally:
            dump.kill()
    assert heard[:2] == ["123#0AFF", "00000123#R"]
    assert heard[2] in ("123##1" + "11" * 12, "123##5" + "11" * 12)

    shell("cansend", channel, "00000124#01")
    missed = call("can_expect", comparator={"id": 0x124}, timeout_s=0.05)
    assert "extended: true" in missed.summary
    for text in ("124##0" + "22" * 16, "20000004#0020000000000000", "20000040#0000000000000000"):
        shell("cansend", channel, text)
    assert call("can_expect", comparator={"id": 0x124}, timeout_s=20)["frame"]["dlc"] == 16
    assert call("can_absent", comparator={"id": 1}, duration_s=20).error_type == "can_bus_off"
    assert call("can_read")["error_frames"] == {"error_passive": 1, "bus_off": 1}


def test_an_fd_frame_is_heard_on_a_bus_that_is_configured_as_classic(channel, entry, connect_bus):
    call = connect_bus(entry)
    call("can_session_start").require()
    shell("cansend", channel, "124##011")
    assert call("can_absent", comparator={"id": 0x124}, duration_s=0.05).exit_code == 3


def test_the_state_of_the_link_is_named(channel, entry, connect_bus):
    assert {"channel": channel} in [found.settings for found in SocketCan.discover()]
    passive = connect_bus({**entry, "listen_only": True})("can_session_start")
    assert "was not set up with `listen-only on`" in passive.summary
    shell("ip", "link", "set", channel, "down")
    assert connect_bus(entry)("can_session_start").error_type == "can_interface_down"
    shell("ip", "link", "set", channel, "mtu", "16", "up")
    assert "not set up for FD" in connect_bus({**entry, "fd": True})("can_session_start").summary

    call = connect_bus(entry)
    call("can_session_start").require()
    shell("tc", "qdisc", "add", "dev", channel, "root", "pfifo", "limit", "0")
    full = call("can_send", frame_id=1)
    assert (full.error_type, full["side_effect_status"]) == ("can_send_failed", "not_started")
