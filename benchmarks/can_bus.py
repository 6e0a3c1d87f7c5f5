"""CAN figures: frames lost at 10,000 a second, the error of a 10 ms period, and idle CPU.

The adapters are the tests' stand-ins.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import itertools
import json
import multiprocessing
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from benchmarks import rig
from benchmarks.figures import Figure, require
from hilgate import Bench
from hilgate_sdk import Frame
from support.can_standins import WRITE, BridgeWire, PcanWire, build_pcan_library

RATE = 10_000
LAST_ID = 0x7FF
DRIVER_QUEUE = 1 << 20  # bytes; a third of the frames that PEAK's driver holds
SHARES = {"first": {"permissions": WRITE}, "second": {}}


@contextlib.contextmanager
def bench_with(root: Path, entry: dict[str, Any]) -> Iterator[Bench]:
    with Bench.open(rig.config(root, bus=entry)) as bench:
        for who in participants(entry):
            bench.call("can_session_start", who).require()
        yield bench


def participants(entry: dict[str, Any]) -> list[dict[str, str]]:
    return [{"participant": name} for name in entry.get("shares", ())] or [{}]


def flood(wire: Any, total: int) -> None:
    """As on a wire, the sender never waits: what finds the driver's queue full is gone."""
    os.set_blocking(wire.to_host, False)
    started = time.monotonic()
    for number in range(total):
        if (early := started + number / RATE - time.monotonic()) > 0:
            time.sleep(early)
        with contextlib.suppress(BlockingIOError):
            wire.send(Frame(0x100, number.to_bytes(8, "big")))
    os.set_blocking(wire.to_host, True)
    wire.send(Frame(LAST_ID))


def logged(bench: Bench, who: dict[str, str], kind: str) -> list[dict[str, Any]]:
    log = bench.workspace.root / bench.call("can_session_stop", who)["log_path"]
    return [entry for entry in map(json.loads, log.read_bytes().splitlines()) if kind in entry]


def frames_lost(root: Path, wire: Any, entry: dict[str, Any], seconds: float) -> int:
    total = int(RATE * seconds)
    sender = multiprocessing.get_context("fork").Process(target=flood, args=(wire, total))
    with bench_with(root, entry) as bench:
        sender.start()
        step = {"comparator": {"id": LAST_ID}, "timeout_s": seconds + 30}
        for who in participants(entry):
            bench.call("can_expect", who | step).require()
        sender.join()
        sent = {f"100#{number:016x}" for number in range(total)}
        captures = [logged(bench, who, "rx") for who in participants(entry)]
    return max(len(sent - {entry["rx"] for entry in capture}) for capture in captures)


def mean_period_ms(root: Path, wire: Any, entry: dict[str, Any], seconds: float) -> float:
    who, heard = participants(entry)[0], 0
    with bench_with(root, entry) as bench:
        bench.call("can_send_periodic", who | {"frame_id": 1, "period_ms": 10}).require()
        for _ in range(int(seconds * 4)):
            time.sleep(0.25)
            heard += len(wire.read())
        times = [entry["t"] for entry in logged(bench, who, "tx")]
    require(heard + len(wire.read()) == len(times), "the adapter did not get each logged frame")
    return statistics.fmean(b - a for a, b in itertools.pairwise(times)) * 1000


def idle_percent(root: Path, entry: dict[str, Any], seconds: float) -> float:
    """For each open bus or participant. A broker counts, and a stand-in bridge does not."""
    with bench_with(root, entry):
        me = psutil.Process()
        ours = [me, *(p for p in me.children() if "hilgate_canshare.broker" in p.cmdline())]

        def used_s() -> float:
            threads = (t for p in ours for t in Path(f"/proc/{p.pid}/task").glob("*/schedstat"))
            return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

        time.sleep(1.5)
        before = used_s()
        time.sleep(seconds)
        return (used_s() - before) / seconds * 100 / len(participants(entry))


def figures(seconds: float) -> Iterator[Figure]:
    with rig.workspace() as root:
        folder = root.parent
        ctypes.CDLL(str(build_pcan_library(folder)))  # once loaded, it is found by its name
        os.environ.update(LD_LIBRARY_PATH=str(folder), PCAN_STAND_IN=str(folder / "pcan"))
        pcan, bridge = PcanWire(folder / "pcan"), BridgeWire(folder / "bridge")
        for label, wire, entry in (
            ("`pcan`", pcan, pcan.entry()),
            ("`pcan` with 2 participants", pcan, pcan.entry(shares=SHARES)),
            ("`canbridge`", bridge, bridge.entry()),
        ):
            fcntl.fcntl(wire.to_host, fcntl.F_SETPIPE_SZ, DRIVER_QUEUE)
            lost = frames_lost(root, wire, entry, seconds)
            yield f"{label}: frames lost at {RATE:,} a second", f"{lost} of {RATE * seconds:,.0f}"
            period = mean_period_ms(root, wire, entry, seconds)
            yield f"{label}: the mean of a 10 ms period", f"{period:.3f} ms"
            yield (
                f"{label}: an idle open bus",
                f"{idle_percent(root, entry, seconds):.2f}% of a core",
            )
