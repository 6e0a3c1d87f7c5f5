import json

import pytest

from hilgate_can.arguments import Comparator
from hilgate_can.judging import cyclic
from hilgate_can.matching import Matcher
from hilgate_sdk import Frame, Journal, Position, Record, Unmet, now, structure
from hilgate_sdk.comparators import Range
from support.project import eventually

BRIEF = 0.02


@pytest.fixture
def judge(call, project):
    """Runs a step, and checks that its log alone gives the same verdict."""

    def judge(name, **arguments):
        result = call(name, **arguments)
        report = json.loads((project.root / result["report_path"]).read_bytes())
        with (project.root / result["log_path"]).open("rb") as log:
            journal = Journal.from_log(log)
        operation = call.bench.operations[name]
        step = structure(arguments, operation.arguments)
        assert operation.replay(step, report, journal) == result.ok
        return result

    return judge


def word(order, **keys):
    return {"offset": 1, "size": 2, "byte_order": order, **keys}


OUTSIDE = {"message": "Climate", "signal": "Outside"}
COLD = {**OUTSIDE, "range": {"min": -25, "max": -15}}
VOLTAGE = {"message": "Diagnosis", "signal": "Voltage", "equals": 12.5}


@pytest.mark.parametrize(
    ("comparator", "frame", "passes", "value"),
    [
        ({"id": 0x124}, "124#01", True, None),
        ({"id": 0x124}, "00000124#01", False, None),
        ({"id": 0x124, "extended": True}, "124#01", False, None),
        ({"id": 0x124}, "124#R", False, None),
        ({"id": 0x124, "rtr": True}, "124#R", True, None),
        ({"id": 0x120, "id_mask": 0x7F0}, "12f#", True, None),
        ({"id": 0x120, "id_mask": 0x7F0}, "130#", False, None),
        ({"id": 0, "id_mask": 0}, "!error_frame", False, None),
        ({"id": 1, "equals": "0A FF"}, "001#0aff", True, None),
        ({"id": 1, "equals": "0a"}, "001#0aff", False, None),
        ({"id": 1, "equals": ""}, "001#", True, None),
        ({"id": 1, "equals": ""}, "001#00", False, None),
        ({"id": 1, "pattern": "10"}, "001#f102", False, None),
        ({"id": 1, "pattern": ".*10"}, "001#f102", False, None),
        ({"id": 1, "pattern": "10|ff"}, "001#f102", False, None),
        ({"id": 1, "pattern": "11"}, "001#f111", True, None),
        ({"id": 1, "pattern": "^F1"}, "001#f102", True, None),
        ({"id": 1, "pattern": "(?i)^f1"}, "001#f102", True, None),
        ({"id": 1, "pattern": "^02"}, "001#f102", False, None),
        ({"id": 1, "pattern": "02(..)", "range": {"min": 16, "max": 17}}, "001#02ff0210", True, 16),
        ({"id": 1, "pattern": "02(..)", "range": {"min": 0, "max": 9}}, "001#0210", False, 16),
        ({"id": 1, "field": word("little"), "equals": "0x0201"}, "001#000102", True, 0x201),
        ({"id": 1, "field": word("big"), "equals": 0x201}, "001#000102", False, 0x102),
        ({"id": 1, "field": word("big", signed=True), "equals": -200}, "001#00ff38", True, -200),
        ({"id": 1, "field": word("little"), "equals": 1}, "001#0001", False, None),
        (COLD, "100#ff38000000000000", True, -20.0),
        (COLD, "100#800a000000000000", False, -3275.8),
        ({**OUTSIDE, "range": {"min": 0, "max": 0.3}}, "100#0003000000000000", True, 0.3),
        ({**COLD, "signals": {"Mode": "heat"}}, "100#ff38010000000000", True, -20.0),
        ({**COLD, "signals": {"Mode": "Cool"}}, "100#ff38010000000000", False, 1),
        ({"message": "Climate", "signals": {"Ratio": 0.1}}, "100#00000000cdcccc3d", True, 0.1),
        ({"message": "Climate", "signals": {"Ratio": 0}}, "100#000000000000c07f", False, None),
        (VOLTAGE, "00000200#01d430", True, 12.5),
        (VOLTAGE, "00000200#02d430", False, None),
        (VOLTAGE, "200#01d430", False, None),
    ],
)
def test_a_comparator_gives_the_true_verdict(wire, judge, comparator, frame, passes, value):
    wire.send(frame)
    result = judge("can_expect", comparator=comparator, timeout_s=0.001)
    assert result.error_type == (None if passes else "comparator_unmet")
    assert result.get("captured_value") == value


@pytest.mark.parametrize(
    ("comparator", "words"),
    [
        ({}, "either id or message"),
        ({"id": 0x800}, "needs extended: true"),
        ({"id": 1, "equals": "0x10"}, "no 0x"),
        ({"id": 1, "equals": "00" * 9}, "not FD"),
        ({"id": 1, "pattern": "01 02"}, "no spaces"),
        ({"id": 1, "pattern": "^de:ad"}, "separators"),
        ({"id": 1, "pattern": "102"}, "half a byte"),
        ({"id": 1, "pattern": "0" * 4096}, "is longer than"),
        ({"id": 1, "pattern": "("}, "no regular expression"),
        ({"id": 1, "pattern": "..", "range": {"min": 0, "max": 1}}, "exactly one group"),
        ({"id": 1, "range": {"min": 0, "max": 1}}, "goes with pattern"),
        ({"id": 1, "field": {"size": 2}, "equals": 1}, "little or big"),
        ({"id": 1, "field": {}, "equals": 256}, "holds 0 to 255"),
        ({"id": 1, "field": {}, "range": {"min": 300, "max": 400}}, "holds 0 to 255"),
        ({"message": "climate"}, "did you mean 'Climate'"),
        ({"message": "Climate", "signal": "Outsde", "equals": 1}, "did you mean 'Outside'"),
        (OUTSIDE, "needs equals or range"),
        ({**OUTSIDE, "equals": 20.05}, "is never 20.05"),
        ({"message": "Climate", "signals": {"Mode": "Warm"}}, "Cool, Heat, Off"),
    ],
)
def test_a_comparator_that_nothing_could_meet_is_refused(call, comparator, words):
    result = call("can_absent", comparator=comparator, duration_s=BRIEF)
    assert (result.error_type, result.exit_code) == ("invalid_argument", 2)
    assert words in result.summary


def test_a_step_consumes_up_to_its_match(wire, judge):
    wire.send("001#", "002#", "003#")
    verdicts = [judge("can_expect", comparator={"id": n}, timeout_s=BRIEF).ok for n in (2, 1, 3, 3)]
    assert verdicts == [True, False, True, False]


def test_a_failure_names_the_nearest_miss(wire, judge):
    wire.send("100#0000000000000000", "100#ff74000000000000", "100#0100000000000000", "005#")
    result = judge("can_expect", comparator=COLD, timeout_s=BRIEF)
    assert result.summary == (
        "Expected Climate with Outside -25 to -15, but bus carried 4 frames; "
        "in the nearest, Outside is -14.0."
    )


def test_an_exchange_takes_neither_its_request_nor_an_older_frame(wire, judge):
    step = {"frame_id": 1, "data_hex": "00", "comparator": {"id": 1}}
    wire.send("001#00")
    silent = judge("can_exchange", **step, timeout_s=BRIEF)
    assert (silent.exit_code, silent["side_effect_status"]) == (3, "committed")
    wire.answer = lambda _: [Frame(1, b"late", time=now() - 5), "!error_frame", "001#07"]
    assert judge("can_exchange", **step, timeout_s=20)["frame"]["data_hex"] == "07"
    assert len(wire.sent) == 2


def test_an_exchange_needs_no_session_and_leaves_none(wire, call):
    call("can_session_stop").require()
    wire.answer = lambda _: ["002#"]
    assert call("can_exchange", frame_id=1, comparator={"id": 2}, timeout_s=20).ok
    assert call("can_read").error_type == "session_not_active"


@pytest.mark.parametrize(
    ("bounds", "error_type"),
    [
        ({"within_ms": 90_000, "not_before_ms": 30_000}, None),
        ({"within_ms": 30_000}, "timing_unmet"),
        ({"not_before_ms": 90_000}, "timing_unmet"),
    ],
)
def test_a_reply_is_timed_from_the_send(wire, call, judge, bounds, error_type):
    wire.answer = lambda _: [Frame(2, time=now() + 60)]
    step = {"comparator": {"id": 2}, "timeout_s": 100, **bounds}
    wire.send("002#")
    call("can_send", frame_id=1).require()
    assert judge("can_expect", **step).error_type == error_type
    assert judge("can_exchange", frame_id=1, **step).error_type == error_type


def test_absence_covers_what_was_not_read(wire, judge):
    step = {"comparator": {"id": 1, "equals": "ee"}, "duration_s": BRIEF}
    wire.send("001#00", "002#ee")
    assert judge("can_absent", **step).ok
    wire.send("001#ee")
    assert judge("can_absent", **step).error_type == "comparator_unmet"
    assert judge("can_absent", **step, clear_rx_queue=True).ok


def test_absence_leaves_its_frames_for_later_steps(wire, judge):
    wire.send("002#", "003#")
    first, again = (judge("can_absent", comparator={"id": 1}, duration_s=BRIEF) for _ in range(2))
    assert again["judged"]["start"] == first["judged"]["end"]
    assert not judge("can_absent", comparator={"id": 3}, duration_s=BRIEF).ok
    assert judge("can_expect", comparator={"id": 2}, timeout_s=BRIEF).ok


def test_a_frame_too_short_to_tell_is_not_absent(wire, judge):
    wire.send("100#ff")
    assert "too few for Outside" in judge("can_absent", comparator=COLD, duration_s=BRIEF).summary


@pytest.mark.parametrize(
    ("trouble", "error_type"),
    [("lost", "data_lost"), ("!bus_off", "can_bus_off"), (OSError("unplugged"), "device_lost")],
)
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("can_absent", {"comparator": {"id": 1}, "duration_s": 30}),
        ("can_expect", {"comparator": {"id": 2}, "timeout_s": 30}),
        ("can_close", {}),
    ],
)
def test_no_verdict_spans_a_gap(wire, call, trouble, error_type, name, keys):
    wire.send(trouble, "002#")
    eventually(lambda: len(wire.inbox) < 2)
    assert call(name, **keys).error_type == error_type


def test_past_the_capture_limit_loss_is_counted_and_fails_verdicts(wire, connect_bus):
    call = connect_bus(wire.entry(max_capture_mb=0.001), wire.plugins())
    call("can_session_start").require()
    for _ in range(2):
        wire.send(*["001#"] * 100)
        read = call("can_read", max_frames=1000)
    assert read["overflow_bytes"] > 0
    assert call("can_expect", comparator={"id": 2}, timeout_s=30).error_type == "data_lost"
    assert call("can_absent", comparator={"id": 2}, duration_s=30).error_type == "data_lost"


def test_fail_on_ends_a_wait_and_the_close(wire, call):
    call("can_session_stop").require()
    call("can_open", fail_on=[{"message": "Climate", "signals": {"Mode": "Off"}}]).require()
    wire.send("100#0000010000000000")
    assert call("can_absent", comparator={"id": 9}, duration_s=BRIEF).ok
    wire.send("100#0000000000000000")
    assert call("can_expect", comparator={"id": 9}, timeout_s=30).error_type == "fail_on_matched"
    assert call("can_close").error_type == "fail_on_matched"
    assert call("can_session_stop")["was_active"] is False


def test_an_edited_value_or_log_fails_the_replay(wire, call, project):
    wire.send("100#ff38000000000000")
    arguments = {"comparator": COLD, "timeout_s": 20}
    result, operation = call("can_expect", **arguments), call.bench.operations["can_expect"]
    step, log = structure(arguments, operation.arguments), project.root / result["log_path"]

    def replay(result, text):
        return operation.replay(step, result, Journal.from_log(text.splitlines()))

    assert replay(result, log.read_bytes())
    assert not replay({**result, "captured_value": -19.0}, log.read_bytes())
    assert not replay(result, log.read_bytes().replace(b"#ff38", b"#0038"))


@pytest.mark.parametrize(
    ("times_ms", "jitter", "words"),
    [
        (range(5, 100, 10), 1, None),
        ([5, 15, 28, 35, 45, 55, 65, 75, 85, 95], None, None),
        ([5, 15, 28, 35, 45, 55, 65, 75, 85, 95], 2, "a jitter of 3 ms"),
        (range(5, 100, 12), None, "came every 12 ms"),
        (range(5, 50, 10), None, "stayed away for 55 ms"),
        (range(55, 100, 10), None, "stayed away for 55 ms"),
        ([5, 7, 9, 11, 13, 55, 65, 75, 85, 95], None, "stayed away for 42 ms"),
        ([50], None, "too few"),
    ],
)
def test_a_period_holds_for_the_whole_window(times_ms, jitter, words):
    records = [Record("rx", 1 + time / 1000, b"001#", Position()) for time in times_ms]
    arguments = (records, "bus", Matcher(Comparator(id=1)), (1, 1.1), Range(min=9, max=11), jitter)
    if words is None:
        assert cyclic(*arguments)["captured_value"] == 10
    else:
        with pytest.raises(Unmet, match=words):
            cyclic(*arguments)


@pytest.mark.parametrize(("count", "error_type"), [(10, None), (5, "period_unmet")])
def test_a_period_is_measured_from_the_step_on(wire, judge, monkeypatch, count, error_type):
    def begin():
        began = now()
        wire.send(*(Frame(1, time=began + 0.005 + n / 100) for n in range(count)))
        return began

    monkeypatch.setattr("hilgate_can.verdicts.now", begin)
    wire.send(Frame(1, time=now() - 1))
    result = judge(
        "can_period", comparator={"id": 1}, duration_s=0.1, period_ms=Range(min=9, max=11)
    )
    assert (result.error_type, result["captured_value"]) == (error_type, 10)


def test_the_firmware_of_the_simulated_board(board, firmware, project):
    board.load(firmware)
    project.configure({"dut": board.probe(), "bus": board.bus()})
    bench, heartbeat = project.bench(), {"comparator": {"id": 0x100}}
    bench.call("can_open").require()
    reply = {"id": 0x201, "field": word("little"), "equals": 235}
    request = {"frame_id": 0x200, "data_hex": "07", "comparator": reply, "timeout_s": 20}
    assert bench.call("can_exchange", request).ok
    too_fast = {**heartbeat, "duration_s": 0.3, "period_ms": {"min": 1, "max": 2}}
    assert bench.call("can_period", too_fast).error_type == "period_unmet"

    bench.call("reset_target", {"mode": "halt"}).require()
    stale = bench.call("can_expect", {**heartbeat, "timeout_s": BRIEF})
    assert "left halted" in stale["likely_causes"][0]
    assert not bench.call("can_read", {"until_id": 0x100, "wait_timeout_s": 0})["until_matched"]
