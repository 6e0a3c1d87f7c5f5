"""The arguments that several operations share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from hilgate_sdk import Call, Invalid, Probe, Uses, field

if TYPE_CHECKING:
    from hilgate_sdk.images import Image

PROBE = Uses(Probe, "debugger_id")
MAX_IMAGES = 32


@attrs.frozen(kw_only=True)
class OnProbe:
    debugger_id: str | None = field("Needed if there are several.", None)


@attrs.frozen(kw_only=True)
class WithImages(OnProbe):
    image_path: str | tuple[str, ...] | None = field(
        "ELF, HEX or BIN (app.bin@0xADDRESS), or several. Default: .hilgate/images.yaml.",
        None,
        minimum=1,
        path=True,
    )
    artifact_id: str | None = field("An uploaded image.", None, minimum=1)
    variant: str | None = field("A variant in images.yaml.", None, minimum=1)

    def __attrs_post_init__(self) -> None:
        given = [name for name in ("image_path", "artifact_id", "variant") if getattr(self, name)]
        if len(given) > 1:
            raise Invalid(f"cannot go with {given[0]}", given[1])
        if isinstance(self.image_path, tuple) and len(self.image_path) > MAX_IMAGES:
            raise Invalid(f"names more than {MAX_IMAGES} images", "image_path")

    def read_images(self, call: Call) -> list[Image]:
        """Raises if one is unusable, or if they overlap."""
        from hilgate_sdk.images import merge, read_image
        from hilgate_sdk.variants import select_variant

        config = call.device(Probe, self.debugger_id).config
        if self.artifact_id:
            return [read_image(call, config, None, self.artifact_id)]
        paths = self.image_path or select_variant(call, self.variant).image_paths
        images = [
            read_image(call, config, p) for p in ([paths] if isinstance(paths, str) else paths)
        ]
        merge(images)
        return images


def artifact_fields(images: list[Image]) -> dict[str, Any]:
    if len(images) == 1:
        return {"artifact": images[0].artifact}
    return {"artifacts": [image.artifact for image in images]}


def named(images: list[Image]) -> str:
    return " and ".join(image.path for image in images)
