"""Rebuild what `hilgate demo` ships from the example: `python plugins/demo/refresh.py`."""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent / "hilgate_demo"
EXAMPLE = PACKAGE.parents[2] / "examples" / "nucleo-f446re_demo"
DIGEST_SECTION = ".source_sha256"
BUILD_INPUTS = ("src/*.[ch]", "*.ld", "*.cmake", "CMakeLists.txt", "CMakePresets.json")


def source_digest() -> bytes:
    """Stamped into the firmware, so that a test can tell a stale one with any compiler or none."""
    paths = sorted(path for pattern in BUILD_INPUTS for path in EXAMPLE.glob(pattern))
    texts = {path.name: path.read_text(encoding="utf-8") for path in paths}
    return hashlib.sha256(repr(sorted(texts.items())).encode()).hexdigest().encode()


def build(folder: Path, preset: str) -> Path:
    """Build a copy of the example in `folder`, as its README says."""
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build"))
    for step in ([], ["--build"]):
        subprocess.run(["cmake", *step, "--preset", preset], cwd=folder, check=True)
    return folder / "build" / preset / f"{EXAMPLE.name}.elf"


def refresh() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        elf, stamp = build(Path(scratch).resolve(), "Debug"), Path(scratch, "stamp")
        stamp.write_bytes(source_digest())
        section = f"--add-section={DIGEST_SECTION}={stamp}"
        subprocess.run(["arm-none-eabi-objcopy", section, elf], check=True)
        shutil.copyfile(elf, PACKAGE / "firmware.elf")
    shutil.copyfile(EXAMPLE / "testconfig.yaml", PACKAGE / "testconfig.yaml")


if __name__ == "__main__":
    refresh()
