"""Every other operation, on small and large inputs, through each front-end in turn."""

from __future__ import annotations

import contextlib
import json
import shlex
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs

from benchmarks import inputs, rig
from benchmarks.clients import Mcp, Session, run
from benchmarks.contenders import expecting, step, write_plan
from benchmarks.figures import median, repeated, require, shown, table
from hilgate import Bench
from support.board import FIRMWARE, Board

SMALL = "build/small.elf"
ENOUGH_MS = 300  # a slow case gets fewer samples
CHECKS = '[[check]]\nsymbol = "sensor.temperature_c"\nrange = { min = 20, max = 30 }\n'


@attrs.frozen
class Case:
    label: str
    operation: str
    arguments: dict[str, Any] = attrs.Factory(dict)
    command: str | None = None  # where `call` cannot reach it, or a user would not use that
    expected: dict[str, Any] = attrs.Factory(dict)  # fields of its result
    once: bool = False  # it is slow, and a second call would be no quicker

    @property
    def line(self) -> str:
        return self.command or shlex.join(["call", self.operation, json.dumps(self.arguments)])

    def check(self, result: Any) -> None:
        same = all(result.get(key) == value for key, value in self.expected.items())
        require(result["ok"] and same, f"{self.label}: {result}")


def _on_image(kind: str, path: str) -> list[Case]:
    image = {"image_path": path}
    return [
        Case(
            f"Flash {kind}, unchanged",
            "flash_firmware",
            image | {"reset_after_flash": True},
            f"flash {path}",
            {"bytes_written": 0},
        ),
        Case(f"Verify {kind}", "verify_firmware", image, f"verify {path}"),
    ]


def _on_elf(kind: str, path: str) -> list[Case]:
    name = "sensor.temperature_c"
    return [
        *_on_image(kind, path),
        Case(
            f"Read a member, {kind}",
            "debug_symbol_value",
            {"symbol": name},
            f"read {name}",
            {"value": 23.5},
        ),
        Case(
            f"Reset and run to a line, {kind}",
            "run_until",
            {"location": "sensor.c:18", "reset": True},
            "run-until sensor.c:18 --reset",
        ),
    ]


def _can(kind: str) -> Case:
    reply = {"message": "SensorReply", "signal": "Temperature", "range": {"min": 23, "max": 24}}
    request = {"message": "SensorRequest", "signals": {"Tag": 7}, "comparator": reply}
    return Case(f"CAN exchange, {kind}", "can_exchange", request | {"timeout_s": 30})


def _peripheral(kind: str) -> Case:
    name = "RCC.CR.HSEON" if "STM32" in kind else "CCM.CLOCK_GROUP0_CONTROL"
    return Case(f"Look up a register, {kind}", "debug_symbol_info", {"symbol": name})


def _groups(root: Path, board: Board) -> Iterator[list[Case]]:
    """Sets the bench up for each group, just before it is timed."""

    def prepare(image: str, dbc: int = 3, **probe: Any) -> None:
        rig.configure(
            root,
            dut=board.probe("openocd", **probe),
            dut_uart=board.port("serial"),
            dut_can=board.bus(dbc=inputs.demo_dbc(root, dbc)),
            supply=board.power(),
        )
        run([rig.HILGATE, "flash", image], root)

    def sized(name: str, kind: str) -> str:
        return f"{(root / name).stat().st_size / 1e6:.0f} MB {kind}"

    shutil.copy(FIRMWARE, root / SMALL)
    (root / "boot.toml").write_text(f"version = 1\n{CHECKS * 10}")
    ping = [step("uart_write", text="ping\n"), expecting("pong")]
    plan = write_plan(root, [step("uart_open"), *ping * 50])
    prepare(SMALL, svd=inputs.vendor_svd(root, "STM32F41x.svd"))
    yield [
        Case("Probe", "probe_target", {}, "probe", {"target_detected": True}),
        Case("Reset", "reset_target", {}, "reset"),
        Case("Status", "status", {}, "status"),
        Case("Doctor", "doctor", {}, "doctor"),
        Case("Read a supply", "power_supply_status", {}, "power status"),
        Case("Serial exchange", "com_exchange", {"text": "ping", "comparator": {"equals": "pong"}}),
        _can("3-message DBC"),
        _peripheral(sized("STM32F41x.svd", "STM32 SVD")),
        Case(
            "Check a plan of 101 steps",
            "check_plan",
            {"plans": [str(root / plan)]},
            f"check-plan {plan}",
        ),
        Case("Run that plan", "test_reactor_run", {"test_config_path": plan}, f"run {plan}"),
        Case(
            "Judge 10 conditions", "check_target", {"checks_path": "boot.toml"}, "check boot.toml"
        ),
        *_on_elf("a small ELF", SMALL),
    ]
    if shutil.which("arm-none-eabi-gcc"):
        elf = inputs.large_elf(root)
        prepare(elf)
        yield _on_elf(kind := f"a {sized(elf, 'ELF')}", elf)
        run([rig.HILGATE, "reset"], root)
        run([rig.HILGATE, "exchange", "dut_uart", "crash", "--expect", "HardFault"], root)
        yield [Case(f"Diagnose a crash, {kind}", "diagnose_crash", {}, None, {"faulted": True})]
    prepare(SMALL, 1000, svd=(svd := inputs.vendor_svd(root, "MIMXRT1176_cm7.xml")))
    yield [_can("1,000-message DBC"), _peripheral(sized(svd, "i.MX RT SVD"))]
    whole_flash, data = inputs.large_hex(root, 512 << 10, 8)
    prepare(whole_flash)
    require(board.flash_contents() == data, "flash differs from the image")
    yield _on_image(f"512K as a {sized(whole_flash, 'HEX')}", whole_flash)
    upload = inputs.large_hex(root, 2 << 20, 16)[0]
    label = f"Upload 2 MB as a {sized(upload, 'HEX')}"
    yield [Case(label, "artifact_upload", {"image_path": upload})]
    prepare(SMALL)
    with Bench.open(workspace=root) as bench, bench.enter("benchmark") as call:
        inputs.lengthen(call.chain, 1_000_000)
    yield [
        Case("Reset, after a million audit records", "reset_target", {}, "reset"),
        Case("Verify those records", "audit_verify", {}, "audit verify", once=True),
    ]


Caller = Callable[[Case], Any]


@contextlib.contextmanager
def _library(root: Path) -> Iterator[Caller]:
    with Bench.open(workspace=root) as bench:
        yield lambda case: bench.call(case.operation, case.arguments)


@contextlib.contextmanager
def _mcp(root: Path) -> Iterator[Caller]:
    with contextlib.closing(Mcp(rig.HILGATE, root)) as client:
        yield (
            lambda case: (
                client.call(case.operation, **case.arguments)
                if case.operation in client.tools
                else None
            )
        )


@contextlib.contextmanager
def _session(root: Path) -> Iterator[Caller]:
    with contextlib.closing(Session(rig.HILGATE, root)) as session:
        yield lambda case: session.command(case.line)


@contextlib.contextmanager
def _command(root: Path) -> Iterator[Caller]:
    yield lambda case: json.loads(
        run([rig.HILGATE, "--json", *shlex.split(case.line)], root, stderr=False)
    )["result"]


FRONT_ENDS = {"`Bench`": _library, "MCP": _mcp, "Pipe session": _session, "Command": _command}


def _timings(call: Caller, case: Case, count: int, warm: bool) -> list[float]:
    samples: list[float] = []
    for ms, result in repeated(lambda: call(case), count + warm):
        if result is None:
            break
        case.check(result)
        samples.append(ms)
        if sum(samples[warm:]) > ENOUGH_MS or case.once:
            break
    return samples[warm:] or samples


def operations(count: int) -> str:
    rows = []
    with rig.workspace() as root, Board() as board:
        for cases in _groups(root, board):
            times: dict[str, list[list[float]]] = {case.label: [] for case in cases}
            for front_end in FRONT_ENDS.values():
                with front_end(root) as call:
                    if cases[0].operation != "diagnose_crash":
                        board.press_reset()  # an earlier case may have left the core halted
                    for case in cases:
                        warm = front_end is not _command
                        times[case.label].append(_timings(call, case, count * 5, warm))
            for label, samples in times.items():
                rows.append([label, *(shown(median(each), "ms") for each in samples)])
    return table(["Work", *FRONT_ENDS], rows)
