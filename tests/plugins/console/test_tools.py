import json
import subprocess
import threading

import pytest

from hilgate_console.terminal import Screen
from support.project import HILGATE
from support.standins import in_thread


def test_until_ends_at_the_match_that_ends_first_and_keeps_the_rest(port, pty):
    pty.send("one two three\r\n")
    result = port("com_read", until=["one two three", "two"])
    assert (result["data"]["text"], result["matched"]) == ("one two", "two")
    assert port("com_read", until="\n")["data"]["text"] == " three\r\n"
    result = port("com_read", until="four", wait_timeout_s=0.01)
    assert (result.ok, result["until_matched"], result["buffer_remaining_bytes"]) == (
        True,
        False,
        0,
    )


def test_max_bytes_loses_nothing_and_splits_no_character(port, pty):
    pty.send("a€b!")
    parts = [port("com_read", until="!", max_bytes=2) for _ in range(3)]
    assert [part["data"]["text"] for part in parts] == ["a", "€", "b!"]
    assert "".join(part["data"]["hex"] for part in parts) == "a€b!".encode().hex()
    assert [part["until_matched"] for part in parts] == [False, False, True]


def test_until_is_not_met_by_echo(port, pty):
    pty.answer(lambda data: data)
    port("com_write", text="say done\n").require()
    assert not port("com_read", until="done", wait_timeout_s=0.2)["until_matched"]
    port("com_write", text="say done\n").require()
    assert port("com_read", until="done", allow_echo=True)["until_matched"]


def test_the_encoding_holds_both_ways(open_port, pty):
    port = open_port(encoding="latin-1")
    port("com_write", text="°").require()
    assert pty.received(1) == b"\xb0"
    assert port("com_write", text="€").exit_code == 2
    pty.send(b"23\xb0C\n")
    port.meets(equals="23°C")


def test_a_blocking_read_delays_no_other_call_and_can_be_cancelled(port, pty):
    cancel = threading.Event()
    read = {"until": "never", "wait_timeout_s": 60}
    reading = in_thread(lambda: port.bench.call("com_read", read, cancel=cancel))
    pty.send("kept")
    assert port.bench.call("com_write", {"text": "x"}, timeout_s=20).ok
    assert port("com_ports_list")["ports"]["uart"]["session_active"]
    cancel.set()
    assert reading().error_type == "cancelled"
    assert port("com_read", until="kept")["until_matched"]


def test_stopping_ends_a_read_and_reading_needs_a_session(port):
    reading = in_thread(lambda: port("com_read", wait_timeout_s=60))
    threading.Event().wait(0.05)
    assert port("com_session_stop")["was_active"]
    assert reading().error_type in ("device_lost", "session_not_active")
    assert port("com_read").error_type == "session_not_active"


@pytest.mark.parametrize(
    ("prompt", "output", "reply"),
    [
        (None, b"uart:~$ ", None),
        ("uart:~$ ", b"uart:~$ \r\nuart:~$ ", None),
        ("uart:~$ ", b"\0\xff\r\nuart:~$ hi\r\nuart:~$ ", "hi"),
    ],
)
def test_neither_a_prompt_nor_noise_is_a_reply(open_port, pty, prompt, output, reply):
    port = open_port(**({"prompt": prompt} if prompt else {}))
    pty.answer(lambda data: data + output)
    result = port("com_exchange", text="greet", timeout_s=20 if reply else 0.15)
    assert result.get("matched_text", {}).get("text") == reply


def test_an_echo_is_known_by_bytes_that_look_like_a_colour_code(port, pty):
    pty.answer(lambda data: data)
    request = {"hex": "01 1b 63 05", "comparator": {"hex": "63 05"}, "timeout_s": 0.1}
    assert "echo" in port("com_exchange", **request).summary


def test_an_exchange_needs_no_session_sends_once_and_leaves_none(project, pty):
    heard = []
    pty.answer(lambda data: (heard.append(data), b"pong\r\n" * (data == b"ping\n"))[1])
    project.configure({"uart": pty.entry()})
    bench = project.bench()
    assert bench.call("com_exchange", {"text": "ping"})["matched_text"]["text"] == "pong"
    assert bench.call("com_exchange", {"text": "hush", "timeout_s": 0.1}).exit_code == 3
    assert heard == [b"ping\n", b"hush\n"]
    assert not bench.call("com_session_stop")["was_active"]
    project.configure({"uart": pty.entry(permissions={})})
    assert bench.call("com_exchange", {"text": "ping"}).error_type == "permission_denied"


@pytest.mark.parametrize(
    ("line", "exit_code"),
    [
        (r"uart temp --pattern temp=(\d+) --min 20 --max 30", 0),
        ("uart ping --expect pang --timeout-s 0.3", 3),
        ("can 200#07 --expect 201#07eb00 --timeout-s 20", 0),
        ("can nonsense --expect 201", 2),
    ],
)
def test_the_exchange_command(project, board, firmware, line, exit_code):
    board.load(firmware)
    project.configure({"uart": board.port(), "can": board.bus()})
    done = project.cli("exchange", *line.split(), "--json")
    assert json.loads(done.stdout)["exit_code"] == done.returncode == exit_code, done.stdout


def test_the_monitor_joins_standard_streams_to_the_port(project, pty):
    pty.answer(lambda data: b"\x1b]0;title\x07\x1b[2J\x1b[32mpong\x1b[0m\r\n" * (data == b"ping\r"))
    project.configure({"uart": pty.entry(line_ending="cr")})
    done = project.cli("com-stdio", "--port", "uart", input="ping\n")
    assert (done.returncode, done.stdout) == (0, "\\x1b]0;title\\x07pong\n"), done.stderr


def test_the_monitor_outlasts_empty_input_and_fails_when_the_port_goes(project, pty):
    project.configure({"uart": pty.entry()})
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([HILGATE, "rtt", "--raw"], **pipes) as monitor:
        try:
            assert b"is open" in monitor.stderr.readline()
            pty.send(b"\x00\xff\r\n")
            assert monitor.stdout.readline() == b"\x00\xff\r\n"
        finally:
            pty.unplug()
        assert monitor.wait() == 1


def test_the_monitor_ends_well_after_its_duration(project, pty):
    project.configure({"uart": pty.entry(permissions={})})
    assert project.cli("monitor", "--duration-s", "0.1", input="").returncode == 0
    typed = project.cli("monitor", input="reboot\n")
    assert (typed.returncode, pty.receive()) == (1, b"")
    assert "allow_write" in typed.stderr


def test_a_terminal_gets_colours_and_nothing_else():
    text = "\x1b[31mFAIL\x1b[0m\rPASS\r\n\x1b[2A\x9b2J\x08\x1bP$q"
    expected = "\x1b[31mFAIL\x1b[0m\nPASS\n\\x9b2J\\x08\\x1bP$q"
    screen = Screen(colours=True)
    assert "".join(map(screen.show, text)) == Screen(colours=True).show(text) == expected
    assert screen.finish() == "\x1b[0m"
