"""Times hilgate on the simulated board, and prints the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import functools
import itertools
import os
import platform
import re
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from benchmarks import can_bus, comparison, features, scale, serial_stream
from benchmarks.clients import run
from benchmarks.figures import replace_section, table

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
PARTS = ("no-delay", "with-delay", "operations", "scale", "streams")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="the tables to make")
    add("--rows", nargs="+", choices=list(comparison.ROWS), help="only these compared rows")
    add("--rounds", type=int, default=3, help="the turns that each tool gets (3)")
    add("--samples", type=int, default=3, help="samples in a turn; quick rows take more (3)")
    add("--seconds", type=float, default=3, help="the length of each stream (3)")
    add("--write", action="store_true", help="also put the tables into docs/performance.md")
    options = parser.parse_args()
    if min(options.rounds, options.samples, options.seconds) < 1:
        parser.error("--rounds, --samples and --seconds must be at least 1")
    if options.rows and options.write:
        parser.error("--write takes whole tables, so leave --rows out")
    return options


def _machine(options: argparse.Namespace) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    openocd = run(["openocd", "--version"], Path.cwd()).split()[3]
    return (
        f"{os.cpu_count()} cores ({processor[1] if processor else platform.machine()}), Linux,"
        f" load {os.getloadavg()[0]:.1f} at the start. Python {platform.python_version()},"
        f" OpenOCD {openocd},\npyOCD {metadata.version('pyocd')},"
        f" hilgate {metadata.version('hilgate')}, Agentic HIL 0.25.0."
        f" `--rounds {options.rounds} --samples {options.samples} --seconds {options.seconds:g}`."
    )


def main() -> int:
    options = _options()
    count, seconds, header = options.samples, options.seconds, ["Work", "hilgate"]
    compare = functools.partial(
        comparison.compare, keys=options.rows or comparison.ROWS, rounds=options.rounds
    )
    parts: dict[str, Callable[[], str]] = {
        "machine": lambda: _machine(options),
        "no-delay": lambda: compare(0, count=count),
        "with-delay": lambda: compare(1, count=(count + 2) // 3),
        "operations": lambda: features.operations(count),
        "scale": lambda: table(header, itertools.chain(scale.boards(count), scale.tests(count))),
        "streams": lambda: table(
            header, itertools.chain(serial_stream.figures(seconds), can_bus.figures(seconds))
        ),
    }
    for name in ("machine", *options.parts):
        if options.rows and name not in ("machine", "no-delay", "with-delay"):
            continue
        print(f"## {name}\n\n{(text := parts[name]())}\n", flush=True)
        if options.write:
            replace_section(PAGE, name, text)
    return 0


if __name__ == "__main__":
    sys.exit(main())
