"""The board's life: started on demand, found again, private, and gone when nobody wants it."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from hilgate_sdk import Deadline, HilError
from hilgate_sim import process
from hilgate_sim.board.flash import FILE_NAME
from hilgate_sim.board.protocol import ADDRESS_FILE
from support.project import eventually


@pytest.fixture
def folder(tmp_path):
    yield (made := tmp_path / "böard one")
    process.stop(made, Deadline(60))


def ask(folder, *message, **settings):
    with contextlib.closing(process.reach(folder, Deadline(60), **settings)) as link:
        return link.request(Deadline(60), *message) if message else link.board["pid"]


def ended(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_callers_that_come_together_share_one_board(folder):
    with ThreadPoolExecutor(6) as threads:
        assert len(set(threads.map(ask, [folder] * 6))) == 1


def test_flash_outlasts_a_killed_board(folder):
    ask(folder, "load", [(0x08004000, "c0ffee")])
    psutil.Process(first := ask(folder)).kill()
    eventually(lambda: ended(first))
    assert ask(folder, "probe", "read_memory", 0x08004000, 4) == "c0ffeeff"
    assert ask(folder) != first


def test_an_idle_board_ends_but_not_while_it_is_used(folder):
    link = process.reach(folder, Deadline(60), idle_s=0.3)
    Deadline().sleep(1.1)
    assert link.request(Deadline(60), "powered")
    link.close()
    eventually(lambda: ended(link.board["pid"]))


def test_it_ends_when_its_folder_is_deleted(folder):
    pid = ask(folder)
    shutil.rmtree(folder, ignore_errors=True)
    assert ask(folder) != pid
    eventually(lambda: ended(pid))


def test_a_tests_board_ends_with_a_killed_test():
    script = "import os, support.board as b; b = b.Board(); print(b.pid, b.folder); os._exit(1)"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-uc", script], env=environment, capture_output=True, text=True
    )
    pid, left = done.stdout.strip().split(" ", 1)
    eventually(lambda: ended(int(pid)))
    shutil.rmtree(left)


def test_it_opens_one_private_port_and_no_debugger_port(folder):
    listening = psutil.Process(ask(folder)).net_connections()
    ports = [tuple(each.laddr) for each in listening if each.status == psutil.CONN_LISTEN]
    assert ports == [("127.0.0.1", json.loads((folder / ADDRESS_FILE).read_text())["port"])]
    if sys.platform != "win32":
        assert not (folder.stat().st_mode | (folder / ADDRESS_FILE).stat().st_mode) & 0o077


@pytest.mark.parametrize(
    "opening",
    [b"", b'["hello", "guess"]\n', b'["hello", 1]\n', b"\n", b"GET / HTTP/1.1\r\n", b"[" * 999],
)
def test_nothing_is_done_without_the_key(folder, opening):
    ask(folder)
    port = json.loads((folder / ADDRESS_FILE).read_text())["port"]
    with socket.create_connection(("127.0.0.1", port), 20) as stranger:
        stranger.sendall(opening + b'["power", false]\n')
        assert stranger.recv(100) == b""
    assert ask(folder, "powered")


def test_the_port_of_a_board_that_has_ended_is_left_alone(folder):
    ask(folder)
    process.stop(folder, Deadline(60))
    with socket.create_server(("127.0.0.1", 0)) as other:
        (folder / ADDRESS_FILE).write_text(json.dumps({"port": other.getsockname()[1], "key": "0"}))
        assert ask(folder, "powered")
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_a_board_that_cannot_start_says_why(folder):
    (folder / FILE_NAME).mkdir(parents=True)
    with pytest.raises(HilError, match=FILE_NAME) as failure:
        ask(folder)
    assert failure.value.error_type == "simulator_failed"
