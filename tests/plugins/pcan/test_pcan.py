"""python-can's real PCAN driver, on a stand-in for PEAK's library."""

import pytest

from hilgate_pcan.bus import Pcan
from hilgate_sdk import Frame
from hilgate_sdk.conformance.bus import BusContract

BUS_HEAVY, BUS_OFF, QUEUE_OVERRUN, NO_HARDWARE = 0x08, 0x10, 0x40, 0x1400


class TestClassic(BusContract):
    @pytest.fixture
    def entry(self, pcan):
        return pcan.entry()

    @pytest.fixture
    def peer(self, pcan):
        return pcan

    @pytest.fixture
    def unplug(self, pcan):
        return lambda: pcan.put(NO_HARDWARE)

    @pytest.fixture
    def overflow(self, pcan):
        return lambda: pcan.put(QUEUE_OVERRUN)


class TestFd(TestClassic):
    @pytest.fixture
    def entry(self, pcan):
        return pcan.entry(fd=True, data_bitrate=2_000_000)


@pytest.mark.parametrize("replied", [True, False])
def test_only_the_real_reply_matches(pcan, connect_bus, replied):
    call = connect_bus(pcan.entry())
    call("can_session_start").require()
    call("can_send", frame_id=1, data_hex="00").require()
    pcan.send(Frame(1, b"\0"), pcan.ECHO)
    pcan.send(Frame(1, bytes(4)), pcan.ERROR)
    pcan.send(Frame(1, bytes(4)), pcan.ERROR)
    pcan.send(Frame(1, bytes([0, 0, 0, BUS_HEAVY])), pcan.STATUS)
    if replied:
        pcan.send(Frame(1, b"\7"))
    result = call("can_expect", comparator={"id": 1}, timeout_s=20 if replied else 0.05)
    if replied:
        assert result["frame"]["data_hex"] == "07"
    else:
        assert result.error_type == "comparator_unmet"
        assert result["error_frames"] == {"error_frame": 2, "error_warning": 1}


def test_bus_off_is_a_state_that_is_named_once(pcan, connect_bus):
    call = connect_bus(pcan.entry())
    call("can_session_start").require()
    for status in (BUS_OFF, BUS_OFF, BUS_OFF):
        pcan.put(status)
    pcan.send(Frame(2))
    read = call("can_read", until_id=2)
    assert (read["bus_state"], read["error_frames"]) == ("bus_off", {"bus_off": 1})


def test_a_driver_that_refuses_listen_only_keeps_the_bus_closed(pcan, connect_bus):
    call = connect_bus(pcan.entry(listen_only=True))
    pcan.misbehave("acks")
    assert call("can_session_start").error_type == "can_listen_only_unconfirmed"
    assert not (pcan.folder / "rate").exists()  # the channel was never on the bus
    (pcan.folder / "acks").unlink()
    assert call("can_session_start").ok


def test_listen_only_is_read_back(pcan, connect_bus):
    pcan.misbehave("pretends")
    result = connect_bus(pcan.entry(listen_only=True))("can_session_start")
    assert result.error_type == "can_listen_only_unconfirmed"
    assert "did not enter listen-only mode" in result.summary


def test_a_wrong_bit_rate_is_refused_before_the_driver_is_asked(pcan, connect_bus):
    pcan.misbehave("acks")
    result = connect_bus(pcan.entry(listen_only=True, bitrate=400_000))("can_session_start")
    assert "no bit rate 400000" in result.summary


def test_the_bit_rate_is_set_or_refused(pcan, connect_bus):
    refused = connect_bus(pcan.entry(bitrate=400_000))("can_session_start")
    assert "no bit rate 400000" in refused.summary
    assert not (pcan.folder / "rate").exists()
    assert connect_bus(pcan.entry(bitrate=250_000))("can_session_start").ok
    assert (pcan.folder / "rate").read_text() == "011c"


def test_a_full_queue_is_a_send_that_did_not_start(pcan, connect_bus):
    call = connect_bus(pcan.entry())
    call("can_session_start").require()
    pcan.misbehave("full")
    result = call("can_send", frame_id=1)
    assert (result.error_type, result["side_effect_status"]) == ("can_send_failed", "not_started")


@pytest.mark.parametrize("listen_only", [False, True])
def test_a_missing_library_is_named_and_no_tool_is_run(
    pcan, connect_bus, project, monkeypatch, listen_only
):
    monkeypatch.setattr("hilgate_pcan.bus.LINUX_LIBRARY", "libabsent.so")
    for program in ("gcc", "ld"):
        (project.root / program).write_text(f"#!/bin/sh\n: >{project.root}/ran")
        (project.root / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(project.root), prepend=":")
    call = connect_bus(pcan.entry(listen_only=listen_only))
    assert call("can_session_start").error_type == "can_adapter_not_found"
    assert not Pcan.discover()
    assert not (project.root / "ran").exists()


def test_it_discovers_attached_channels(pcan):
    assert [found.settings for found in Pcan.discover()] == [{"channel": "PCAN_USBBUS1"}]
