"""Storing an image under its hash, so that it can be flashed whatever becomes of the build."""

from __future__ import annotations

import base64
import hashlib
import re
from pathlib import PureWindowsPath

import attrs

from hilgate_firmware.arguments import OnProbe
from hilgate_sdk import Call, Command, HilError, Invalid, Misuse, Probe, Result, field, operation


@attrs.frozen(kw_only=True)
class Upload(OnProbe):
    image_path: str | None = field("An image in the workspace.", None, minimum=1, path=True)
    filename: str | None = field("The name of data_base64.", None, minimum=1, maximum=255)
    data_base64: str | None = field("The image, in place of a path.", None, minimum=1)

    def __attrs_post_init__(self) -> None:
        inline = (self.filename, self.data_base64)
        if any(inline) if self.image_path else not all(inline):
            raise Invalid("needs either image_path, or filename with data_base64")


@operation(
    Upload,
    permissions=["allow_upload"],
    effect="change",
    command=Command("upload", "hilgate upload build/app.elf", positional=("image_path",)),
)
def artifact_upload(call: Call, arguments: Upload) -> Result:
    """Store an image, and return an artifact_id to flash it by."""
    from hilgate_sdk.images import ARTIFACTS, image_format, image_segments, read_file

    config = call.device(Probe, arguments.debugger_id).config
    if arguments.image_path:
        content = read_file(call, config, arguments.image_path, config.allowed_roots)[1]
    else:
        content = _decoded(arguments.data_base64 or "", config.max_image_mb)
    name = PureWindowsPath(arguments.image_path or arguments.filename or "")  # takes both slashes
    image_segments(name.name, image_format(config, name.name, content), content, 0)
    sha256 = hashlib.sha256(content).hexdigest()
    artifact_id = sha256 + (name.suffix.lower() if re.fullmatch(r"\.\w{1,16}", name.suffix) else "")
    artifact = {
        "path": call.workspace.write(f"{ARTIFACTS}/{artifact_id}", content),
        "sha256": sha256,
        "size_bytes": len(content),
        "original_filename": name.name,
    }
    return Result(f"Stored {name.name}.", artifact_id=artifact_id, artifact=artifact)


def _decoded(text: str, limit_mb: int) -> bytes:
    text = "".join(text.split())
    if len(text) // 4 * 3 - text[-2:].count("=") > limit_mb << 20:
        summary = f"The upload is larger than the limit of {limit_mb} MiB."
        raise HilError("artifact_too_large", summary, ["Check that it is the right file."])
    try:
        return base64.b64decode(text, validate=True)
    except ValueError as error:
        summary = f"data_base64 is not base64: {error}."
        raise Misuse(
            "invalid_argument", summary, ["Encode it again."], field="data_base64"
        ) from None
