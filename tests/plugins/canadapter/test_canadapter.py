"""python-can's real slcan driver on a pty, and its virtual bus, which has no descriptor."""

import types
import uuid

import can
import pytest
from can.interfaces.virtual import VirtualBus

from hilgate_canadapter.bus import CanAdapter
from hilgate_canadapter.slcan import frames_only
from hilgate_sdk import Frame
from hilgate_sdk.conformance.bus import BusContract
from support.project import eventually


class TestSlcan(BusContract):
    @pytest.fixture
    def entry(self, slcan):
        return slcan.entry()

    @pytest.fixture
    def peer(self, slcan):
        return slcan

    @pytest.fixture
    def unplug(self, slcan):
        return slcan.close


class VirtualPeer:
    def __init__(self, bus):
        self._bus = bus

    def send(self, frame):
        keys = {"is_extended_id": frame.extended, "is_remote_frame": frame.rtr}
        self._bus.send(can.Message(arbitration_id=frame.id, data=frame.data, **keys))

    def read(self):
        return [
            Frame(m.arbitration_id, bytes(m.data), m.is_extended_id, m.is_remote_frame)
            for m in iter(lambda: self._bus.recv(0), None)
        ]


class TestVirtual(BusContract):
    @pytest.fixture
    def entry(self):
        return {"plugin": "canadapter", "interface": "virtual", "channel": f"v{uuid.uuid4()}"}

    @pytest.fixture
    def peer(self, entry):
        with can.Bus(entry["channel"], "virtual", ignore_config=True) as bus:
            yield VirtualPeer(bus)


def test_slcan_gets_both_rates_and_sends_fd(slcan, connect_bus):
    call = connect_bus(slcan.entry(bitrate=250_000, fd=True, data_bitrate=2_000_000))
    call("can_session_start").require()
    call("can_send", frame_id=5, data_hex="ab" * 12).require()
    assert eventually(slcan.read) == [Frame(5, b"\xab" * 12, fd=True)]
    assert slcan.commands[:3] == ["C", "S5", "Y2"]


@pytest.mark.parametrize(
    "line",
    [
        b"t0012AA\r",
        b"t0011AAt0021BB\r",
        b"0011AA\r",
        b"t0011ZZ\r",
        b"t00\r",
        b"tFFF0\r",
        b"t0011A\a",
    ],
)
def test_a_damaged_slcan_line_is_a_loss_and_no_frame(slcan, connect_bus, line):
    call = connect_bus(slcan.entry())
    call("can_session_start").require()
    slcan.put(line)
    assert call("can_absent", comparator={"id": 1}, duration_s=5).error_type == "data_lost"
    slcan.send(Frame(3))
    assert [frame["id"] for frame in call("can_read", until_id=3)["frames"]] == [3]


@pytest.mark.parametrize("line", [b"t0011AA\r", b"t0011AAEA5F\r", b"x000000011aa\r", b"r0018\r"])
def test_a_frame_behind_many_slcan_replies_fails_an_absence(slcan, connect_bus, line):
    call = connect_bus(slcan.entry())
    call("can_session_start").require()
    slcan.put(b"z\r\a\rZ\r" * 300 + line)
    comparator = {"id": 1, "extended": line.startswith(b"x"), "rtr": line.startswith(b"r")}
    absence = call("can_absent", comparator=comparator, duration_s=0.5)
    assert absence.error_type == "comparator_unmet"


def test_endless_slcan_replies_end_a_read_as_a_loss():
    losses = []
    assert frames_only(lambda _timeout: "z\r", losses.append)(0) is None
    assert len(losses) == 1


def test_no_file_or_variable_configures_it(slcan, connect_bus, project, home, monkeypatch):
    planted = "[default]\nlisten_only = True\nbitrate = 10000\n"
    project.write("can.ini", planted)
    (home / ".canrc").write_text(planted)
    monkeypatch.setenv("CAN_CONFIG", '{"listen_only": true}')
    connect_bus(slcan.entry())("can_session_start").require()
    assert eventually(lambda: slcan.commands[:3] == ["C", "S6", "O"])


def test_listen_only_that_it_cannot_confirm_leaves_the_adapter_alone(slcan, connect_bus):
    result = connect_bus(slcan.entry(listen_only=True))("can_session_start")
    assert (result.error_type, slcan.commands) == ("can_listen_only_unsupported", [])
    entry = slcan.entry(listen_only=True, listen_only_enforcement="service")
    connect_bus(entry)("can_session_start").require()
    assert eventually(lambda: "L" in slcan.commands)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"options": {"tty_baudrat": 9600}}, "did you mean 'tty_baudrate'"),
        ({"options": {"receive_own_messages": True}}, "is set by hilgate"),
        ({"interface": "slcn"}, "did you mean 'slcan'"),
        ({"interface": "socketcan"}, "plugin: socketcan"),
        ({"interface": "udp_multicast"}, "hears its own frames"),
        ({"interface": "serial", "options": {}, "fd": True}, "no CAN FD"),
        ({"bitrate": 123}, "Invalid bitrate"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(slcan, connect_bus, keys, words):
    result = connect_bus(slcan.entry(**keys))("can_session_start")
    assert not result.ok
    assert words in result.summary


def test_it_discovers_what_a_stand_in_driver_lists(monkeypatch):
    listed = staticmethod(lambda: [{"interface": "kvaser", "channel": 0}])
    monkeypatch.setattr("can.interfaces.kvaser.KvaserBus._detect_available_configs", listed)
    assert {"interface": "kvaser", "channel": "0"} in [f.settings for f in CanAdapter.discover()]


def test_two_spellings_of_a_port_are_one_adapter(slcan, project, tmp_path):
    (tmp_path / "link").symlink_to(slcan.port)
    project.configure({"a": slcan.entry(), "b": slcan.entry(channel=f"{tmp_path}/link@9600")})
    bench = project.bench()
    bench.call("can_session_start", {"bus_id": "a"}).require()
    assert bench.call("can_session_start", {"bus_id": "b"}).error_type == "device_busy"


@pytest.mark.parametrize(
    ("interface", "trouble", "error_type"),
    [
        ("gs_usb", (0x40, b""), "can_bus_off"),
        ("gs_usb", (0x04, b"\x00\x01"), "data_lost"),
        ("kvaser", None, "data_lost"),
    ],
)
def test_what_a_stand_in_driver_tells_of_gaps_fails_an_absence(
    connect_bus, monkeypatch, interface, trouble, error_type
):
    channel, counters = f"v{uuid.uuid4()}", types.SimpleNamespace(overruns=3)
    virtual = {"interface": "virtual", "channel": channel}
    monkeypatch.setattr(CanAdapter, "arguments", lambda _self: virtual)
    monkeypatch.setattr("hilgate_canadapter.bus.COUNT_EVERY_S", 100)  # only a verdict asks
    monkeypatch.setattr(VirtualBus, "get_stats", lambda _self: counters, raising=False)
    call = connect_bus({"plugin": "canadapter", "interface": interface, "channel": channel})
    call("can_session_start").require()
    assert call("can_absent", comparator={"id": 1}, duration_s=0.1).ok
    if trouble:
        with can.Bus(**virtual, ignore_config=True) as bus:
            bus.send(can.Message(arbitration_id=trouble[0], data=trouble[1], is_error_frame=True))
    else:
        counters.overruns += 1
    absence = call("can_absent", comparator={"id": 1}, duration_s=20 if trouble else 0.001)
    assert absence.error_type == error_type
