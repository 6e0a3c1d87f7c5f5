import signal
import subprocess
import sys
import threading

import psutil
import pytest

from hilgate_sdk import Deadline, HilError
from hilgate_sdk.processes import Child, find_program
from support.project import eventually

# A stand-in for a tool that hangs, ignores its input and SIGTERM, and has a child of its own.
STUBBORN = "trap '' TERM; sleep 600 & echo $$ $!; wait"


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_ending_a_tool_ends_its_tree():
    child = Child(["sh", "-c", STUBBORN])
    pids = list(map(int, child.process.stdout.readline().split()))
    with pytest.raises(HilError, match="It did not finish"):
        child.output(Deadline(0.05), "It")
    eventually(lambda: all(map(gone, pids)))
    assert not child.folder.exists()


def test_a_tools_tree_dies_with_us():
    script = (
        "import sys, time; from hilgate_sdk.processes import Child\n"
        "child = Child(['sh', '-c', sys.argv[1]])\n"
        "print(child.process.stdout.readline().decode(), flush=True); time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script, STUBBORN], stdout=subprocess.PIPE) as us:
        pids = list(map(int, us.stdout.readline().split()))
        assert len(pids) == 2
        us.send_signal(signal.SIGKILL)
    eventually(lambda: all(map(gone, pids)))


def test_a_tool_outlives_the_thread_that_started_it():
    started = []
    thread = threading.Thread(target=lambda: started.append(Child(["cat"])))
    thread.start()
    thread.join()
    started[0].process.stdin.write(b"alive")
    assert started[0].output(Deadline(20), "cat") == (0, b"alive")


def test_no_program_is_taken_from_the_workspace(project, monkeypatch):
    planted = project.root / project.write("bin/sh", "#!/bin/false")
    planted.chmod(0o755)
    (project.root / "bin/cat").symlink_to("/bin/cat")
    (project.root / "loop").symlink_to("loop")
    monkeypatch.setenv("PATH", f"bin:{planted.parent}:{project.root}/loop:/bin")
    assert str(find_program("sh", project.root, "missing", "")) == "/bin/sh"
    for name in (str(planted), str(planted.with_name("cat")), "bin/sh"):
        with pytest.raises(HilError) as refusal:
            find_program(name, project.root, "missing", "")
        assert refusal.value.error_type == "config_invalid"
