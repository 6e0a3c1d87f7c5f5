"""Streams through a pty: is every byte kept, and at what cost in memory and processor time?

Run `python benchmarks/serial_stream.py`, with `--seconds 5` for a short run. POSIX only.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from hilgate import Bench

LINES = 32  # in each write, of 32 bytes each


def block(number: int) -> bytes:
    return b"".join(b"tick %12d adc=%4d ok \r\n" % (number, line) for line in range(LINES))


def produce(master: int, blocks: int, bytes_per_s: float) -> None:
    """A pty would wait for a slow reader, where a UART would lose data: so the rate is reported."""
    started = time.perf_counter()
    with open(master, "wb", closefd=False) as board:
        for number in range(blocks):
            time.sleep(max(0, started + number * 32 * LINES / bytes_per_s - time.perf_counter()))
            board.write(block(number))
            board.flush()
        board.write(b"END\r\n")


@contextlib.contextmanager
def open_port() -> Iterator[tuple[Bench, int]]:
    master, slave = os.openpty()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "workspace").mkdir()
        config = {
            "version": 1,
            "workspace_root": f"{folder}/workspace",
            "state_root": f"{folder}/state",
            "devices": {"uart": {"plugin": "serial", "device": os.ttyname(slave)}},
        }
        with Bench.open(config) as bench:
            bench.call("com_session_start").require()
            yield bench, master
    os.close(master)
    os.close(slave)


def stream(label: str, bytes_per_s: float, seconds: float) -> bool:
    blocks = int(bytes_per_s * seconds / (32 * LINES))
    with open_port() as (bench, master):
        fork = multiprocessing.get_context("fork")
        board = fork.Process(target=produce, args=(master, blocks, bytes_per_s))
        started, used = time.perf_counter(), time.process_time()
        board.start()
        board.join()
        elapsed, used = time.perf_counter() - started, time.process_time() - used
        started = time.perf_counter()
        absence = {"comparator": {"pattern": r"ERROR\s+\d+"}, "duration_s": 0.001}
        bench.call("uart_absent", absence).require()
        judging = time.perf_counter() - started
        sent, read, size = hashlib.sha256(), hashlib.sha256(), 0
        while data := bytes.fromhex(bench.call("com_read").require()["data"]["hex"]):
            read.update(data)
            size += len(data)
    for number in range(blocks):
        sent.update(block(number))
    sent.update(b"END\r\n")
    intact = sent.digest() == read.digest()
    print(
        f"{label}, unread {seconds:g} s: {size / 1e6:.1f} MB at {size / elapsed / 1e6:.3f} MB/s,"
        f" {'no byte lost' if intact else 'DATA LOST'}, {used / elapsed:.1%} of a core;"
        f" judged at {size / judging / 1e6:.0f} MB/s; peak memory {peak_mb():.0f} MB"
    )
    return intact


def idle(seconds: float) -> None:
    with open_port():
        used = time.process_time()
        time.sleep(seconds)
        share = (time.process_time() - used) / seconds
    print(f"idle open port: {share:.2%} of a core; peak memory {peak_mb():.0f} MB")


def peak_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="the length of each stream")
    seconds = parser.parse_args().seconds
    idle(min(seconds, 10))
    intact = [stream("921600 baud", 92160, seconds), stream("3 MB/s", 3e6, seconds)]
    return 0 if all(intact) else 1


if __name__ == "__main__":
    sys.exit(main())
