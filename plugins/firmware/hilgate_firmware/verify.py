"""Checking that flash holds an image, while the firmware goes on running."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hilgate_firmware.arguments import PROBE, WithImages, artifact_fields, named
from hilgate_sdk import Call, Command, Flashing, Probe, Result, Unmet, operation

if TYPE_CHECKING:
    from hilgate_sdk.images import Image


def _checked_images(call: Call, arguments: WithImages) -> list[Image]:
    device = call.device(Probe, arguments.debugger_id)
    if device.config.allowed_symbols is not None:
        # Made-up images would read flash a byte at a time. Who may flash can read it anyway.
        device.require("allow_flash")
    return arguments.read_images(call)


@operation(
    WithImages,
    uses=PROBE,
    action="verify",
    check=_checked_images,
    command=Command("verify", "hilgate verify build/app.elf", positional=("image_path",)),
)
def verify_firmware(call: Call, arguments: WithImages) -> Result:
    """Compare flash with an image without halting the core, and name the first difference."""
    from hilgate_firmware.compare import first_difference
    from hilgate_firmware.regions import check_regions
    from hilgate_sdk.flashed import remember_flashed
    from hilgate_sdk.images import merge

    device = call.device(Probe, arguments.debugger_id)
    images = _checked_images(call, arguments)
    segments, fields = merge(images), artifact_fields(images)
    size = sum(len(segment.data) for segment in segments)
    with device.exclusive():
        banks = device.able(Flashing).flash_map() if device.supports(Flashing) else ()
        check_regions(device, banks, segments)
        address = first_difference(device, segments, lambda n: call.progress(n, size, "verify"))
        if address is None:
            remember_flashed(call, device.name, images)
            return Result(f"Flash holds {named(images)}.", **fields, bytes_verified=size)
    raise Unmet(
        "verify_failed",
        f"Flash differs from {named(images)}, first at {address:#010x}.",
        ["Another build is on the board, or the firmware wrote there: flash this one."],
        **fields,
        address=f"{address:#010x}",
    )
