"""Running an image from RAM."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from hilgate_debug.arguments import Load
from hilgate_debug.cortex_m import THUMB_STATE, system_state
from hilgate_debug.target import Target
from hilgate_debug.writing import permit_write
from hilgate_sdk import Call, HilError, Region, Result, Segment
from hilgate_sdk.images import Image, invalid_image, read_image
from hilgate_sdk.sessions import CaptureSession
from hilgate_sdk.symbols.elf import Elf
from hilgate_sdk.symbols.onboard import CHUNK, VTOR, first_difference, remember_loaded

_VECTOR_ALIGNMENT = 128


def load(call: Call, arguments: Load) -> Result:
    target = Target(call, arguments.debugger_id)
    target.require_unrestricted("Running code from RAM")
    core, device = target.core, target.device
    image = read_image(call, target.config, arguments.image_path)
    elf = target.elf_of(image)
    with device.exclusive():
        spans = [Region(start=each.address, size=len(each.data)) for each in image.segments]
        for span in (*spans, *elf.zeroed):
            permit_write(target, span.start, span.size)
        is_cortex_m = elf.is_arm and system_state(target) is not None
        vectors = _vector_table(image, elf) if is_cortex_m else None
        entry = vectors[2] if vectors else elf.entry
        if not elf.has_code_at(entry):
            hint = "Name the start-up function with ENTRY in the linker script."
            raise invalid_image(image.path, "has no entry point", hint)
        core.halt()
        target.left_halted("a load into RAM that failed")
        if device.allows("allow_reset"):
            core.restart("halt")
        elif is_cortex_m and (state := system_state(target)) and state.exception:
            summary = "The core is inside an exception, which only a reset would end."
            hint = f"Ask the operator to run `hilgate grant {device.name}.allow_reset`."
            raise HilError("target_exception", summary, [hint])
        else:
            call.warnings.append("Without allow_reset, the old firmware's peripherals run on.")
            _mark_captures(target)
        # Or an RTT ring of an earlier run could be read before the start-up code clears it.
        blanks = [Segment(region.start, bytes(region.size)) for region in elf.zeroed]
        _write(target, blanks)
        _write(target, image.segments)
        if vectors:
            core.write_memory(VTOR, struct.pack("<I", vectors[0]))
            core.write_register("sp", vectors[1])
        if is_cortex_m:
            core.write_register("xpsr", THUMB_STATE)
        core.write_register("pc", entry & ~1)
        remember_loaded(target.state_dir, device.name, image, vectors[0] if vectors else None)
        core.resume()
    target.left_halted(None)
    size = sum(len(segment.data) for segment in image.segments)
    summary = f"{image.path} runs from RAM, until the next reset."
    return Result(summary, artifact=image.artifact, entry=f"{entry & ~1:#010x}", size_bytes=size)


def _mark_captures(target: Target) -> None:
    """As a reset would, so that the old firmware's output meets no later expectation."""
    for session in target.call.sessions().values():
        if isinstance(session, CaptureSession) and session.debugger in (None, target.device.name):
            target.call.deadline.sleep(session.capture.settle_s)
            session.capture.note("mark", b"load")


def _vector_table(image: Image, elf: Elf) -> tuple[int, int, int] | None:
    """Its address, stack top and reset handler, if the image starts with one."""
    for segment in image.segments:
        if len(segment.data) >= 8 and segment.address % _VECTOR_ALIGNMENT == 0:
            stack, reset = struct.unpack_from("<II", segment.data)
            if stack and stack % 4 == 0 and reset & 1 and elf.has_code_at(reset):
                return segment.address, stack, reset
    return None


def _write(target: Target, segments: Sequence[Segment]) -> None:
    for segment in segments:
        for offset in range(0, len(segment.data), CHUNK):
            target.core.write_memory(segment.address + offset, segment.data[offset:][:CHUNK])
    if (address := first_difference(segments, target.read)) is not None:
        summary = f"{address:#010x} did not keep what was written there. The core is halted."
        hint = "The image is linked for memory that is not RAM on this chip: correct its script."
        raise HilError("verify_failed", summary, [hint])
