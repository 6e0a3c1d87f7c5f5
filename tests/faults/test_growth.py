"""What is kept costs a call nothing, and what may be deleted has a limit."""

import json
import os
import shutil
import subprocess
import time

import psutil
import pytest

from hilgate_sdk import Audit, HilError
from support.project import HILGATE
from support.staged import limit_files
from support.standins import devices


@pytest.mark.skipif(not psutil.LINUX, reason="needs a count of the bytes that were read")
def test_a_call_reads_no_more_of_a_long_chain_than_of_a_short_one(project, rig, tag):
    project.configure(devices(tag))
    bench, chain, process = project.bench(rig.plugins()), project.audit(), psutil.Process()

    def bytes_read():
        counts = []
        for _ in range(3):  # the least leaves out imports and other threads
            before = process.io_counters().read_chars
            assert bench.call("reset").ok
            counts.append(process.io_counters().read_chars - before)
        return min(counts)

    short = bytes_read()
    for _ in range(200):
        chain.append("filler", text="x" * 10_000)
    assert bytes_read() <= short + 1000


def test_a_record_that_only_partly_fits_on_the_disk_is_taken_back(tmp_path):
    chain = Audit(tmp_path)
    end = chain.append("intent", text="x" * 1000)
    limit_files(end.offset + 10)
    try:
        with pytest.raises(HilError, match="disk is full"):
            chain.append("intent")
    finally:
        limit_files(None)
    assert chain.path.stat().st_size == end.offset
    assert chain.verify() == end


def test_a_capture_that_fills_the_disk_fails_and_the_next_one_works(project, rig, tag):
    project.configure(devices(tag))
    bench = project.bench(rig.plugins())
    capture = bench.call("listen")["capture"]
    limit_files(1 << 20)
    try:
        rig.output.append(bytes(2 << 20))
        capture.sync()
    finally:
        limit_files(None)
    assert bench.call("say").error_type == "device_lost"
    assert "cannot be stored" in capture.failure
    assert [bench.call(name).ok for name in ("unlisten", "say")] == [True, True]


FILL_AND_FREE = """
mount -t tmpfs -o size=256k none "$1" || exit
cat /dev/zero >"$1/ballast" 2>/dev/null
"$0" reset --json
rm "$1/ballast"
"$0" reset --json && "$0" audit verify --json
"""


def test_a_state_folder_on_a_disk_that_is_really_full(project, board, home):
    own_mounts = ["unshare", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*own_mounts, "true"]).returncode:
        pytest.skip("needs the right to mount")
    project.configure({"dut": board.probe()}, state_root=str(home / "disk"))
    (home / "disk").mkdir()
    before = board.counters()["resets"]
    command = [*own_mounts, "sh", "-c", FILL_AND_FREE, HILGATE, home / "disk"]
    lines = subprocess.run(command, stdout=subprocess.PIPE).stdout.splitlines()
    errors = [json.loads(line)["result"].get("error_type") for line in lines]
    assert errors == ["audit_unavailable", None, None]
    assert board.counters()["resets"] == before + 1


def test_old_files_are_looked_for_hourly_and_not_by_each_process(project, rig, tag):
    project.configure(devices(tag), keep_logs_mb=0)
    names = ["logs/a", "reports/.b.draft", "artifacts/c", "images.yaml"]

    def left_by_a_new_process():
        paths = [project.root / project.write(f".hilgate/{name}", "old") for name in names]
        for path in paths:
            os.utime(path, (0, 0))
        assert project.bench(rig.plugins()).call("reset").ok
        return [name for name, path in zip(names, paths, strict=True) if path.exists()]

    assert left_by_a_new_process() == ["images.yaml"]
    assert left_by_a_new_process() == names
    os.utime(project.audit().folder / "pruned", (time.time() - 4000,) * 2)
    assert left_by_a_new_process() == ["images.yaml"]


def test_a_link_among_the_logs_gets_nothing_else_deleted(project, rig, tag):
    project.configure(devices(tag), keep_logs_mb=0)
    kept = project.root / project.write(".hilgate/images.yaml", json.dumps({"version": 1}))
    os.utime(kept, (0, 0))
    (project.root / ".hilgate/logs").symlink_to(project.root / ".hilgate")
    assert project.bench(rig.plugins()).call("reset").ok
    assert (project.audit().folder / "pruned").exists()
    assert kept.exists()
