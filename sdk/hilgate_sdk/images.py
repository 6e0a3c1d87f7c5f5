"""Firmware images. Each is read once: what is hashed, checked and flashed is that copy."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Literal

import attrs

from hilgate_sdk import OUTPUT, Call, HilError, ProbeConfig, Refused, Segment
from hilgate_sdk.image_formats import (
    ELF_MAGIC,
    Malformed,
    Overlap,
    elf_pieces,
    hex_pieces,
    joined,
)

ARTIFACTS = f"{OUTPUT}/artifacts"
HEX_EXTENSIONS = (".hex", ".ihex", ".ihx")
Format = Literal["elf", "hex", "bin"]

_REFUSALS = {"missing": "artifact_not_found", "too_large": "artifact_too_large"}


@attrs.frozen(kw_only=True)
class Image:
    path: str  # within the workspace
    source: Literal["path", "upload"]
    format: Format
    sha256: str
    content: bytes = attrs.field(repr=False)
    segments: tuple[Segment, ...]  # by load address, in order

    @property
    def artifact(self) -> dict[str, str]:
        """How a result names it."""
        return {"source": self.source, "path": self.path, "sha256": self.sha256}


def read_image(
    call: Call, config: ProbeConfig, image_path: str | None, artifact_id: str | None = None
) -> Image:
    """The image at a workspace path, or an uploaded one. `app.bin@0x8004000` places a binary."""
    name, address = artifact_id or image_path or "", config.flash_address
    if placed := re.fullmatch(r"(?is)(.*\.bin)@(0x[0-9a-f]{1,16})", name):
        name, address = placed[1], int(placed[2], 16)
    if artifact_id:
        call.require("allow_upload")
        if not re.fullmatch(r"[0-9a-f]{64}(\.\w{1,16})?", name):
            raise invalid_image(name, "is no artifact_id", "Use the id that artifact_upload gave.")
        path, content = read_file(call, config, f"{ARTIFACTS}/{name}", (ARTIFACTS,))
    else:
        path, content = read_file(call, config, name, config.allowed_roots)
    sha256 = hashlib.sha256(content).hexdigest()
    if artifact_id and not name.startswith(sha256):
        raise invalid_image(path, "was changed after its upload", "Upload it again.")
    kind = image_format(config, name, content)
    return Image(
        path=path,
        source="upload" if artifact_id else "path",
        format=kind,
        sha256=sha256,
        content=content,
        segments=image_segments(name, kind, content, address),
    )


def read_file(
    call: Call, config: ProbeConfig, name: str, roots: Sequence[str]
) -> tuple[str, bytes]:
    """An image file's path within the workspace, and its content."""
    workspace = call.workspace
    try:
        content = workspace.read(name, config.max_image_mb << 20, roots)
        return workspace.relative(workspace.resolve(name, roots)), content
    except Refused as refusal:
        error_type = _REFUSALS.get(refusal.reason, "artifact_validation_failed")
        raise HilError(error_type, refusal.summary, refusal.causes) from None


def image_format(config: ProbeConfig, name: str, content: bytes) -> Format:
    """An ELF may have any name. Nothing is taken as raw bytes unless it is named .bin."""
    extension = PurePath(name).suffix.lower()
    allowed = config.allowed_extensions
    if allowed is not None and extension.lstrip(".") not in (
        e.lower().lstrip(".") for e in allowed
    ):
        hint = "Use such a file, or ask the operator to extend allowed_extensions."
        raise invalid_image(name, f"is none of the allowed types: {', '.join(allowed)}", hint)
    if content.startswith(ELF_MAGIC):
        if extension in (".bin", *HEX_EXTENSIONS):
            raise invalid_image(name, "is an ELF file", "Name it .elf, or convert it with objcopy.")
        return "elf"
    if extension in HEX_EXTENSIONS:
        return "hex"
    if extension == ".bin":
        if re.match(rb":[0-9A-Fa-f]{10,}\r?\n:", content):
            raise invalid_image(name, "is an Intel HEX file", "Name it .hex.")
        return "bin"
    hint = "Name the linker's output, or convert the file to .hex or .bin."
    raise invalid_image(name, "is not an ELF file, and not named .hex or .bin", hint)


def image_segments(
    name: str, kind: Format, content: bytes, address: int | None
) -> tuple[Segment, ...]:
    try:
        if kind != "bin":
            segments = joined(elf_pieces(content) if kind == "elf" else hex_pieces(content))
        elif address is not None:
            segments = joined([Segment(address, content)])
        else:
            hint = f"Name it as {name}@0xADDRESS, or ask the operator to set flash_address."
            raise invalid_image(name, "does not say where it goes", hint)
    except Malformed as error:
        raise invalid_image(name, str(error)) from None
    except Overlap as overlap:
        raise invalid_image(name, f"has data for {overlap.address:#010x} twice") from None
    if not segments:
        raise invalid_image(name, "holds nothing to load")
    return tuple(segments)


def merge(images: Sequence[Image]) -> list[Segment]:
    """The segments of all the images, in order. Images that overlap are refused."""
    try:
        return joined(segment for image in images for segment in image.segments)
    except Overlap as overlap:
        at = overlap.address
        names = [i.path for i in images if any(s.address <= at < s.end for s in i.segments)]
        hint = "Link them for separate addresses, or name only one."
        raise invalid_image(" and ".join(names), f"overlap at {at:#010x}", hint) from None


def invalid_image(
    name: str, fault: str, hint: str = "The build failed or is still running: build it again."
) -> HilError:
    return HilError("artifact_validation_failed", f"{name} {fault}.", [hint])
