"""The skill, as a file in a host's folder of skills."""

from __future__ import annotations

import contextlib
from pathlib import Path

from hilgate_sdk import HilError, replace_file

SKILL = Path(__file__).with_name("claude_plugin") / "skills" / "hilgate" / "SKILL.md"
MARK = b"<!-- hilgate replaces this file"


def path_in(folder: Path) -> Path:
    return folder / "hilgate" / "SKILL.md"


def is_foreign(path: Path) -> bool:
    return path.exists() and MARK not in path.read_bytes()


def write(path: Path, force: bool) -> bool:
    """Returns whether anything changed."""
    if is_foreign(path) and not force:
        summary = f"{path} is your own version, and was kept."
        raise HilError("output_exists", summary, ["Add --force to replace it."])
    content = SKILL.read_bytes()
    if path.exists() and path.read_bytes() == content:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, content)
    return True


def remove(path: Path) -> bool:
    if not path.exists() or is_foreign(path):
        return False
    path.unlink()
    with contextlib.suppress(OSError):
        path.parent.rmdir()
    return True
