"""Work one bench for a long time: do its memory, threads, handles and children stay flat?

After `scripts/test`, run `.venv/bin/python benchmarks/soak.py`; `--minutes 2` makes it short. It
drives the simulated board through OpenOCD, a pty, CAN and RTT. POSIX only.
"""

from __future__ import annotations

import argparse
import gc
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from hilgate import Bench

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.board import EXAMPLE, FIRMWARE, Board, build_firmware
from support.debugging import source

Step = tuple[str, dict[str, Any]]
Sample = tuple[float, ...]
UART, RTT, CAN = {"port_id": "dut_uart"}, {"port_id": "dut_rtt"}, {"bus_id": "dut_can"}
PLAN = {"test_config_path": "testconfig.yaml", "values": {"image": "app.elf"}}


class Usage(NamedTuple):
    memory_mb: float
    objects: float
    threads: float
    handles: float
    children: float


# Bounded caches still fill after the start, and the keeper thread comes and goes.
ALLOWED_GROWTH = Usage(memory_mb=3, objects=2000, threads=1, handles=0, children=0)


def usage() -> Usage:
    gc.collect()
    process = psutil.Process()
    return Usage(
        process.memory_info().rss / 1e6,
        len(gc.get_objects()),
        process.num_threads(),
        process.num_fds(),
        len(process.children(recursive=True)),
    )


def one_round(board: Board) -> Iterator[Step]:
    """Each call must succeed, unless it `fails` on purpose."""
    yield "flash_firmware", {"image_path": "rtt.elf", "reset_after_flash": True}
    yield "com_session_start", RTT
    yield "com_exchange", RTT | {"text": "soak", "comparator": {"text": "SOAK"}, "timeout_s": 30}
    yield "com_session_stop", RTT

    yield "test_reactor_run", PLAN
    yield "com_session_start", UART
    yield "can_session_start", CAN
    yield "can_send_periodic", CAN | {"frame_id": 0x300, "data_hex": "01", "period_ms": 20}
    for _ in range(5):
        yield "com_exchange", UART | {"text": "ping", "comparator": {"equals": "pong"}}
        request = {"message": "SensorRequest", "signals": {"Tag": 7}}
        yield "can_exchange", CAN | request | {"comparator": {"message": "SensorReply"}}
    yield "can_session_stop", CAN
    yield "com_session_stop", UART

    yield "debug_start_session", {"image_path": "app.elf", "mode": "attach"}
    yield "debug_symbol_value", {"symbol": "uptime_ms"}
    yield "debug_stop_session", {}

    yield "test_reactor_run", {"test_config_path": "crash.yaml", "fails": True}
    board.unplug_probe()
    yield "probe_target", {"fails": True}
    yield "reset_target", {}


def configure(folder: Path, board: Board) -> dict[str, Any]:
    workspace = folder / "workspace"
    workspace.mkdir()
    shutil.copy(FIRMWARE, workspace / "app.elf")
    shutil.copy(build_firmware(folder, source("rtt")), workspace / "rtt.elf")
    for name in ("testconfig.yaml", "demo.dbc"):
        shutil.copy(EXAMPLE / name, workspace)
    (workspace / "crash.yaml").write_text(
        "version: 6\nsteps:\n"
        "- {device: dut, action: reset}\n"
        "- {device: dut_uart, action: uart_open, fail_on: [HardFault]}\n"
        "- {device: dut_uart, action: uart_command, text: crash, comparator: {equals: ok}}\n"
    )
    rtt = {"plugin": "rtt", "debugger": "dut", "permissions": {"allow_write": True}}
    return {
        "version": 1,
        "workspace_root": str(workspace),
        "state_root": str(folder / "state"),
        "devices": {
            "dut": board.probe("openocd"),
            "dut_uart": board.port("serial"),
            "dut_can": board.bus(dbc="demo.dbc"),
            "dut_rtt": rtt | {"find_timeout_s": 30},
        },
    }


def soak(bench: Bench, board: Board, seconds: float, pause_s: float) -> tuple[list[Sample], int]:
    """The usage after each round, and the number of wrong results."""
    samples: list[Sample] = []
    started, shown, calls, wrong = time.monotonic(), -60.0, 0, 0
    print("minute  rounds   calls", *(f"{name:>9}" for name in Usage._fields))
    while (elapsed := time.monotonic() - started) < seconds or len(samples) < 8:
        for name, step in one_round(board):
            result = bench.call(name, {key: step[key] for key in step.keys() - {"fails"}})
            calls += 1
            if result.ok == ("fails" in step):
                wrong += 1
                print(f"WRONG: {name}: {result.summary}", flush=True)
        time.sleep(pause_s)
        samples.append(tuple(usage()))  # a plain tuple of numbers is not counted as an object
        if elapsed >= shown + seconds / 15:
            shown = elapsed
            figures = (f"{round(value, 1):9g}" for value in samples[-1])
            print(f"{elapsed / 60:6.1f} {len(samples):7} {calls:7}", *figures, flush=True)
    print(f"{len(samples)} rounds, {calls} calls, {wrong} wrong results")
    return samples, wrong


def stayed_flat(samples: list[Sample]) -> bool:
    """Compare the last quarter with the second: the first one loads code and fills caches."""
    quarter, flat = len(samples) // 4, True
    for name, allowed, *values in zip(Usage._fields, ALLOWED_GROWTH, *samples, strict=True):
        early, late = map(statistics.median, (values[quarter : 2 * quarter], values[-quarter:]))
        grew = late - early > allowed
        print(f"{name}: {early:.1f} -> {late:.1f}, {'GROWS' if grew else 'flat'}")
        flat &= not grew
    return flat


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--pause-s", type=float, default=2, help="the rest after each round")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Board() as board,
        Bench.open(configure(Path(folder).resolve(), board)) as bench,
    ):
        samples, wrong = soak(bench, board, options.minutes * 60, options.pause_s)
        chain = bench.call("audit_verify")
    print(chain.summary)
    return 0 if stayed_flat(samples) and chain.ok and not wrong else 1


if __name__ == "__main__":
    sys.exit(main())
