import hashlib
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilgate_sdk import Frame, Journal, Position
from support.project import eventually
from support.standins import devices


def everything(journal, position=None):
    records, position = [], position or Position()
    while batch := journal.read(position):
        records += batch
        position = batch[-1].end
    return records


def events(capture):
    capture.sync()
    return [(record.kind, record.data) for record in everything(capture.journal)]


@pytest.fixture
def listening(project, rig, tag):
    def start(**settings):
        project.configure(devices(tag, **settings))
        bench = project.bench(rig.plugins())
        return bench, bench.call("listen")["capture"]

    return start


def test_a_reset_marks_between_the_old_output_and_the_new(rig, listening):
    bench, capture = listening()
    rig.on["reset halt"] = lambda: rig.output.append(b"old")
    rig.on["resume"] = lambda: rig.output.append(b"new")
    assert bench.call("reset").ok
    assert events(capture) == [("rx", b"old"), ("mark", b"reset"), ("rx", b"new")]
    assert [r.data for r in everything(capture.journal, capture.journal.last_mark)] == [b"new"]


def test_the_log_has_what_a_verdict_can_see(project, rig, listening, monkeypatch):
    _, capture = listening()
    append, logged = capture.journal.append, []

    def look_then_append(batch):
        logged.append((project.root / capture.log_path).read_text())
        append(batch)

    monkeypatch.setattr(capture.journal, "append", look_then_append)
    rig.output.append(b"banner")
    capture.sync()
    assert "banner" in logged[0]


def test_a_mark_waits_for_what_lingers(rig, listening):
    bench, capture = listening(port={"settle_ms": 500})
    rig.on["reset halt"] = threading.Timer(0.01, rig.output.append, [b"late"]).start
    assert bench.call("reset").ok
    assert events(capture) == [("rx", b"late"), ("mark", b"reset")]


def test_another_boards_reset_leaves_no_mark(project, rig, tag):
    entries = devices(tag, port={"debugger": "dut"})
    project.configure({**entries, "other": {**entries["dut"], "serial": tag}})
    bench = project.bench(rig.plugins())
    capture = bench.call("listen")["capture"]
    assert bench.call("reset", {"device": "other"}).ok
    assert events(capture) == []


def test_a_port_that_drops_during_our_reset_is_reopened(rig, listening):
    bench, capture = listening()
    rig.on["reset halt"] = lambda: rig.output.append(OSError("dropped"))
    assert bench.call("reset").ok
    eventually(lambda: len(events(capture)) == 3)
    assert sorted(kind for kind, _ in events(capture)) == ["down", "mark", "up"]
    assert rig.did.count("open port") == 2


def test_a_port_that_drops_by_itself_is_gone(rig, listening):
    bench, capture = listening()
    rig.output.extend([b"so far", OSError("unplugged")])
    assert events(capture) == [("rx", b"so far"), ("gone", b"unplugged")]
    assert bench.call("say").error_type == "device_lost"


def test_past_the_limit_loss_is_counted(rig, listening):
    _, capture = listening(port={"max_capture_mb": 0.001})
    rig.output.extend([bytes(2000), bytes(30), bytes(12)])
    assert [kind for kind, _ in events(capture)] == ["rx", "lost"]
    assert capture.lost_bytes == 42


def test_the_log_gives_the_same_journal_and_cannot_change_the_live_one(project, rig, listening):
    bench, capture = listening()
    rig.output.extend([b"\x00\xff\xfe", "é\r\n".encode()])
    assert bench.call("say").ok
    log = project.root / capture.log_path
    assert b'"rx_hex":"00fffe"' in log.read_bytes()
    assert hashlib.sha256(log.read_bytes()).hexdigest() == capture.log_sha256
    replayed = Journal.from_log(log.read_bytes().splitlines())
    log.write_bytes(b"forged")
    assert everything(replayed) == everything(capture.journal)
    replayed.close()


@given(st.lists(st.binary(min_size=1), min_size=1), st.data())
def test_a_reader_resumes_at_any_byte(chunks, data):
    journal = Journal()
    journal.append(("rx", 0.0, chunk) for chunk in chunks)
    position, taken = Position(), b""
    while records := journal.read(position):
        count = data.draw(st.integers(1, len(records[0].data)))
        position, taken = records[0].after(count), taken + records[0].data[:count]
    journal.close()
    assert taken == b"".join(chunks)


@pytest.mark.parametrize(
    ("frame", "spelt"),
    [
        (Frame(0x123, b"\x0a\xff"), b"123#0aff"),
        (Frame(0x123, extended=True, rtr=True), b"00000123#R"),
        (Frame(5, bytes(12), fd=True), b"005##" + b"00" * 12),
        (Frame(0, error="bus_off"), b"!bus_off"),
    ],
)
def test_frames_in_a_log(frame, spelt):
    assert (frame.encode(), Frame.decode(spelt)) == (spelt, frame)
