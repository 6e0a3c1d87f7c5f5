"""The pipe session, and the same as a prompt."""

import json
import os
import signal
import sys

import pytest

from hilgate_cli.session import MAX_LINE_BYTES
from hilgate_sdk import __version__
from support.frontends import COMMAND, OwnPlugins, finish, start
from support.project import eventually
from support.standins import devices

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and terminals")


@pytest.fixture(autouse=True)
def configured(project, tmp_path):
    project.configure(devices(tmp_path))


def session(lines, *options):
    ran = finish("--json", *options, input=lines, text=False)
    records = [json.loads(line) for line in ran.stdout.splitlines()]
    return ran.returncode, records, [(r["end"], r["exit_code"]) for r in records if "end" in r]


def ask(process, line):
    print(line, file=process.stdin, flush=True)
    return next(record for record in map(json.loads, process.stdout) if "end" in record)


def test_each_line_gets_its_records_and_one_end(project):
    code, records, ends = session(b"\xef\xbb\xbfbusy\r\n\nhelp echo\nquit\necho\n")
    config = str(project.config_path)
    assert records[0] == {
        "ready": True,
        "version": __version__,
        "config": config,
        "backend": "probe",
    }
    assert records[1] == {"progress": 0, "total": 100, "message": "Erasing [/x]"}
    end = records.index({"end": "busy", "ok": True, "exit_code": 0, "error": None})
    assert records[end - 1]["result"]["summary"] == "Finished."
    assert (code, ends) == (0, [("busy", 0), ("", 0), ("echo", 0), ("quit", 0)])


@pytest.mark.parametrize("ending", [b"", b"\nquit\n"])
def test_it_goes_on_after_a_failure_and_exits_with_the_first(ending):
    code, _, ends = session(b"end with 3\nend with 1\necho" + ending)
    assert (code, ends[:3]) == (3, [("end with", 3), ("end with", 1), ("echo", 0)])


def test_only_quit_itself_quits():
    assert session(b"help quit\necho\nquit --json\necho")[2] == [
        ("quit", 2),
        ("echo", 0),
        ("quit", 0),
    ]


def test_it_can_stop_at_the_first_failure():
    code, _, ends = session(b"echo\nend with 1\necho\n", "--stop-on-error")
    assert (code, ends) == (1, [("echo", 0), ("end with", 1)])


def test_bad_lines_and_streams_are_refused_one_by_one():
    long = b"echo " + b"x" * MAX_LINE_BYTES + b" widen"
    bad = [b"echo 'open", b"\xff", b"[1]", long, b"--wait-s 1", b"stream", b"mcp-stdio", b"#\rx"]
    code, _, ends = session(b"\n".join([*bad, b"echo"]))
    assert (code, [code for _, code in ends]) == (2, [2] * len(bad) + [0])


def test_no_child_eats_the_commands_that_follow():
    code, records, ends = session(b"noisy\n" + b"# %s\n" % (b"x" * 100_000) + b"echo\n")
    assert records[1]["result"]["child_read"] == 0
    assert (code, ends) == (0, [("noisy", 0), ("", 0), ("echo", 0)])


def test_sessions_and_leases_last_until_it_ends(project):
    other = project.bench(OwnPlugins())
    with start("--json") as process:
        assert ask(process, "call listen")["ok"]
        assert other.call("say")["holder"]["pid"] == process.pid
        assert ask(process, 'call say {"device": "uart"}')["ok"]
        assert not (project.root / "port-closed").exists()
    assert (project.root / "port-closed").exists()
    assert other.call("say").ok


def test_a_broken_config_is_told_and_can_be_mended(project, tmp_path):
    project.config_path.write_text("version: [")
    with start("--json") as process:
        assert "config.yaml" in json.loads(process.stdout.readline())["error"]
        assert ask(process, "call reset")["exit_code"] == 1
        project.configure(devices(tmp_path))
        assert ask(process, "call reset")["ok"]
    assert process.returncode == 1


@posix
def test_a_reader_that_leaves_stops_the_next_command_but_not_this_one(project):
    with start("--json") as process:
        process.stdout.readline()
        process.stdout.close()
        process.stdin.write("busy\nwiden\n")
    assert process.returncode == -signal.SIGPIPE
    assert (project.root / "finished").exists()
    assert not (project.root / "widened").exists()


@posix
@pytest.mark.parametrize("busy", [False, True])
def test_a_signal_ends_it_and_nothing_more_is_run(project, busy):
    with start("--json") as process:
        ask(process, "call listen")
        if busy:
            print("hang\nwiden", file=process.stdin, flush=True)
            eventually((project.root / "child").exists)
        process.terminate()
        assert ("cancelled" in process.stdout.read()) is busy
    assert process.returncode == -signal.SIGTERM
    assert (project.root / "port-closed").exists()
    assert not (project.root / "widened").exists()


@posix
def test_the_prompt_completes_remembers_and_survives_ctrl_c(project):
    import pexpect

    def prompt():
        environment = {**os.environ, "TERM": "dumb"}
        terminal = pexpect.spawn(COMMAND[0], [COMMAND[1]], env=environment, timeout=60)
        terminal.expect_exact("hilgate> ")
        return terminal

    project.write("notes/long-name.txt", "its content")
    with prompt() as terminal:
        terminal.sendline("ha\t")
        eventually((project.root / "child").exists)
        terminal.sendintr()
        terminal.expect("was cancelled.*hilgate> ")
        terminal.sendline("cat no\tlo\t")
        terminal.expect("its content.*hilgate> ")
        terminal.sendeof()
        assert terminal.wait() == 1
    with prompt() as terminal:
        terminal.sendline("\x10")  # the previous line
        terminal.expect("its content.*hilgate> ")
        terminal.sendline("quit")
        assert terminal.wait() == 0
