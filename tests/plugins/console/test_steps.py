import threading

import pytest

from hilgate_console.comparator import Comparator
from hilgate_console.tape import Piece
from hilgate_console.transcript import Dialect, Place
from hilgate_console.verdicts import Scan
from hilgate_sdk import Position
from hilgate_sdk.comparators import Range
from support.standins import in_thread

TEMPERATURE = {"pattern": r"temp=(\d+)", "range": {"min": 20, "max": 30}}


def test_a_number_split_across_reads_is_one_number(port, pty):
    pty.send("temp=23")
    assert port.misses(**TEMPERATURE)["incomplete"]
    pty.send("5C\r\n")
    assert port.misses(**TEMPERATURE)["captured_value"] == 235
    pty.send("temp=24C temp=25C\r\n")
    assert port.meets(**TEMPERATURE)["captured_value"] == 24


def test_one_number_meets_one_step(port, pty):
    pty.send("25.5\r\n")
    assert port.meets(**TEMPERATURE | {"pattern": r"(\d+)"})["captured_value"] == 25.5
    port.misses(**TEMPERATURE | {"pattern": r"(\d+)"})


def test_equals_is_a_whole_line(port, pty):
    pty.send("NOT OK\r\n")
    assert port.misses(equals="OK")["nearest_miss"] == "NOT OK"
    port.meets(text="NOT ")
    port.misses(equals="OK")
    pty.send("NOT ")
    port("com_session_start", clear_buffer=True).require()
    pty.send("OK\r\n")
    port.misses(equals="OK")


def test_two_coloured_lines_in_one_read_and_a_banner_before_100_kb(port, pty):
    pty.send("\x1b[32mBOOT\x1b[0m v2\r\n\x1b[1mREADY\x1b[0m\r\n" + "filler\r\n" * 12500)
    port.meets(equals="BOOT v2")
    port.meets(pattern="^READY$")
    port.misses(equals="READY")


def test_noise_at_reset_is_logged_and_hides_no_line(port, pty, project):
    pty.send(b"\x00\xff\xfe\x94READY\r\n")
    result = port.meets(equals="READY")
    assert "00fffe94" in (project.root / result["log_path"]).read_text()


def test_a_line_with_no_ending_is_judged_once_the_port_is_quiet(port, pty):
    pty.send("OK")
    assert port("uart_read", comparator={"equals": "OK"}, timeout_s=0.2).ok
    pty.send("\ncount=1")
    assert port.misses(equals="count=1")["incomplete"]


def test_what_we_send_is_not_searched(port):
    port("com_write", text="PING\n").require()
    result = port("uart_expect", text="PING", timeout_s=0.1)
    assert (result.error_type, result.exit_code) == ("uart_expect_timeout", 3)
    assert "nothing came" in result.summary


def test_an_echo_is_no_answer_but_a_loopback_may_ask_for_it(port, pty):
    pty.answer(lambda data: data.replace(b"\n", b"\r\n"))
    request = {"text": "set temp=25", "timeout_s": 0.2}
    assert not port("uart_command", **request, comparator=TEMPERATURE).ok
    request["timeout_s"] = 20
    assert port("uart_command", **request, comparator=TEMPERATURE, allow_echo=True).ok
    assert port("uart_command", **request, comparator={"equals": "set temp=25"}).ok


def test_a_command_judges_only_its_reply(open_port, pty):
    port = open_port(line_ending="crlf", prompt="> ")
    pty.send("temp=21\r\n> ")
    pty.answer(lambda data: b"temp=29\r\n> " if data == b"temp\r\n" else b"?")
    result = port("uart_command", text="temp", comparator=TEMPERATURE, timeout_s=20)
    assert result["captured_value"] == 29
    assert port("uart_command", text="temp", comparator={"equals": "temp=29"}, timeout_s=20).ok


def test_times_count_from_the_write(port, pty):
    pty.answer(lambda _data: (threading.Event().wait(0.05), b"pong\n")[1])
    request = {"text": "ping", "comparator": {"equals": "pong"}, "timeout_s": 100}
    assert port("uart_command", **request, not_before_ms=40)["delay_ms"] >= 40
    assert port("uart_command", **request, within_ms=20).error_type == "timing_unmet"
    assert port("uart_command", **request, not_before_ms=60000).error_type == "timing_unmet"
    assert "nothing can pass" in port("uart_command", **request, not_before_ms=100000).summary


@pytest.mark.parametrize(
    ("output", "comparator", "value"),
    [
        (b"reg=0x1F\n", {"pattern": r"reg=(\w+)"}, 31),
        (b"reg=0b101\n", {"pattern": r"reg=(\w+)"}, 5),
        (b"reg=010\n", {"pattern": r"reg=(\w+)"}, 10),
        (b"reg=10\n", {"pattern": r"reg=(\w+)", "base": 16}, 16),
        (b"v=-1.5e1 V\n", {"pattern": r"v=(\S+)"}, -15),
        (b"\xaa\x1b[m\n\x00", {"hex": "AA 1b 5b ?? (?? ??)", "byte_order": "little"}, 10),
        (b"\xaa\xff\xfe", {"hex": "aa (????)", "byte_order": "big", "signed": True}, -2),
    ],
)
def test_values(port, pty, output, comparator, value):
    pty.send(output)
    assert port.meets(**comparator, range={"min": -50, "max": 50})["captured_value"] == value


def test_absence_covers_unread_output_and_consumes_nothing(port, pty):
    pty.send("all is well\r\n")
    assert port("uart_absent", comparator={"pattern": "ERROR"}, duration_s=0.02).ok
    port.meets(equals="all is well")
    pty.send("\x1b[31mERROR\x1b[0m")
    result = port("uart_absent", comparator={"pattern": "^ERROR$"}, duration_s=0.02)
    assert result.exit_code == 3


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("uart_absent", {"comparator": {"pattern": "ERROR"}, "duration_s": 100}),
        ("uart_expect", {"text": "never", "timeout_s": 100}),
    ],
)
def test_a_port_that_vanishes_ends_the_wait_and_keeps_the_output(port, pty, name, arguments):
    pty.send("last words")
    port("com_session_start", clear_buffer=False).require()
    port("com_read", max_bytes=1, wait_timeout_s=20)
    waiting = in_thread(lambda: port(name, **arguments))
    pty.unplug()
    result = waiting()
    assert result.error_type == "device_lost"
    assert "uart" in result.summary
    assert result["received_tail"]["text"] == "ast words"
    port("com_session_start", clear_buffer=False)
    assert not port("uart_absent", comparator={"text": "x"}, duration_s=0.01).ok


def test_loss_past_the_capture_limit_is_counted_and_fails_verdicts(open_port, pty):
    port = open_port(max_capture_mb=0.001)
    pty.send("first\n" + "x" * 20000 + "ERROR\n")
    port.meets(equals="first")
    absence = {"comparator": {"text": "ERROR"}, "duration_s": 20}
    assert port("uart_absent", **absence).error_type == "data_lost"
    assert port("com_session_start")["session"]["overflow_bytes"] > 0
    assert port("uart_absent", **absence).error_type == "data_lost"


def test_fail_on_sees_a_burst_and_what_is_skipped(open_port, pty):
    port = open_port(fail_on=["HardFault.*"])
    pty.send("tick\r\n" * 5000 + "HardFault at 0x0\r\n" + "tick\r\n" * 5000)
    port("com_session_start", clear_buffer=True).require()
    result = port("uart_expect", text="never", timeout_s=100)
    assert result.error_type == "fail_on_matched"
    assert "HardFault" in result.summary


@pytest.mark.parametrize("closing", ["uart_close", "com_session_stop"])
def test_fail_on_judges_a_last_line_with_no_ending(open_port, pty, closing):
    port = open_port(fail_on=[r"\bpanic\b"])
    pty.send("panic")
    assert port.bench.call(closing).error_type == "fail_on_matched"
    assert not port.bench.call("com_session_stop")["was_active"]


def test_a_pattern_that_backtracks_is_stopped(port, pty):
    pty.send("a" * 3000 + "!b\n")
    result = port("uart_expect", pattern=r"(a|aa)+(\1|a)+b", timeout_s=20)
    assert result.error_type == "pattern_timeout"


@pytest.mark.parametrize(
    ("comparator", "message"),
    [
        ({"pattern": ".*"}, "empty text"),
        ({"pattern": "(OK)?"}, "empty text"),
        ({"pattern": "OK|"}, "empty text"),
        ({"pattern": "^"}, "empty text"),
        ({"text": ""}, "empty text"),
        ({"equals": " "}, "is empty"),
        ({"pattern": "("}, "no regular expression"),
        ({"pattern": "((a{1000}){1000}){1000}"}, "repeats to more"),
        ({"pattern": r"a\Kb"}, "cannot use"),
        ({"pattern": r"\d+", "range": {"min": 0, "max": 1}}, "one group"),
        ({"pattern": "\bOK\b"}, "single quotes"),
        ({"hex": "a"}, "pairs of hex"),
        ({"hex": "aa (??)", "range": {"min": 0, "max": 255}}, "cannot fail"),
        ({"hex": "(????)", "range": {"min": 0, "max": 255}}, "byte_order"),
        ({"equals": "a", "pattern": "a"}, "exactly one"),
    ],
)
def test_a_claim_that_is_empty_or_wrong_is_refused(project, comparator, message):
    result = project.bench().call("uart_read", {"comparator": comparator, "timeout_s": 1})
    assert result.exit_code == 2
    assert message in result.summary


def test_a_colour_code_cannot_be_forbidden_as_no_pattern_sees_it(project):
    call, red = project.bench().call, r"\x1b\[31m"
    assert "colour code" in call("uart_open", {"fail_on": [red]}).summary
    absence = {"comparator": {"pattern": red}, "duration_s": 1}
    assert "colour code" in call("uart_absent", absence).summary


@pytest.mark.parametrize(("before", "whole"), [("NOT ", False), ("NOT\r\n", True), ("", True)])
def test_the_line_that_the_port_opened_in_is_not_whole(open_port, pty, before, whole):
    open_port().bench.close()  # which leaves the pty raw, as a board's port is
    pty.send(f"OK\r\n{before}" if before else "")
    port = open_port()
    pty.send("OK\r\n")
    assert (port.meets if whole else port.misses)(equals="OK").ok == whole
    port.misses(equals="OK")


@pytest.mark.parametrize(
    ("rest", "comparator"),
    [("OK\r\n", {"equals": "OK"}), ("25C\r\n", {**TEMPERATURE, "pattern": r"(\d+)C"})],
)
def test_bytes_that_come_at_once_may_be_the_rest_of_a_line(open_port, pty, rest, comparator):
    port = open_port(settle_ms=500, clear_buffer=False)
    pty.send(rest)
    assert "opened within" in str(port.misses(**comparator)["likely_causes"])
    pty.send(rest)
    port.meets(**comparator)


def test_a_timed_step_passes_over_a_match_from_before_the_write(port, pty):
    pty.send("pong\n")
    pty.answer(lambda _data: b"pong\n")
    port("com_write", text="ping\n").require()
    assert port("uart_read", comparator={"equals": "pong"}, within_ms=20000)["delay_ms"] >= 0


def test_a_repeated_absence_searches_only_what_is_new_or_undecided(port, pty):
    absence = {"comparator": {"text": "ERROR"}, "duration_s": 0.01}
    pty.send("tick\r\n" * 500 + "ERR")
    assert "3003 bytes" in port("uart_absent", **absence).summary
    assert " 3 bytes" in port("uart_absent", **absence).summary
    assert not port("uart_absent", comparator={"text": "tick"}, duration_s=0.01).ok
    pty.send("OR\r\n")
    assert port("uart_absent", **absence).error_type == "comparator_unmet"


@pytest.mark.parametrize(
    ("pattern", "line", "value"),
    [
        (r"(\d+)C", "temp=-25C", -25),
        (r"(\d+)C", "temp=99.25C", 99.25),
        (r"errors.*(\d+)", "errors: 10", 10),
        (r"temp\D*(\d+)", "temp: -25", -25),
        (r"temp.*([\d.]+)C", "temp 1.25C", 1.25),
        (r"temp=(\d+)", "temp=30.9", 30.9),
        (r"temp=(-?\d+).*C", "temp=-0.5C", -0.5),
        (r"err=(\d+)", "err=0x1F", 31),
        (r"(\d+)C", "sensor-25C", 25),
        (r"temp -(\d+)", "temp -25", 25),
        (r"v(\d+)\.", "v1.10", 1),
        (r".*\.(\d+)", "v1.10", 10),
        (r"v(\d+)", "v1.10.3", 1),
        (r"(\d+)$", "192.168.1.25", 25),
        (r"v1\.(\d+)", "v1.10.3", 10),
        (r"T(\d{2})\d", "T2561", 25),
        (r"t=(\d{1,2})", "t=100", 100),
        (r"(\d\d)C", "t=100C", 100),
        (r"t=(\d+)\s*C?", "t=30.9C", 30.9),
        (r"t=(\d+) ?\w+", "t=30", 30),
        (r"(?:t=)?(\d+)C", "t=-25C", -25),
        (r"t=-?(\d+)", "t=-25", 25),
        (r"v=([\d.]+)", "v=3.3e-05", 3.3e-05),
        (r"(-?[\d.]+)V", "1.0e-03V", 0.001),
        (r"(\d+)V", "v=.25V", 0.25),
        (r"reg.*(\d+)", "reg 0x25", 37),
        (r"(\d+)", "5 errors", 5),
        (r"count (\d+)", "count 7.", 7),
    ],
)
@pytest.mark.parametrize("size", [1, 100])
def test_a_range_judges_the_whole_number(pattern, line, value, size):
    comparator, data = (
        Comparator(pattern=pattern, range=Range(min=-99, max=100)),
        f"{line}\r\n".encode(),
    )
    pieces = [Piece("rx", 0, data[n : n + size], Position()) for n in range(0, len(data), size)]
    assert Scan("uart", Dialect(), Place(), [comparator]).expect(pieces, None)[1].value == value
