import threading
import time

import pytest

from hilgate_sdk import Frame
from support.project import eventually
from support.standins import in_thread


def repeaters():
    return [thread for thread in threading.enumerate() if thread.name.startswith("repeat ")]


def test_the_five_tools(wire, call):
    assert call("can_buses_list")["buses"]["bus"]["session_active"] is True
    wire.send("001#")
    again = call("can_session_start", bus_id="bus")
    assert (again["already_active"], again["frames_drained"]) == (True, 1)
    assert call("can_send", frame_id="0x1a2", data_hex="0A ff")["frame"] == {
        "id": 418,
        "id_hex": "0x1a2",
        "extended": False,
        "rtr": False,
        "data_hex": "0aff",
        "dlc": 2,
    }
    assert wire.sent == [Frame(0x1A2, b"\x0a\xff")]

    wire.send("001#", "002#", "003#", "004#")
    first = call("can_read", max_frames=1)
    assert ([f["id"] for f in first["frames"]], first["more"]) == ([1], True)
    until = call("can_read", until_id=[9, 3])
    assert (until["frames_read"], until["until_matched"], until["matched_id"]) == (2, True, 3)
    assert [call("can_read")["frames_read"] for _ in range(2)] == [1, 0]
    assert [call("can_session_stop")["was_active"] for _ in range(2)] == [True, False]
    assert call("can_send", frame_id=1).error_type == "session_not_active"


def test_a_busy_bus_neither_floods_the_result_nor_hides_an_id(wire, call):
    wire.send(*["001#"] * 1000, "002#")
    result = call("can_read", until_id=2)
    assert (result["until_matched"], result["frames_read"] + result["frames_skipped"]) == (
        True,
        1001,
    )
    assert result["frames_read"] < 200


def test_a_read_reports_loss_and_keeps_what_came_before_the_end(wire, call):
    wire.send("001#", "lost", "002#", OSError("unplugged"))
    eventually(lambda: not wire.inbox)
    result = call("can_read", until_id=9)
    assert (result["frames_read"], result["data_lost"]) == (2, "lost")
    assert call("can_read").error_type == "device_lost"


def test_a_waiting_read_delays_nothing_and_can_be_cancelled(wire, call):
    cancel = threading.Event()
    waiting = in_thread(lambda: call.bench.call("can_read", {"wait_timeout_s": 60}, cancel=cancel))
    assert call("can_send", frame_id=1).ok
    cancel.set()
    assert waiting().error_type == "cancelled"


@pytest.mark.parametrize(
    ("fd", "keys", "error_type"),
    [
        (False, {"data_hex": "00" * 9}, "can_classic_frame_too_large"),
        (True, {"data_hex": "00" * 11}, "can_fd_frame_length_invalid"),
        (True, {"data_hex": "00" * 12}, None),
        (True, {"data_hex": "00" * 65}, "can_fd_frame_length_invalid"),
        (True, {"rtr": True}, "can_fd_remote_frame_unsupported"),
        (False, {"fd": True}, "not_supported"),
        (False, {"frame_id": 0x923}, "invalid_argument"),
        (False, {"data_hex": "123"}, "invalid_argument"),
        (False, {"data_hex": "12", "rtr": True}, "invalid_argument"),
        (False, {"frame_id": None, "message": "Climate"}, "dbc_not_configured"),
    ],
)
def test_a_frame_goes_out_whole_or_not_at_all(wire, connect_bus, fd, keys, error_type):
    call = connect_bus(wire.entry(fd=fd), wire.plugins())
    call("can_session_start").require()
    assert call("can_send", **{"frame_id": 1, **keys}).error_type == error_type
    assert wire.sent == ([] if error_type else [Frame(1, bytes(12), fd=True)])


def test_periodic_sending_is_replaced_stopped_and_audited(wire, call, project):
    call("can_send_periodic", frame_id=1, data_hex="01", period_ms=2).require()
    eventually(lambda: len(wire.sent) > 3)
    call("can_send_periodic", frame_id=1, data_hex="02", period_ms=2).require()
    eventually(lambda: wire.sent[-3].data == b"\2")
    stopped = call("can_stop_periodic", frame_id=1)
    assert not repeaters()
    assert [frame.data for frame in wire.sent] == sorted(frame.data for frame in wire.sent)
    assert stopped["frames_sent"] == wire.sent.count(Frame(1, b"\2"))
    assert sum(r["event"] == "intent" for r in project.audit().records()) == len(wire.sent)
    assert call("can_stop_periodic", frame_id=1).error_type == "invalid_argument"


def test_periodic_sending_does_not_restart_the_reply_clock(wire, call):
    call("can_send_periodic", frame_id=1, period_ms=2).require()
    time.sleep(0.1)
    wire.answer = lambda _: ["002#"]
    assert call("can_expect", comparator={"id": 2}, timeout_s=20, not_before_ms=100).ok


def test_periodic_sending_ends_with_its_duration_or_session(wire, call):
    call("can_send_periodic", frame_id=1, period_ms=10, duration_s=0.045).require()
    eventually(lambda: not repeaters())
    assert 2 <= len(wire.sent) <= 5
    call("can_send_periodic", frame_id=2, period_ms=2).require()
    assert call("can_close").ok
    assert not repeaters()


def test_periodic_sending_does_not_keep_an_idle_lease(wire, connect_bus):
    call = connect_bus(wire.entry(), wire.plugins(), lease_idle_s=1)
    call("can_session_start").require()
    call("can_send_periodic", frame_id=1, period_ms=5).require()
    eventually(lambda: not repeaters())
    assert "idle" in call("can_read").summary


def test_a_revocation_stops_periodic_sending_and_fails_the_run(wire, call, project):
    call("can_send_periodic", frame_id=1, period_ms=2).require()
    project.configure({"bus": wire.entry(permissions={})})
    result = call("can_absent", comparator={"id": 2}, duration_s=30)
    assert result.error_type == "can_periodic_stopped"
    assert "bus.allow_write is not granted" in result.summary
    assert "stopped" in call("can_read")["warnings"][0]
