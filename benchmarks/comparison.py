"""hilgate, Agentic HIL and the bare debugger take turns on one simulated board."""

from __future__ import annotations

import collections
import contextlib
import shutil
import struct
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

import attrs

from benchmarks import rig
from benchmarks.clients import Session, run
from benchmarks.contenders import BareOpenOcd, BarePyOcd, Contender, Server, loop_plan
from benchmarks.figures import median, require, shown, table, timed
from benchmarks.rig import Image
from support.board import Board

NAMES = OURS, RIVAL, TUNED, FLOOR = "hilgate", "Agentic HIL", "Agentic HIL, tuned", "Floor"
PROGRAMS = {OURS: rig.HILGATE, RIVAL: rig.RIVAL / "agentic-hil", TUNED: rig.RIVAL / "agentic-hil"}
LARGE = 256 << 10
REPEATS = 100
SAMPLES = struct.pack("<4h", 231, 234, 236, 239)  # the firmware's variable `samples`


@attrs.frozen
class Row:
    label: str
    target: float | None = None  # how many times better than Agentic HIL
    unit: str = "ms"
    over_floor: float | None = None  # the most that it may take, as a multiple of the floor
    adds_ms: float | None = None  # or as time on top of it
    uses_probe: bool = True


ROWS = {
    "probe": Row("`probe_target`, warm", 20),
    "reset": Row("`reset_target`, warm", 20),
    "loop": Row("Flash a small changed image, open the port, reset, read the banner", 3),
    "capture": Row("The same as one call, with `capture`"),
    "pyocd": Row("The four calls on pyOCD", 5),
    "flash": Row("Flash a small changed image", 2),
    "unchanged": Row("Flash 256K, unchanged", 4),
    "sector": Row("Flash 256K, one 16K sector changed", 2),
    "large": Row("Flash 256K, all changed", 1, over_floor=1.15),
    "serial": Row("`com_write` and `com_read`", 4, uses_probe=False),
    "variable": Row("Read a variable", 8),
    "plan": Row("A four-step plan from the command line, whole process", 2),
    "repeat": Row("Steps in a `repeat`", 10, "/s", uses_probe=False),
    "bytes": Row("Sent to the agent for the four calls", 4, "kB", uses_probe=False),
    "list": Row("`tools/list` for a probe, a port and a bus", 2, "kB", uses_probe=False),
    "start": Row("MCP start-up, until the tools are listed", uses_probe=False),
    "cold": Row("The first `probe_target`"),
    "memory": Row(
        "Peak memory of the server, with what it keeps open", unit="MB", uses_probe=False
    ),
    "session": Row("`reset` in a pipe session", adds_ms=2),
    "version": Row("`--version`", 2, uses_probe=False),
    "help": Row("`--help`", 2, uses_probe=False),
}


@attrs.define
class Turn:
    """One contender's time with the board. Only one debugger can have the probe."""

    name: str
    board: Board
    root: Path
    wanted: Sequence[str]
    count: int
    samples: dict[str, list[float]]

    @property
    def rival(self) -> bool:
        return self.name in (RIVAL, TUNED)

    def take(self) -> None:
        self._configure("openocd")
        if set(self.wanted) - {"pyocd", "plan", "session", "version", "help"}:
            self._on_openocd()
        if "plan" in self.wanted:
            self._plan()
        if "session" in self.wanted and not self.rival:
            self._session()
        for option in ("version", "help"):
            if option in self.wanted and self.name != FLOOR:
                self._answer(option)
        if "pyocd" in self.wanted:
            self._configure("pyocd")
            with contextlib.closing(self._start(BarePyOcd)) as tool:
                tool.probe()
                self._loop("pyocd", tool, tool.loop, count=1 if self.rival else self.count)

    def _configure(self, debugger: str) -> None:
        board = self.board
        rig.configure(
            self.root, dut=board.probe(debugger), dut_uart=board.port("serial"), dut_can=board.bus()
        )
        if self.rival:
            rig.configure_rival(self.root, board, debugger, self.name == TUNED)

    def _start(self, bare: Callable[[Board], Contender]) -> Contender:
        return bare(self.board) if self.name == FLOOR else Server(PROGRAMS[self.name], self.root)

    def _on_openocd(self) -> None:
        image = Image.small(self.root)
        self.board.load(image.path)
        started_ms, tool = timed(lambda: self._start(BareOpenOcd))
        with contextlib.closing(tool):
            self._counted("cold", tool.probe, "transactions", count=1)
            self._repeat(tool)
            with contextlib.ExitStack() as stack:
                if self.name == TUNED and isinstance(tool, Server):
                    stack.enter_context(tool.holding())
                self._counted("probe", tool.probe, "transactions", self.count * 2)
                self._counted("reset", tool.reset, "boots", self.count * 2)
                self._serial(tool)
                self._variable(tool, image)
                self._flash("flash", tool, lambda: Image.small(self.root))
                self._loop("loop", tool, tool.loop, self.count)
                self._loop("capture", tool, tool.loop_at_once, self.count)
                self._large(tool)
            if isinstance(tool, Server):
                self.samples["start"].append(started_ms)
                self.samples["list"].append(tool.client.list_bytes / 1000)
                self.samples["memory"].append(tool.client.peak_mb())

    def _times(self, row: str, count: int) -> range:
        return range(count if row in self.wanted else 0)

    def _counted(self, row: str, work: Callable[[], object], counter: str, count: int) -> None:
        for _ in range(1) if row == "cold" else self._times(row, count):
            before = self.board.counters()[counter]
            self.samples[row].append(timed(work)[0])
            require(self.board.counters()[counter] > before, f"{row} did not reach the board")

    def _serial(self, tool: Contender) -> None:
        tool.open_port()
        for number in self._times("serial", self.count * 10):
            ms, reply = timed(tool.exchange, f"word{number}")
            require(reply.endswith(f"word{number}\r\n"), reply)
            self.samples["serial"].append(ms)
        tool.close_port()

    def _repeat(self, tool: Contender) -> None:
        for _ in self._times("repeat", 1 if self.rival else self.count):
            ms, done = timed(lambda: tool.repeat(REPEATS))
            require(done == REPEATS, f"{done} iterations ran")
            self.samples["repeat"].append(2 * REPEATS / ms * 1000)

    def _variable(self, tool: Contender, image: Image) -> None:
        if "variable" in self.wanted and (not self.rival or shutil.which("gdb-multiarch")):
            with tool.debugging(image):
                for _ in range(self.count * 5):
                    ms, value = timed(lambda: tool.read_variable("samples"))
                    require(value == SAMPLES, value)
                    self.samples["variable"].append(ms)

    def _flash(self, row: str, tool: Contender, make: Callable[[], Image], count: int = 0) -> None:
        for _ in self._times(row, count or self.count):
            image = make()
            self.samples[row].append(timed(tool.flash, image)[0])
            image.require_on(self.board)

    def _large(self, tool: Contender) -> None:
        filling = rig.noise(LARGE)
        image, count = Image.large(self.root, filling), (self.count + 2) // 3
        self.board.load(image.path)
        self._flash("unchanged", tool, lambda: image, count)
        self._flash("sector", tool, lambda: Image.large(self.root, filling), count)
        self._flash("large", tool, lambda: Image.large(self.root, rig.noise(LARGE)), count)

    def _loop(self, row: str, tool: Contender, work: Callable[[Image], str], count: int) -> None:
        weighed = row == "loop" and "bytes" in self.wanted
        for _ in range(count) if weighed else self._times(row, count):
            image = Image.small(self.root)
            before = tool.client.bytes_received if isinstance(tool, Server) else 0
            ms, text = timed(work, image)
            if weighed and isinstance(tool, Server):
                self.samples["bytes"].append((tool.client.bytes_received - before) / 1000)
            tool.close_port()
            require(image.banner in text, text)
            image.require_on(self.board)
            self.samples[row].append(ms)

    def _plan(self) -> None:
        for _ in range((self.count + 1) // 2):
            image = Image.small(self.root)
            plan = loop_plan(self.root, image)
            if self.name == FLOOR:
                ms, text = timed(BareOpenOcd.one_shot, self.board, image)
                require(image.banner in text, text)
            else:
                ms = self._command("test-reactor", "--test-config", plan)[0]
            image.require_on(self.board)
            self.samples["plan"].append(ms)

    def _session(self) -> None:
        self.board.load(Image.small(self.root).path)
        tool = BareOpenOcd(self.board) if self.name == FLOOR else Session(rig.HILGATE, self.root)
        with contextlib.closing(tool):
            reset = tool.reset if isinstance(tool, Contender) else partial(tool.command, "reset")
            reset()
            self._counted("session", reset, "boots", self.count * 10)

    def _answer(self, option: str) -> None:
        for _ in range(self.count):
            ms, text = self._command(f"--{option}")
            require("test-reactor" in text if option == "help" else text.count(".") >= 2, text)
            self.samples[option].append(ms)

    def _command(self, *words: str) -> tuple[float, str]:
        return timed(lambda: run([PROGRAMS[self.name], *words], self.root))


def compare(latency_ms: float, keys: Collection[str], rounds: int, count: int) -> str:
    wanted = [key for key in ROWS if key in keys and (ROWS[key].uses_probe or not latency_ms)]
    if not wanted:
        return ""
    samples = {name: collections.defaultdict[str, list[float]](list) for name in NAMES}
    order = collections.deque(NAMES)
    with rig.workspace() as root, Board(latency_ms) as board:
        for _ in range(rounds):
            for name in order:
                with rig.environment_restored():
                    Turn(name, board, root, wanted, count, samples[name]).take()
            order.rotate()
    header = ["Work", *NAMES, "Better by", "Tuned", *([] if latency_ms else ["Target"])]
    lines = (_line(ROWS[key], [median(samples[name][key]) for name in NAMES]) for key in wanted)
    return table(header, (line[: len(header)] for line in lines))


def _line(row: Row, medians: Sequence[float | None]) -> list[str]:
    ours, rival, tuned, floor = medians
    figures = [row.label, *(shown(value, row.unit) for value in medians)]
    ratios, verdicts = ["", ""], []
    if ours and rival and tuned:
        better = [ours / other if row.unit == "/s" else other / ours for other in (rival, tuned)]
        ratios = [f"{each:.1f}x" for each in better]
        if row.target:
            only = ", **not** against tuned" if better[0] >= row.target > better[1] else ""
            verdicts.append(_verdict(f"{row.target:g}x", better[0] >= row.target) + only)
    if ours and floor and row.over_floor:
        goal = f"floor + {row.over_floor - 1:.0%}"
        verdicts.append(_verdict(goal, ours <= floor * row.over_floor))
    if ours and floor and row.adds_ms:
        verdicts.append(_verdict(f"floor + {row.adds_ms:g} ms", ours < floor + row.adds_ms))
    return [*figures, *ratios, "; ".join(verdicts)]


def _verdict(goal: str, met: bool) -> str:
    return f"{goal}: {'met' if met else '**missed**'}"
