"""The bridge protocol, against a stand-in bridge."""

import contextlib
import json
import shutil

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilgate_canbridge.protocol import frame_from_json
from hilgate_sdk import Frame, HilError
from hilgate_sdk.conformance.bus import BusContract


class TestContract(BusContract):
    @pytest.fixture
    def entry(self, bridge):
        return bridge.entry()

    @pytest.fixture
    def peer(self, bridge):
        return bridge

    @pytest.fixture
    def unplug(self, bridge):
        return lambda: bridge.misbehave("crash")

    @pytest.fixture
    def stall(self, bridge):
        return lambda: contextlib.nullcontext(bridge.misbehave("stall"))


def test_it_opens_with_the_settings_and_closes_in_order(bridge, connect_bus):
    call = connect_bus(bridge.entry(fd=True, data_bitrate=2_000_000))
    call("can_session_start").require()
    opened = json.loads((bridge.folder / "opened").read_text())
    pid = opened.pop("pid")
    assert opened == {
        "bitrate": 500_000,
        "fd": True,
        "data_bitrate": 2_000_000,
        "poll_interval_ms": 2,
        "receive_own_messages": False,
        "clear_rx_queue": False,
    }
    assert call("can_send", frame_id=1, fd=False).error_type == "not_supported"
    call("can_session_stop").require()
    assert (bridge.folder / "closed").exists()
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize(
    ("fault", "error_type"),
    [
        ("old", "can_adapter_protocol_unsupported"),
        ("acks", "can_listen_only_unconfirmed"),
        ("no_adapter", "can_adapter_open_failed"),
    ],
)
def test_a_bridge_that_does_not_open_as_asked_is_closed(bridge, connect_bus, fault, error_type):
    bridge.misbehave(fault)
    assert connect_bus(bridge.entry(listen_only=True))("can_session_start").error_type == error_type
    assert (bridge.folder / "closed").exists()


def test_a_bridge_in_the_workspace_is_not_run(bridge, connect_bus, project):
    planted = shutil.copy(bridge.entry()["executable"], project.root)
    result = connect_bus(bridge.entry(executable=str(planted)))("can_session_start")
    assert result.error_type == "config_invalid"
    assert not (bridge.folder / "opened").exists()
    missing = connect_bus(bridge.entry(executable=str(bridge.folder / "none.py")))
    assert missing("can_session_start").error_type == "can_adapter_not_found"


def test_a_send_with_no_answer_is_unknown_and_not_repeated(bridge, connect_bus):
    call = connect_bus(bridge.entry())
    call("can_session_start").require()
    bridge.misbehave("stall")
    result = call.bench.call("can_send", {"frame_id": 1}, timeout_s=1)
    assert (result.error_type, result["side_effect_status"]) == ("can_adapter_timeout", "unknown")
    assert call("can_absent", comparator={"id": 2}, duration_s=5).error_type == "device_lost"
    assert bridge.read() == [Frame(1)]


def test_a_crash_fails_the_wait_with_the_last_words_of_the_bridge(bridge, connect_bus):
    call = connect_bus(bridge.entry())
    call("can_session_start").require()
    bridge.misbehave("crash")
    result = call("can_read", wait_timeout_s=30)
    assert result.error_type == "device_lost"
    assert "the adapter was unplugged" in result.summary


def test_it_takes_the_other_spellings_and_drops_echoes(bridge, connect_bus):
    call = connect_bus(bridge.entry())
    call("can_session_start").require()
    bridge.put({"id": 5, "origin": "participant_tx"})
    bridge.put({"frame_id": "0x5", "hex": "0A ff", "origin": "adapter_rx"})
    assert [f["data_hex"] for f in call("can_read", until_id=5)["frames"]] == ["0aff"]


@pytest.mark.parametrize(
    "entry",
    [{}, 5, {"id": 0x800}, {"id": True}, {"id": 1, "dlc": 2}, {"id": 1, "id_hex": "0x2"}],
)
def test_a_frame_that_contradicts_itself_is_refused(entry):
    with pytest.raises(HilError, match="not valid"):
        frame_from_json(entry, 0.0)


_KEYS = st.sampled_from(["id", "frame_id", "id_hex", "hex", "data_hex", "dlc", "rtr", "extended"])
_VALUES = (
    st.none() | st.booleans() | st.integers(-1, 9) | st.floats() | st.text("0x1f ", max_size=4)
)


@given(st.dictionaries(_KEYS, _VALUES) | st.lists(_VALUES) | _VALUES)
def test_any_entry_is_a_frame_or_a_named_error(entry):
    with contextlib.suppress(HilError):
        frame = frame_from_json(entry, 1.0)
        assert Frame.decode(frame.encode(), 1.0) == frame
