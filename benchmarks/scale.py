"""Many boards at once, and many tests."""

from __future__ import annotations

import contextlib
import shutil
import sys
from collections.abc import Iterator
from concurrent import futures

from benchmarks import rig
from benchmarks.clients import run
from benchmarks.figures import Figure, median, repeated, require, shown, timed
from hilgate import Bench
from support.board import FIRMWARE, Board

BOARDS = 8
TESTS = 100
SUITE = f"""
import pytest

def test_flash(dut):
    dut.flash("build/app.elf")

@pytest.mark.parametrize("number", range({TESTS}))
def test_boot(dut, uart, number):
    dut.reset()
    uart.expect("Hello World")
    uart.command("ping", equals="pong")
"""


def boards(count: int) -> Iterator[Figure]:
    with rig.workspace() as root, contextlib.ExitStack() as stack:
        all_boards = [stack.enter_context(Board(latency_ms=1)) for _ in range(BOARDS)]
        devices = {}
        for n, board in enumerate(all_boards):
            devices[f"dut{n}"] = board.probe("openocd")
            devices[f"uart{n}"] = board.port("serial", debugger=f"dut{n}")
        bench = stack.enter_context(Bench.open(rig.config(root, **devices)))
        threads = stack.enter_context(futures.ThreadPoolExecutor(BOARDS))

        def loop(number: int, image: rig.Image) -> None:
            capture = {"port_id": f"uart{number}", "until": image.banner}
            arguments = {"debugger_id": f"dut{number}", "image_path": str(image.path)}
            starting = {"reset_after_flash": True, "capture": capture}
            require((result := bench.call("flash_firmware", arguments | starting)).ok, result)

        def together(used: int) -> float:
            image = rig.Image.small(root)
            ms = timed(lambda: list(threads.map(loop, range(used), [image] * used)))[0]
            for board in all_boards[:used]:
                image.require_on(board)
            return ms

        together(BOARDS)
        for used, label in ((1, "one board"), (BOARDS, f"{BOARDS} boards at once")):
            ms = median([together(used) for _ in range(count)])
            yield f"Flash and read the banner, 1 ms a transaction, {label}", shown(ms, "ms")


def tests(count: int) -> Iterator[Figure]:
    with rig.workspace() as root, Board() as board:
        rig.configure(root, dut=board.probe("openocd"), dut_uart=board.port("serial"))
        shutil.copy(FIRMWARE, root / "build" / "app.elf")
        (root / "test_plain.py").write_text("def test_nothing():\n    pass\n")
        (root / "test_board.py").write_text(SUITE)

        def pytest(passed: int, times: int, *words: str) -> float:
            command = [sys.executable, "-m", "pytest", "-q", *words]
            samples = list(repeated(lambda: run(command, root), times))
            require(all(f"{passed} passed" in text for _, text in samples), samples)
            return min(ms for ms, _ in samples)

        without = pytest(1, count, "-p", "no:hilgate", "test_plain.py")
        yield "pytest, one plain test, without the plugin", shown(without, "ms")
        yield "The same with the plugin", shown(pytest(1, count, "test_plain.py"), "ms")
        one = pytest(1, 2, "test_board.py::test_flash")
        yield "pytest, one test that flashes", shown(one, "ms")
        each = (pytest(TESTS + 1, 1, "test_board.py") - one) / TESTS
        yield "Each further test: reset, read the banner, send a command", shown(each, "ms")
