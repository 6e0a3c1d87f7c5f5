"""The program as a process: its streams, exit codes and signals."""

import json
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from hilgate_sdk import __version__
from support.environments import Environment
from support.frontends import COMMAND, finish, start
from support.project import HILGATE, eventually
from support.standins import devices

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and terminals")


@pytest.fixture(autouse=True)
def configured(project, tmp_path):
    project.configure(devices(tmp_path))


def child_of_hang(project):
    eventually((project.root / "child").exists)
    return psutil.Process(int((project.root / "child").read_text()))


@pytest.mark.parametrize(
    ("words", "command", "code"),
    [
        (["--json", "echo"], "echo", 0),
        (["echo", "--help", "--json"], "echo", 0),
        (["end", "with", "3", "--json"], "end with", 3),
        (["echo", "--words", "9", "--json"], "echo", 2),
        (["--nonsense", "--json"], None, 2),
        (["hang", "--json", "--timeout-s", "0.1"], "hang", 1),
    ],
)
def test_the_envelope_and_the_exit_code_agree(words, command, code):
    ran = finish(*words)
    envelope = json.loads(ran.stdout)
    assert envelope.pop("result")["ok"] is (code == 0)
    assert envelope == {"command": command, "ok": code == 0, "exit_code": code}
    assert ran.returncode == code


def test_a_wrong_argument_is_named_by_its_option():
    ran = finish("echo", "--until", "ready")
    assert ran.returncode == 2
    assert "watch.port_id is set with --watch." in ran.stderr


def test_stdout_is_strict_json_whatever_a_plugin_does():
    ran = finish("noisy", "--json")
    assert json.loads(ran.stdout)["result"]["odd"] == ["nan", r"\udcff"]
    assert ran.stderr.count("from ") == 3


@posix
def test_a_folder_that_is_gone_gets_an_envelope_too():
    script = 'mkdir gone && cd gone && rmdir ../gone && exec "$0" status --json'
    ran = subprocess.run(["sh", "-c", script, HILGATE], capture_output=True, check=False)
    assert (ran.returncode, json.loads(ran.stdout)["result"]["error_type"]) == (1, "io_error")


@posix
def test_with_its_streams_closed_nothing_is_printed_into_another_file(project):
    script = 'exec "$@" <&- >&- 2>&-'
    ran = subprocess.run(["sh", "-c", script, "sh", *COMMAND, "--json", "call", "say"], check=False)
    assert ran.returncode == 0
    written = [path.read_bytes() for path in (project.root / ".hilgate/logs").iterdir()]
    assert written
    assert b"exit_code" not in b"".join(written)


def test_verdicts_go_to_stdout_and_errors_to_stderr():
    text = "made_up: It said \\x1b[2Jno.\n  - It is a test: carry on.\n"
    unmet, failed, bare = finish("end", "with", "3"), finish("end", "with", "1"), finish()
    assert (unmet.returncode, unmet.stdout, unmet.stderr) == (3, text, "")
    assert (failed.returncode, failed.stdout, failed.stderr) == (1, "", text)
    assert (bare.returncode, bare.stdout) == (2, "")


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_cancels_reaps_reports_and_then_ends_the_process(project, name):
    number = getattr(signal, name)
    with start("hang", "--json") as process:
        child = child_of_hang(project)
        process.send_signal(number)
        envelope = json.loads(process.stdout.readline())
        assert not child.is_running()
    assert (envelope["result"]["error_type"], envelope["exit_code"]) == ("cancelled", 128 + number)
    assert process.returncode == -number


@posix
@pytest.mark.parametrize("words", [["stream"], ["echo"], ["--json", "echo"]])
def test_a_closed_pipe_ends_it_quietly(project, words):
    with start(*words) as process:
        process.stdout.close()
        assert process.stderr.read() == ""
    assert process.returncode == -signal.SIGPIPE
    assert (project.root / "port-closed").exists() is (words == ["stream"])


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_that_was_not_written_is_a_failure():
    with open("/dev/full", "w") as full, start("--json", "echo", stdout=full) as process:
        assert "No space left" in process.stderr.read()
    assert process.returncode == 1


@posix
def test_a_stream_ends_at_ctrl_c_or_its_deadline(project):
    with start("stream") as process:
        assert process.stdout.readline() == "tick\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == ""
    assert process.returncode == -signal.SIGINT
    assert (project.root / "port-closed").exists()
    with start("stream", "--json", "--timeout-s", "0.2", stderr=subprocess.DEVNULL) as process:
        assert json.load(process.stdout)["result"]["error_type"] == "timeout"
    assert process.returncode == 1


@posix
@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_a_bar_and_colour_unless_declined(no_color):
    import pexpect

    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    with pexpect.spawn(COMMAND[0], [COMMAND[1], "busy"], env=environment) as terminal:
        screen = terminal.read().decode()
    assert "Writing" in screen
    assert "50%" in screen
    assert ("\x1b[0m" in screen) is not bool(no_color)
    assert "Finished." in screen


def imported_by(option, python=sys.executable):
    command = [python, "-X", "importtime", HILGATE, option]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    return ran.stdout, {line.split("|")[-1].strip() for line in ran.stderr.splitlines()}


def test_declarations_import_nothing_heavy():
    heavy = {"mcp", "rich", "cattrs", "can", "serial", "elftools", "regex", "unicorn", "psutil"}
    assert not heavy & imported_by("--help")[1]


def test_help_is_remembered_until_what_is_installed_changes(tmp_path):
    environment = Environment(tmp_path / "environment")
    python = environment.python
    (first, _), (again, modules) = imported_by("--help", python), imported_by("--help", python)
    assert first == again
    assert not {"hilgate", "click"} & modules
    environment.plant("extra", "", "[hilgate.v1.frontends]\nextra = extra:FRONTEND\n")
    for words in ("One.", "Another."):
        (environment.site / "extra.py").write_text(
            "from hilgate_sdk import *\nprint('loading')\n"
            f"FRONTEND = Frontend(Command('extra', 'hilgate extra'), {words!r}, print)"
        )
        text = imported_by("--help", python)[0]
        assert words in text
        assert text.startswith("Usage:")


def test_the_version_is_the_bare_number(project):
    assert [project.cli("--version").stdout for _ in range(2)] == [f"{__version__}\n"] * 2


@pytest.mark.skipif(not shutil.which("bash") or sys.platform != "linux", reason="needs bash 4.4")
def test_bash_completes_commands_options_and_choices(tmp_path):
    (tmp_path / "hilgate").write_text(f'#!/bin/sh\nexec "{COMMAND[0]}" "{COMMAND[1]}" "$@"')
    (tmp_path / "hilgate").chmod(0o755)
    script = f"""
        PATH={tmp_path}:$PATH
        eval "$(hilgate completion bash)"
        offer() {{
            COMP_WORDS=(hilgate "$@") COMP_CWORD=$# COMPREPLY=()
            _hilgate_completion hilgate; echo "${{COMPREPLY[*]}}"
        }}
        offer e; offer end ""; offer echo --un; offer echo --mode h; offer call li
    """
    ran = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout.splitlines() == ["echo end", "with", "--until", "halt", "listen"]
