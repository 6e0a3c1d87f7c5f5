"""The Probe that OpenOCD drives."""

from __future__ import annotations

import contextlib
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hilgate_openocd import launch, registers
from hilgate_openocd.banks import read_banks
from hilgate_openocd.runs import write_runs
from hilgate_openocd.tcl import Ended, Interpreter, Reply
from hilgate_sdk import (
    Checksumming,
    CoreState,
    Debugging,
    Declined,
    FlashBank,
    Flashing,
    Found,
    HilError,
    LinkLost,
    ResetMode,
    Segment,
    usb,
)
from hilgate_sdk.processes import Child
from hilgate_sdk.sectors import by_sector, clip, outside
from hilgate_sdk.tool_hosts import LocalTool, Tool, ToolHost

RECONNECT_S = 1.0  # a probe that was just let go, or replugged, takes a moment
WRITE_BYTES = 256 << 10  # between two reports of progress; each costs a hundred exchanges

_TRANSFER = "transfer.bin"  # data goes through the private folder, never through Tcl
_TARGET = "[target current]"
# The first poll after a lockup fails, and the first after a reset reports only that reset.
_POLL = (
    f'if {{[catch {{{_TARGET} arp_poll}}] || [{_TARGET} curstate] eq "reset"}} '
    f"{{{_TARGET} arp_poll}}; {_TARGET} curstate"
)
_STATES: dict[str, CoreState] = {"running": "running", "halted": "halted"}

_CAUSES = {
    "memory_read_failed": "Nothing is mapped there, or its clock is off: check the address.",
    "memory_write_failed": "It is not RAM, or its clock is off: check the address.",
    "flash_erase_failed": "The flash is protected: ask the operator to check its option bytes.",
    "flash_failed": "The flash is protected, or the supply is too weak: check both.",
    "reset_failed": "The reset line or the script's reset_config is wrong: check both.",
    "breakpoint_failed": "The core has no free hardware breakpoint: clear one.",
    "register_not_found": "This core has no such register: check the name.",
    "debugger_error": "The core may be asleep or held in reset: reset it.",
}


class OpenOcd(Flashing, Debugging, Checksumming):
    config_class = launch.OpenOcdConfig
    config: launch.OpenOcdConfig
    uses_carrier_link = False
    _tcl: Interpreter | None = None
    _banner = ""  # what the running process printed as it started

    @classmethod
    def discover(cls) -> Sequence[Found]:
        return launch.found_probes()

    def identity(self) -> str:
        if self.config.place:
            return f"probe:{self.config.place}/{self.config.resource or 'only'}"
        return usb.probe_key(self.config.probe_id, self.config.families)

    def describe(self) -> Mapping[str, Any]:
        config = self.config
        if config.place and not self._banner:  # asking for the version would need the place
            return {"executable": config.executable, "place": config.place}
        executable = (
            config.executable if config.place else launch.program(config, self.host.workspace)
        )
        if not (banner := self._banner):
            environment = launch.environment(self.config, self.host.workspace)
            child = Child([executable, "--version"], env=environment, stderr=subprocess.STDOUT)
            banner = child.output(self.deadline, "OpenOCD")[1].decode(errors="replace")
        if not (version := re.search(r"Open On-Chip Debugger (\S+)", banner)):
            summary = f"{executable} is not OpenOCD: it says {banner[:80]!r}."
            raise HilError("debugger_not_found", summary, ["Correct the device's executable."])
        return {"executable": executable, "version": version[1]}

    def open(self) -> None:
        try:
            self._connect()
        except HilError as error:
            if not _may_pass(error):
                raise
            import tenacity

            tenacity.Retrying(
                retry=tenacity.retry_if_exception(_may_pass),
                stop=tenacity.stop_after_delay(min(RECONNECT_S, self.deadline.remaining() / 2)),
                wait=tenacity.wait_exponential(0.05),
                sleep=self.deadline.sleep,
                reraise=True,
            )(self._connect)

    def _connect(self) -> None:
        self.close()
        self._banks: list[FlashBank] | None = None
        self._breakpoints: set[int] = set()
        self._tcl = Interpreter(self._start())
        script = f"{_POLL}; list {_TARGET} [{_TARGET} cget -type] [info commands get_reg]"
        try:
            reply = self._tcl.ask(script, self.deadline)
        except Ended as ended:
            raise launch.connection_error(ended.reply) from None
        if not reply.ok:
            raise launch.connection_error(Reply(False, "the chip was not examined", reply.log))
        name, core, newer_command = reply.value.split()
        if newer_command != "get_reg":
            raise HilError("debugger_not_found", "This OpenOCD is too old.", ["Install 0.12."])
        self._banner = reply.log
        self._cortex_m = core in ("cortex_m", "hla_target")
        self._facts: dict[str, Any] = {"target": name}
        if described := re.search(r"\] (Cortex-\S+) r\d+p\d+ processor", reply.log):
            self._facts["core"] = described[1]
        if place := self._place:
            self._facts["place"] = place.lent

    def _start(self) -> Tool:
        config, workspace = self.config, self.host.workspace
        if place := self._place:
            probe = place.find_probe(config.resource)
            return place.start_tool(probe, launch.command_line(config, workspace, probe))
        command = launch.command_line(config, workspace)
        return LocalTool(command, launch.environment(config, workspace))

    @property
    def _place(self) -> ToolHost | None:
        if not self.config.place:
            return None
        if not isinstance(carrier := self.host.carrier, ToolHost):
            summary = f"{self.host.name}.place names {self.config.place}, which cannot run OpenOCD."
            raise HilError("config_invalid", summary, ["Name a device with `plugin: labgrid`."])
        return carrier

    def _confirm_place(self) -> None:
        if place := self._place:
            place.confirm()

    def close(self) -> None:
        tcl, self._tcl, self._banner = self._tcl, None, ""
        if tcl:
            try:
                if tcl.in_step and self._breakpoints:
                    with contextlib.suppress(Ended, HilError):
                        tcl.ask("rbp all", self.deadline.within(RECONNECT_S))
            finally:
                tcl.end()

    def identify(self) -> Mapping[str, Any]:
        return self._facts

    def state(self) -> CoreState:
        if not (reply := self._ask(_POLL)).ok:
            raise self._lost(reply)
        return _STATES.get(reply.value, "unknown")

    def read_memory(self, address: int, size: int) -> bytes:
        doing = f"read {size} bytes at {address:#010x}"
        self._run(f"dump_image {_TRANSFER} {address:#x} {size}", "memory_read_failed", doing)
        return self._interpreter.tool.get(_TRANSFER, self.deadline)

    def write_memory(self, address: int, data: bytes) -> None:
        source = self._staged(Segment(address, data))
        self._change(f"load_image {source}", "memory_write_failed", f"write at {address:#010x}")

    def reset(self, mode: ResetMode) -> None:
        self._change(f"reset {mode}", "reset_failed", "reset the board")

    def halt(self) -> None:
        self._change(f"{_POLL}; halt", "debugger_error", "halt the core")

    def resume(self) -> None:
        self._change(f'if {{[{_POLL}] eq "halted"}} resume', "debugger_error", "resume the core")

    def read_registers(self, names: Sequence[str]) -> Mapping[str, int]:
        self._require_halted()
        reads = " ".join(f"[{registers.read_script(name, self._cortex_m)}]" for name in names)
        doing = f"read {', '.join(names)}"
        values = self._run(f"list {reads}", "register_not_found", doing).split()
        return {name: int(value, 16) for name, value in zip(names, values, strict=True)}

    def write_register(self, name: str, value: int) -> None:
        self._require_halted()
        script = registers.write_script(name, value, self._cortex_m)
        self._change(script, "register_not_found", f"set {name}")

    def _require_halted(self) -> None:
        if self.state() != "halted":
            summary = f"The core of {self.host.name} is running."
            raise Declined("target_running", summary, ["Halt it first."])

    def set_breakpoint(self, address: int) -> None:
        if address not in self._breakpoints:
            self._change(f"bp {address:#x} 2 hw", "breakpoint_failed", f"break at {address:#010x}")
            self._breakpoints.add(address)

    def clear_breakpoint(self, address: int) -> None:
        if address in self._breakpoints:
            self._change(f"rbp {address:#x}", "debugger_error", "clear a breakpoint")
            self._breakpoints.remove(address)

    def flash_map(self) -> Sequence[FlashBank]:
        if not self._banks:
            self._banks = read_banks(self._ask, halted_for_flash=False)
            self.state()  # or a lost link would pass for a chip without flash
        return self._banks

    def program(self, segments: Sequence[Segment], progress: Callable[[int], None]) -> None:
        banks = self.flash_map()
        if by_sector(segments, banks)[1]:
            banks = read_banks(self._ask, halted_for_flash=True)
        if strays := outside(segments, banks):  # OpenOCD would skip them, and report success
            summary = f"OpenOCD has no flash bank at {strays[0].address:#010x}."
            hint = "target_cfg declares none there: leave those bytes out, or use another script."
            raise Declined("flash_failed", summary, [hint])
        runs = write_runs(segments, banks)
        for run, bank in runs:
            if bank.role != "otp":
                script = f"flash erase_address pad {run.address:#x} {len(run.data)}"
                self._change(script, "flash_erase_failed", f"erase at {run.address:#010x}")
        for run, _bank in runs:
            for start in range(run.address - run.address % WRITE_BYTES, run.end, WRITE_BYTES):
                part = clip(run, start, start + WRITE_BYTES)
                doing = f"write flash at {part.address:#010x}"
                self._change(f"flash write_image {self._staged(part)}", "flash_failed", doing)
                progress(sum(len(clip(segment, 0, part.end).data) for segment in segments))

    def flash_matches(self, segment: Segment) -> bool:
        reply = self._ask(f"verify_image_checksum {self._staged(segment)}")
        if not reply.ok and "checksum mismatch" not in reply.log:
            raise self._failure(reply, "memory_read_failed", "compare flash")
        return reply.ok

    @property
    def _interpreter(self) -> Interpreter:
        assert self._tcl, "the kernel opens a driver before it uses it"
        return self._tcl

    def _staged(self, segment: Segment) -> str:
        """The arguments by which an image command finds this segment."""
        self._interpreter.tool.put(_TRANSFER, segment.data, self.deadline)
        return f"{_TRANSFER} {segment.address:#x} bin"

    def _ask(self, script: str) -> Reply:
        try:
            return self._interpreter.ask(script, self.deadline)
        except Ended as ended:
            self._confirm_place()  # as losing it is what ends a remote OpenOCD
            raise self._lost(ended.reply) from None

    def _change(self, script: str, error_type: str, doing: str) -> None:
        self._confirm_place()
        self._run(script, error_type, doing)

    def _run(self, script: str, error_type: str, doing: str) -> str:
        if not (reply := self._ask(script)).ok:
            raise self._failure(reply, error_type, doing)
        for line in reply.errors[:3]:
            self.warn(f"OpenOCD: {line}")
        return reply.value

    def _failure(self, reply: Reply, error_type: str, doing: str) -> HilError:
        self.state()  # raises if the fault is the link's
        summary = f"OpenOCD could not {doing}: {reply.reason}."
        return HilError(error_type, summary, [_CAUSES[error_type]])

    def _lost(self, reply: Reply) -> LinkLost:
        summary = f"{self.host.name} no longer answers: {reply.reason}."
        hint = (
            "The probe was unplugged or the board lost power: check it; the next call reconnects."
        )
        return LinkLost("device_lost", summary, [hint])


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, HilError) and error.error_type == "adapter_not_found"
