"""CAN figures: frames lost at 10,000 a second, the error of a 10 ms period, idle CPU, a large DBC.

    python benchmarks/can_bus.py [SECONDS]

The adapters are the tests' stand-ins, so this needs Linux and gcc. It exits 1 on a missed target.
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
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from hilgate import Bench
from hilgate_sdk import Frame

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.can_standins import WRITE, BridgeWire, PcanWire, build_pcan_library

RATE = 10_000
LAST_ID = 0x7FF
DRIVER_QUEUE = 1 << 20  # bytes; a third of the frames that PEAK's driver holds
SHARES = {"first": {"permissions": WRITE}, "second": {}}


@contextlib.contextmanager
def bench_with(folder: Path, entry: dict[str, Any]) -> Iterator[Bench]:
    config = {"version": 1, "workspace_root": str(folder / "workspace"), "devices": {"bus": entry}}
    with Bench.open(config) as bench:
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


def frames_lost(folder: Path, wire: Any, entry: dict[str, Any], seconds: float) -> int:
    total = int(RATE * seconds)
    sender = multiprocessing.get_context("fork").Process(target=flood, args=(wire, total))
    with bench_with(folder, entry) as bench:
        sender.start()
        step = {"comparator": {"id": LAST_ID}, "timeout_s": seconds + 30}
        for who in participants(entry):
            bench.call("can_expect", who | step).require()
        sender.join()
        sent = {f"100#{number:016x}" for number in range(total)}
        captures = [logged(bench, who, "rx") for who in participants(entry)]
    return max(len(sent - {entry["rx"] for entry in capture}) for capture in captures)


def mean_period_ms(folder: Path, wire: Any, entry: dict[str, Any], seconds: float) -> float:
    who, heard = participants(entry)[0], 0
    with bench_with(folder, entry) as bench:
        bench.call("can_send_periodic", who | {"frame_id": 1, "period_ms": 10}).require()
        for _ in range(int(seconds * 4)):
            time.sleep(0.25)
            heard += len(wire.read())
        times = [entry["t"] for entry in logged(bench, who, "tx")]
    if heard + len(wire.read()) != len(times):
        raise RuntimeError("the adapter did not get each frame that was logged")
    return statistics.fmean(b - a for a, b in itertools.pairwise(times)) * 1000


def idle_percent(folder: Path, entry: dict[str, Any], seconds: float) -> float:
    """For each open bus or participant. A broker counts, and a stand-in bridge does not."""
    with bench_with(folder, entry):
        me = psutil.Process()
        ours = [me, *(p for p in me.children() if "hilgate_canshare.broker" in p.cmdline())]

        def used_s() -> float:
            threads = (t for p in ours for t in Path(f"/proc/{p.pid}/task").glob("*/schedstat"))
            return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

        time.sleep(1.5)
        before = used_s()
        time.sleep(seconds)
        return (used_s() - before) / seconds * 100 / len(participants(entry))


def dbc_times_ms(folder: Path, wire: Any) -> list[float]:
    signals = "".join(f' SG_ S{n} : {n * 8}|8@1+ (0.5,0) [0|100] "" X\n' for n in range(8))
    text = "".join(f"BO_ {n} M{n}: 8 X\n{signals}\n" for n in range(1000))
    (folder / "workspace" / "large.dbc").write_text(f'VERSION ""\n{text}')
    request = {"message": "M999", "signals": {f"S{n}": n for n in range(8)}}
    times = []
    with bench_with(folder, wire.entry(dbc="large.dbc")) as bench:
        for _ in range(51):
            started = time.perf_counter()
            bench.call("can_send", request).require()
            times.append((time.perf_counter() - started) * 1000)
    return [times[0], statistics.median(times[1:])]


def main(folder: Path, seconds: float) -> bool:
    (folder / "workspace").mkdir()
    ctypes.CDLL(str(build_pcan_library(folder)))  # once loaded, it is found by its name
    for name in [name for name in os.environ if name.startswith("XDG_")]:
        del os.environ[name]
    os.environ.update(
        HOME=str(folder), LD_LIBRARY_PATH=str(folder), PCAN_STAND_IN=str(folder / "pcan")
    )
    pcan, bridge = PcanWire(folder / "pcan"), BridgeWire(folder / "bridge")
    print(f"{'':22}{'lost at 10,000/s':>18}{'10 ms period':>15}{'idle CPU':>11}")
    met = True
    for label, wire, entry in (
        ("pcan", pcan, pcan.entry()),
        ("pcan, 2 participants", pcan, pcan.entry(shares=SHARES)),
        ("canbridge", bridge, bridge.entry()),
    ):
        fcntl.fcntl(wire.to_host, fcntl.F_SETPIPE_SZ, DRIVER_QUEUE)
        lost = frames_lost(folder, wire, entry, seconds)
        period = mean_period_ms(folder, wire, entry, seconds)
        idle = idle_percent(folder, entry, seconds)
        print(f"{label:22}{f'{lost} of {int(RATE * seconds)}':>18}{period:12.3f} ms{idle:10.2f}%")
        met &= lost == 0 and abs(period - 10) <= 0.2 and idle < 1
    first, later = dbc_times_ms(folder, pcan)
    print(f"can_send by a DBC of 1,000 messages: {first:.0f} ms at first, then {later:.2f} ms")
    return met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch).resolve(), float(sys.argv[1]) if sys.argv[1:] else 5.0))
