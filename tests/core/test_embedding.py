"""A bench is a guest in its program."""

import json
import subprocess
import sys

from support.project import Project

PROGRAM = """
import concurrent.futures, json, logging, os, signal, sys, threading, time
from hilgate import Bench

def surroundings():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return handlers, dict(os.environ), os.getcwd(), logging.root.handlers[:], sys.stdout

def boot(workspace):
    with Bench.open(workspace=workspace) as bench:
        bench.call("com_session_start").require()
        both_open.wait(30)
        return bench.call("test_reactor_run", {"test_config_path": "plan.yaml"}).require()["run"]

before, both_open = surroundings(), threading.Barrier(2)
with concurrent.futures.ThreadPoolExecutor() as threads:
    other = threads.submit(boot, sys.argv[1])
    runs = [boot(sys.argv[2]), other.result()]
assert surroundings() == before
while threading.active_count() > 1:
    time.sleep(0.01)
print(json.dumps(runs))
"""
PLAN = """
version: 6
steps:
  - {device: dut_uart, action: uart_open}
  - {device: dut, action: flash, image_path: app.elf, reset_after_flash: true}
  - {device: dut_uart, action: uart_read, comparator: {equals: Hello World}, timeout_s: 30}
"""


def test_two_benches_work_side_by_side_and_leave_their_program_as_it_was(
    tmp_path, make_board, firmware
):
    projects = [Project(tmp_path / name) for name in ("one", "two")]
    for project in projects:
        board = make_board()
        project.configure({"dut": board.probe(), "dut_uart": board.port()})
        project.write("app.elf", firmware.read_bytes())
        project.write("plan.yaml", PLAN)
    command = [sys.executable, "-c", PROGRAM, *(project.root for project in projects)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(set(json.loads(done.stdout))) == 2
    for project in projects:
        assert [record.get("action") for record in project.audit().records()].count("flash") == 1
