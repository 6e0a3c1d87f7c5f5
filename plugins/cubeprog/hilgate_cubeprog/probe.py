"""An ST-Link through STM32CubeProgrammer. It cannot stay connected: each action is one run."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

from hilgate_cubeprog.output import Output
from hilgate_cubeprog.places import PROGRAM, usual_folders
from hilgate_sdk import (
    CoreState,
    Declined,
    FlashBank,
    Flashing,
    Found,
    HilError,
    Invalid,
    ProbeConfig,
    ResetMode,
    Segment,
    field,
    usb,
)
from hilgate_sdk.processes import Child, find_program, tool_environment

FAMILIES = (usb.ST_LINK,)
MAIN_FLASH = 0x0800_0000
LOOK_ONLY = ("mode=HOTPLUG",)  # the program's default mode resets the chip on connecting


@attrs.frozen(kw_only=True)
class CubeProgrammerConfig(ProbeConfig):
    executable: str = field("The program, if not on PATH or in its usual place.", PROGRAM)
    probe_id: str | None = field("The ST-Link's serial number.", None)
    interface: Literal["SWD", "JTAG"] = field("The debug wires.", "SWD", editable=True)
    connect_mode: Literal["hotplug", "under_reset"] = field(
        "How a reset or flash connects. under_reset needs NRST wired.", "hotplug", editable=True
    )
    speed_khz: int | None = field("The debug clock.", None, minimum=1, editable=True)

    def __attrs_post_init__(self) -> None:
        if self.probe_id is not None and not (self.probe_id.isascii() and self.probe_id.isalnum()):
            raise Invalid("must be letters and digits", "probe_id")


class CubeProgrammer(Flashing):
    config_class = CubeProgrammerConfig
    config: CubeProgrammerConfig
    _serial: str | None = None  # of the probe that the lease is for
    _is_open = False
    _chip: Output | None = None

    @classmethod
    def discover(cls) -> Sequence[Found]:
        return usb.found_probes(FAMILIES)

    def describe(self) -> Mapping[str, Any]:
        return {"executable": str(self._program()), "version": self._run("--version").version}

    def identity(self) -> str:
        if not self._is_open:
            self._serial = usb.select_probe(self.config.probe_id, FAMILIES) or self._only_probe()
        return usb.probe_key(self._serial, FAMILIES)

    def open(self) -> None:
        self._program()
        self._is_open, self._chip = True, None

    def close(self) -> None:
        self._is_open = False

    def check_link(self) -> None:
        """No link is kept, and each run connects before it changes anything."""

    def identify(self) -> Mapping[str, Any]:
        chip = self._chip = self._connect(LOOK_ONLY).require("target_not_detected", "Device ID")
        keys = {"device_id": "Device ID", "device_name": "Device name", "voltage": "Voltage"}
        facts = {name: chip.value(key) for name, key in keys.items() if chip.value(key)}
        return {"probe_id": self._serial, **facts}

    def state(self) -> CoreState:
        output = self._connect(LOOK_ONLY, "-score").require("target_not_detected", "Device ID")
        if output.says("Core is running"):
            return "running"
        return "halted" if output.says("Core is halted") else "unknown"

    def read_memory(self, address: int, size: int) -> bytes:
        with tempfile.TemporaryDirectory(prefix="hilgate-") as folder:
            file = Path(folder, "memory.bin")
            output = self._connect(LOOK_ONLY, "-r", f"{address:#010x}", str(size), str(file))
            output.require("memory_access_failed", "Data read successfully")
            data = file.read_bytes() if file.exists() else b""
        if len(data) < size:
            summary = f"STM32CubeProgrammer read {len(data)} of {size} bytes at {address:#010x}."
            raise HilError("memory_access_failed", summary, ["Check the address and the size."])
        return data[:size]

    def reset(self, mode: ResetMode) -> None:
        # In these two modes connecting is the reset, so -rst would be a second one.
        under_reset = self.config.connect_mode == "under_reset"
        resetting = ("mode=UR", "reset=HWrst") if under_reset else ("mode=NORMAL", "reset=SWrst")
        command, success = ("-run", "Core run") if mode == "run" else ("-halt", "Core halted")
        self._connect(resetting, command).require("reset_failed", success)

    def resume(self) -> None:
        self._connect(LOOK_ONLY, "-run").require("debugger_error", "Core run")

    def flash_map(self) -> Sequence[FlashBank]:
        """The program tells the size of main flash, but not of its sectors."""
        if self._chip is None:
            self.identify()
        size = self._chip.flash_size if self._chip else None
        return [FlashBank(start=MAIN_FLASH, size=size, name="flash", role="main")] if size else []

    def program(self, segments: Sequence[Segment], progress: Callable[[int], None]) -> None:
        import bincopy

        # One file, as a second download would erase a sector that it shares with the first.
        image = bincopy.BinFile()
        for segment in segments:
            if segment.end > 1 << 32:
                summary = f"An STM32 has no flash at {segment.address:#x}. Nothing was written."
                raise Declined("flash_failed", summary, ["Check the image's linker script."])
            image.add_binary(segment.data, segment.address)
        with tempfile.TemporaryDirectory(prefix="hilgate-") as folder:
            file = Path(folder, "image.hex")
            file.write_text(image.as_ihex(), encoding="ascii")
            output = self._connect(LOOK_ONLY, "-w", str(file), "-v")
        output.require("flash_failed", "File download complete", "Download verified successfully")
        progress(sum(len(segment.data) for segment in segments))

    def _only_probe(self) -> str:
        """The program sees probes that the USB inventory misses."""
        serials = self._run("-l", "st-link-only").values("ST-LINK SN")
        if len(serials) > 1:
            listed = ", ".join(serial or "(in use)" for serial in serials)
            raise HilError(
                "ambiguous_hardware",
                f"{len(serials)} probes are attached and the config names none: {listed}.",
                ["Set the device's probe_id to one of them."],
                probe_ids=serials,
            )
        if serials and serials[0].isalnum():
            return serials[0]
        if serials:
            cause = "Close that program. If it is hilgate, set probe_id so that it can hand over."
            raise HilError("adapter_not_found", "Another program has the ST-Link.", [cause])
        cause = "It is unplugged, or its cable carries only power: check the cable."
        raise HilError("adapter_not_found", "No ST-Link is attached.", [cause])

    def _connect(self, how: Sequence[str], *command: str) -> Output:
        config = self.config
        speed = [f"freq={config.speed_khz}"] if config.speed_khz else []
        probe = (f"port={config.interface}", f"sn={str(self._serial).upper()}")
        return self._run("-q", "-c", *probe, *how, *speed, *command)

    def _run(self, *arguments: str) -> Output:
        environment = tool_environment(self.host.workspace)
        child = Child([self._program(), *arguments], env=environment, stderr=subprocess.STDOUT)
        return Output(*child.output(self.deadline, "STM32CubeProgrammer"))

    def _program(self) -> Path:
        hint = "Ask the operator to install STM32CubeProgrammer from ST, or to set `executable`."
        places = usual_folders(sys.platform)
        return find_program(
            self.config.executable, self.host.workspace, "debugger_not_found", hint, places
        )
