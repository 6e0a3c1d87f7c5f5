"""The workspace file that names a project's images, so that commands can run without paths."""

from __future__ import annotations

import attrs

from hilgate_sdk import (
    OUTPUT,
    Call,
    Document,
    Invalid,
    Misuse,
    Refused,
    Unreadable,
    field,
    read_document,
    structure,
    suggest,
)

IMAGES_FILE = f"{OUTPUT}/images.yaml"
FORMAT_VERSION = 1
MAX_BYTES = 1 << 20

_Paths = str | tuple[str, ...]


@attrs.frozen(kw_only=True)
class ImagesFile:
    version: int = field("The format of this file.")
    images: _Paths = field("Images that every variant has, from the workspace's root.", ())
    variants: dict[str, _Paths] | None = field("The further images of each variant.", None)
    default_variant: str | None = field("The variant to use when none is named.", None)

    def __attrs_post_init__(self) -> None:
        if self.version != FORMAT_VERSION:
            raise Invalid(f"this release reads version {FORMAT_VERSION}", "version")
        if (default := self.default_variant) and default not in (self.variants or {}):
            message = f"no such variant; {suggest(default, self.variants or {})}"
            raise Invalid(message, "default_variant")
        for name, paths in (self.variants or {}).items():
            if not paths:
                raise Invalid("names no image", "variants", name)
        if not (self.images or self.variants):
            raise Invalid("needs images or variants")


@attrs.frozen
class Variant:
    name: str | None
    image_paths: tuple[str, ...]


def read_images_file(call: Call) -> ImagesFile | None:
    """None if the project has none."""
    document = Document(None, {})
    try:
        document = read_document(call.workspace.read(IMAGES_FILE, MAX_BYTES))
        return structure(document.data, ImagesFile)
    except Refused as refusal:
        if refusal.reason == "missing":
            return None
        raise
    except Unreadable as error:
        fault = str(error)
    except Invalid as error:
        fault = document.describe(error.problems[0])
    raise Misuse("images_file_invalid", f"{IMAGES_FILE}: {fault}", ["Correct the file."])


def select_variant(call: Call, name: str | None) -> Variant:
    """The named variant, else the default or only one. Raises where that would be a guess."""
    if (file := read_images_file(call)) is None:
        wanted = f"the variant {name}" if name else "the images"
        summary = f"No image is named, and there is no {IMAGES_FILE} to give {wanted}."
        hint = "Name an image, or write that file."
        raise Misuse("invalid_argument", summary, [hint], field="variant" if name else "image_path")
    variants = file.variants or {}
    name = name or file.default_variant or (next(iter(variants)) if len(variants) == 1 else None)
    if name is None and not variants:
        return Variant(None, _listed(file.images))
    if name not in variants:
        fault = f"has no variant '{name}'" if name else "has several variants and no default"
        summary = f"{IMAGES_FILE} {fault}; {suggest(name or '', variants)}"
        raise Misuse("invalid_argument", summary, ["Name one of its variants."], field="variant")
    return Variant(name, _listed(file.images) + _listed(variants[name]))


def _listed(paths: _Paths) -> tuple[str, ...]:
    return (paths,) if isinstance(paths, str) else paths
