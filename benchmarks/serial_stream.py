"""Streams through a pty: is every byte kept, and at what cost in memory and processor time?"""

from __future__ import annotations

import contextlib
import hashlib
import math
import multiprocessing
import os
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import rig
from benchmarks.clients import Session
from benchmarks.contenders import step, write_plan
from benchmarks.figures import Figure, require, shown, timed
from hilgate import Bench

LINES = 32  # in each write
BLOCK_BYTES = 32 * LINES
LARGE_BYTES = 100_000_000
FORK = multiprocessing.get_context("fork")


def block(number: int) -> bytes:
    return b"".join(b"tick %12d adc=%4d ok \r\n" % (number, line) for line in range(LINES))


def produce(master: int, blocks: int, bytes_per_s: float) -> None:
    """A pty would wait for a slow reader, where a UART would lose data: so the rate is reported."""
    os.read(master, 1)
    started = time.perf_counter()
    with open(master, "wb", closefd=False) as board:
        for number in range(blocks):
            if (early := started + number * BLOCK_BYTES / bytes_per_s - time.perf_counter()) > 0:
                time.sleep(early)
            board.write(block(number))
            board.flush()
        board.write(b"END\r\n")


@contextlib.contextmanager
def streaming(blocks: int, bytes_per_s: float) -> Iterator[Path]:
    """A workspace whose port starts to send once it is sent a byte."""
    master, slave = os.openpty()
    board = FORK.Process(target=produce, args=(master, blocks, bytes_per_s))
    board.start()
    port = {"plugin": "serial", "device": os.ttyname(slave), "permissions": {"allow_write": True}}
    try:
        with rig.workspace() as root:
            rig.configure(root, dut_uart=port)
            yield root
    finally:
        board.kill()
        os.close(master)
        os.close(slave)


def unread(label: str, bytes_per_s: float, seconds: float) -> Figure:
    blocks = int(bytes_per_s * seconds / BLOCK_BYTES)
    with streaming(blocks, bytes_per_s) as root, Bench.open(workspace=root) as bench:
        bench.call("com_session_start").require()
        bench.call("com_write", {"text": "\n"}).require()
        started, used = time.perf_counter(), time.process_time()
        multiprocessing.active_children()[-1].join()
        elapsed, used = time.perf_counter() - started, time.process_time() - used
        read = hashlib.sha256()
        while data := bench.call("com_read", {"wait_timeout_s": 0.2}).require()["data"]["hex"]:
            read.update(bytes.fromhex(data))
    sent = hashlib.sha256(b"".join([*map(block, range(blocks)), b"END\r\n"]))
    require(sent.digest() == read.digest(), f"data was lost at {label}")
    rate = blocks * BLOCK_BYTES / elapsed / 1e6
    return (
        f"A port at {label}, unread, with no byte lost",
        f"{rate:.2f} MB/s, {used / elapsed:.1%} of a core",
    )


def idle(seconds: float) -> Figure:
    with streaming(0, 1) as root, Bench.open(workspace=root) as bench:
        bench.call("com_session_start").require()
        used = time.process_time()
        time.sleep(seconds)
        return "An idle open port", f"{(time.process_time() - used) / seconds:.2%} of a core"


def large_capture() -> Iterator[Figure]:
    with (
        streaming(LARGE_BYTES // BLOCK_BYTES, math.inf) as root,
        contextlib.closing(Session(rig.HILGATE, root)) as session,
    ):
        opening = step("uart_open", fail_on=[r"ERROR\s+\d+"])
        reading = step("uart_read", comparator={"equals": "END"}, timeout_s=300)
        plan = write_plan(root, [opening, step("uart_write", text="\n"), reading])
        ms, result = timed(lambda: session.command(f"run {plan}"))
        yield "A plan that captures and judges 100 MB", shown(ms / 1000, "s")
        for label, line in (
            ("Verify its evidence", f"evidence verify {result['report_path']}"),
            ("Write its evidence page", f"run-evidence --report {result['report_path']} --out out"),
        ):
            yield label, shown(timed(session.command, line)[0] / 1000, "s")
        yield "Peak memory for all three", shown(session.peak_mb(), "MB")


def figures(seconds: float) -> Iterator[Figure]:
    yield idle(seconds)
    yield unread("921,600 baud", 92160, seconds)
    yield unread("3 MB/s", 3e6, seconds)
    yield from large_capture()
