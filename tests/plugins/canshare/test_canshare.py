"""Participants of one bus, on an adapter that only one process can open, and on the others."""

import json
import multiprocessing.connection
import subprocess
import sys
import threading

import psutil
import pytest

from hilgate_canshare.hub import MAX_QUEUE, BusHost, Hub, Member
from hilgate_sdk import Frame, holder, structure, user_state_root
from hilgate_sdk.conformance.bus import BusContract
from support.can_standins import WRITE, MemoryWire
from support.project import eventually

SHARES = {
    "ecu": {"permissions": WRITE, "filter": [{"id": 0x100, "mask": 0x700}]},
    "tester": {"permissions": WRITE},
    "logger": {},
    "quiet": {"requires_listen_only": True},
    "thrifty": {"permissions": WRITE, "max_frames": 1},
}
RUN = """
import json, sys
from hilgate import Bench
with Bench.open() as bench:
    for line in sys.stdin:
        print(json.dumps(bench.call(*json.loads(line))), flush=True)
"""


def broker_of(pcan):
    record = holder(f"pcan:{pcan.channel}")
    return psutil.Process(record["pid"]) if record else None


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class TestContract(BusContract):
    outliving = ("hilgate_canshare.broker",)

    @pytest.fixture
    def entry(self, bridge):
        bus = {key: value for key, value in bridge.entry().items() if key != "permissions"}
        return {"plugin": "canshare", "bus": bus, "share": {"permissions": WRITE}}

    @pytest.fixture
    def peer(self, bridge):
        return bridge

    @pytest.fixture
    def unplug(self, bridge):
        return lambda: bridge.misbehave("crash")


@pytest.fixture
def other_process(project):
    with subprocess.Popen(
        [sys.executable, "-c", RUN], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def call(tool, **arguments):
            print(json.dumps([tool, arguments]), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        call.process = process
        yield call


def test_two_processes_share_an_exclusive_adapter(pcan, connect_bus, other_process):
    here, there = connect_bus(pcan.entry(shares=SHARES)), other_process
    assert there("can_session_start", participant="ecu")["ok"]
    here("can_session_start", participant="tester").require()
    assert here("can_session_start", participant="ecu").error_type == "can_participant_busy"

    here("can_send", participant="tester", frame_id=0x200).require()
    here("can_send", participant="tester", frame_id=0x101).require()
    assert there("can_send", participant="ecu", frame_id=0x102)["ok"]
    outside = there("can_send", participant="ecu", frame_id=0x200)
    assert outside["error_type"] == "can_participant_filter_violation"
    pcan.send(Frame(0x103))

    def heard(call, name):
        return [f["id"] for f in call("can_read", participant=name, until_id=0x103)["frames"]]

    assert heard(here, "tester") == [0x102, 0x103]
    assert heard(there, "ecu") == [0x101, 0x103]
    assert [frame.id for frame in pcan.read()] == [0x200, 0x101, 0x102]

    broker = broker_of(pcan)
    there.process.kill()  # the one that started the broker
    there.process.wait()
    here("can_send", participant="tester", frame_id=1).require()
    here("can_session_stop", participant="tester").require()
    assert broker_of(pcan) is None
    eventually(lambda: ended(broker))


def test_each_participant_has_its_own_rights(bridge, connect_bus):
    call = connect_bus(bridge.entry(shares=SHARES))
    assert call("can_session_start").error_type == "can_participant_required"
    unknown = call("can_session_start", participant="nobody")
    assert unknown.error_type == "can_participant_not_configured"
    for name in ("logger", "thrifty"):
        call("can_session_start", participant=name).require()
    assert call("can_send", participant="logger", frame_id=1).error_type == "permission_denied"
    assert call("can_session_start", participant="quiet").error_type == "can_listen_only_conflict"
    call("can_send", participant="thrifty", frame_id=2).require()
    spent = call("can_send", participant="thrifty", frame_id=3)
    assert spent.error_type == "can_participant_frame_budget_exhausted"
    assert bridge.read() == [Frame(2)]
    hidden = call("can_absent", participant="ecu", comparator={"id": 0x200}, duration_s=1)
    assert "hides id 0x200" in hidden.summary


def test_a_participant_needs_the_permission_of_the_bus_too(bridge, connect_bus):
    call = connect_bus(bridge.entry(shares=SHARES, permissions={}))
    assert call("can_send", participant="tester", frame_id=1).error_type == "permission_denied"


def test_loss_and_a_dead_broker_fail_verdicts_and_the_next_session_works(pcan, connect_bus):
    call = connect_bus(pcan.entry(shares=SHARES))
    for name in ("tester", "logger"):
        call("can_session_start", participant=name).require()

    def absent(name):
        return call("can_absent", participant=name, comparator={"id": 1}, duration_s=30).error_type

    pcan.put(0x40)
    assert (absent("tester"), absent("logger")) == ("data_lost", "data_lost")
    call("can_session_stop", participant="tester")
    call("can_session_start", participant="tester").require()
    broker_of(pcan).kill()
    assert absent("tester") == "device_lost"
    call("can_session_stop", participant="tester")
    eventually(lambda: broker_of(pcan) is None)
    assert call("can_session_start", participant="tester").ok


def test_the_broker_is_closed_to_others(bridge, connect_bus, project):
    connect_bus(bridge.entry(shares=SHARES))("can_session_start", participant="ecu").require()
    [card] = (user_state_root() / "brokers").glob("*.json")
    assert card.parent.stat().st_mode & 0o077 == 0
    with pytest.raises(multiprocessing.AuthenticationError):
        multiprocessing.connection.Client(json.loads(card.read_text())["address"], authkey=b"no")

    other_rate = connect_bus(bridge.entry(shares=SHARES, bitrate=250_000))
    assert "other settings" in other_rate("can_session_start", participant="tester").summary
    unshared = connect_bus(bridge.entry())("can_session_start")
    assert (unshared.error_type, unshared["holder"]["purpose"]) == (
        "device_busy",
        "sharing the bus",
    )


def test_the_reason_why_the_real_bus_does_not_open_is_passed_on(bridge, connect_bus):
    bridge.misbehave("acks")
    call = connect_bus(bridge.entry(shares=SHARES, listen_only=True))
    result = call("can_session_start", participant="logger")
    assert result.error_type == "can_listen_only_unconfirmed"


def test_a_reset_marks_a_shared_capture_exactly(board, firmware, project):
    board.load(firmware)
    project.configure({"dut": board.probe(), "bus": board.bus(shares=SHARES)})
    bench, peer, me = project.bench(), board.peer(), {"participant": "tester"}
    bench.call("can_session_start", me).require()
    for _ in range(3):
        peer.send(Frame(0x555))
        bench.call("reset_target").require()
        peer.send(Frame(0x555, b"new"))
        found = bench.call("can_expect", {**me, "comparator": {"id": 0x555}, "timeout_s": 20})
        assert found["frame"]["data_hex"] == b"new".hex()


def test_a_participant_that_stops_reading_costs_bounded_memory_and_is_told(tmp_path):
    wire, host = MemoryWire(), BusHost("bus", tmp_path, tmp_path)
    hub = Hub(wire.backend(structure({"channel": "x"}, wire.backend.config_class), host), host)
    idle, reader = Member("idle", False, False), Member("reader", False, False)
    hub.join(idle)
    hub.join(reader)
    idle.queue = [(0.0, "001#")] * MAX_QUEUE
    wire.send("002#")
    assert hub.read(reader, False)["lost"] is None
    backlog = hub.read(idle, False)
    assert len(backlog["frames"]) == MAX_QUEUE
    assert "unread" in backlog["lost"]


def test_participants_on_the_simulated_board(project, board, firmware):
    board.load(firmware)
    project.configure({"dut": board.probe(), "bus": board.bus(shares=SHARES)})
    heard = {"action": "can_read", "participant": "logger", "timeout_s": 20}
    steps = [
        {"action": "can_open", "participant": "logger", "fail_on": [{"id": 0x7DF}]},
        {"action": "can_open", "participant": "tester"},
        {"action": "reset"},
        {**heard, "comparator": {"id": 0x100, "field": {}, "equals": 0}},
        {"action": "can_send", "participant": "tester", "frame_id": 0x200, "data_hex": "07"},
        {**heard, "comparator": {"id": 0x200}},
        {**heard, "participant": "tester", "comparator": {"id": 0x201, "pattern": "^07"}},
        {"action": "reset", "mode": "halt"},
        {**heard, "comparator": {"id": 0x201}, "timeout_s": 0.05},
    ]
    for count, failed_step in ((7, None), (9, 9)):
        plan = project.write("plan.json", json.dumps({"version": 6, "steps": steps[:count]}))
        result = json.loads(project.cli("run", plan, "--json").stdout)["result"]
        assert (result["ok"], result.get("failed_step")) == (not failed_step, failed_step), result
        assert project.cli("evidence", "verify", result["report_path"]).returncode == 0


def test_a_participant_queues_behind_a_holder_that_does_not_share(project, board):
    project.configure({"alone": board.bus(), "bus": board.bus(shares=SHARES)})
    holding, waiting = project.bench(), project.bench()
    holding.call("can_session_start", {"bus_id": "alone"}).require()
    joining = {"bus_id": "bus", "participant": "logger"}
    assert waiting.call("can_session_start", joining).error_type == "device_busy"
    threading.Timer(1, holding.close).start()
    assert waiting.call("can_session_start", joining, wait_s=60).ok
