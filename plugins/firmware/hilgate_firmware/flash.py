"""The flash operation: program, then leave the core halted, or start it and read its output."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

import attrs

from hilgate_firmware.arguments import PROBE, WithImages, artifact_fields, named
from hilgate_firmware.capture import CaptureRequest
from hilgate_firmware.reset import restart
from hilgate_sdk import (
    Call,
    Command,
    Flashing,
    HilError,
    Invalid,
    Probe,
    Result,
    Unmet,
    field,
    operation,
)

if TYPE_CHECKING:
    from hilgate_sdk.images import Image


@attrs.frozen(kw_only=True)
class Flash(WithImages):
    reset_after_flash: bool = field("Start the firmware; else the core stays halted.", False)
    full: bool = field("Also write unchanged sectors.", False)
    capture: CaptureRequest | None = field("Read a port after the reset.", None)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.capture and not self.reset_after_flash:
            raise Invalid("needs reset_after_flash, as a halted core prints nothing", "capture")


def _checked_images(call: Call, arguments: Flash) -> list[Image]:
    call.device(Probe, arguments.debugger_id).able(Flashing)
    if arguments.capture:
        arguments.capture.check(call)
    return arguments.read_images(call)


@operation(
    Flash,
    uses=PROBE,
    permissions=lambda flash: ["allow_flash", *["allow_reset"] * flash.reset_after_flash],
    effect="destructive",
    session="excludes",
    action="flash",
    check=_checked_images,
    command=Command(
        "flash",
        'hilgate flash build/app.elf --capture dut_uart --until "Hello World"',
        positional=("image_path",),
        options={
            "--reset": "reset_after_flash",
            "--capture": "capture.port_id",
            "--until": "capture.until",
            "--wait-timeout-s": "capture.wait_timeout_s",
            "--max-bytes": "capture.max_bytes",
        },
        defaults={"reset_after_flash": True},
    ),
)
def flash_firmware(call: Call, arguments: Flash) -> Result:
    """Flash and verify firmware. With capture, also return what the board then prints."""
    from hilgate_firmware.programming import program

    device, capture = call.device(Probe, arguments.debugger_id), arguments.capture
    images = _checked_images(call, arguments)
    with capture.session(call) if capture else contextlib.nullcontext():
        with device.exclusive():
            fields = artifact_fields(images) | program(call, device, images, arguments.full)
            fields["reset_after_flash"] = arguments.reset_after_flash
            if arguments.reset_after_flash:
                fields |= restart(call, device, "run", "a flash")
            else:
                device.able(Flashing).halt_for_flash("halt")
        done = "Flashed and verified" if fields["bytes_written"] else "Flash already holds"
        core = "was reset and runs" if arguments.reset_after_flash else "is halted until a reset"
        summary = f"{done} {named(images)}; the board {core}."
        if capture:
            try:
                fields["capture"] = capture.read(call)
            except HilError as error:  # or it would read as a flash that was cut short
                error.summary = f"{summary} But reading {capture.port_id} failed: {error.summary}"
                error.fields = fields | error.fields
                raise
            if capture.until is not None and not fields["capture"]["until_matched"]:
                summary = f"{summary} But {capture.until!r} did not come on {capture.port_id}."
                causes = [
                    "The firmware printed something else, or crashed: read capture.data, "
                    "and call diagnose_crash.",
                    "The port or its baud rate is wrong: check it with com_ports_list.",
                ]
                if fields["capture"]["truncated"]:
                    causes.insert(0, "The read ended at max_bytes: raise capture.max_bytes.")
                raise Unmet("uart_expect_timeout", summary, causes, **fields)
    return Result(summary, **fields)
