"""Reading and writing inside the workspace, which is data that anyone may have changed."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from hilgate.files import NO_SURPRISES, replace_file
from hilgate.results import HilError

OUTPUT = ".hilgate"
OPEN_ATTEMPTS = 5  # a build or another call may replace a file just as it is opened


class Refused(HilError):
    """A path is unusable. `reason` is "missing", "too_large" or "invalid"."""

    def __init__(self, reason: str, summary: str, hint: str) -> None:
        super().__init__("path_refused", summary, [hint])
        self.reason = reason


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root

    def resolve(self, name: str | Path, roots: Sequence[str] = (".",)) -> Path:
        """Where `name` really is, once it is known to be in the workspace and under a root."""
        try:
            path = Path(os.path.realpath(self.root / name))
        except (OSError, ValueError) as error:
            raise Refused("invalid", f"{name!r} is no path: {error}.", "Correct it.") from None
        # realpath gives up at a loop or an overlong name, and leaves the links after it unread.
        if any(map(os.path.islink, (path, *path.parents))):
            summary = f"{name} leads through links that cannot be followed."
            raise Refused("invalid", summary, "Use the file's own path.")
        if not path.is_relative_to(self.root):
            summary = f"{name} is outside the workspace {self.root}."
            raise Refused("invalid", summary, "Use a file in the workspace, not a link out of it.")
        # A root is taken as written: resolving it would let a planted link widen it.
        if not any(path.is_relative_to(os.path.normpath(self.root / root)) for root in roots):
            summary = f"{name} is not under the allowed folders: {', '.join(roots)}."
            raise Refused("invalid", summary, "Move it there, or ask to extend allowed_roots.")
        return path

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def open(self, name: str | Path, roots: Sequence[str] = (".",)) -> BinaryIO:
        """Open a regular file for reading."""
        for _ in range(OPEN_ATTEMPTS):
            path = self.resolve(name, roots)
            try:
                descriptor = os.open(path, os.O_RDONLY | NO_SURPRISES)
            except FileNotFoundError:
                summary = f"{name} does not exist in {self.root}."
                raise Refused("missing", summary, "Check the path, or build it first.") from None
            except OSError as error:
                raise Refused("invalid", f"{name}: {error.strerror}.", "Check the path.") from None
            opened = os.fstat(descriptor)
            if stat.S_ISREG(opened.st_mode) and self._is_at(opened, path):
                return os.fdopen(descriptor, "rb")
            os.close(descriptor)
        raise Refused("invalid", f"{name} is not a regular file.", "Name an ordinary file.")

    def _is_at(self, opened: os.stat_result, path: Path) -> bool:
        """A folder on the way could have been swapped for a link since the check."""
        with contextlib.suppress(OSError, Refused):
            return self.resolve(path) == path and os.path.samestat(opened, os.stat(path))
        return False

    def read(self, name: str | Path, limit: int, roots: Sequence[str] = (".",)) -> bytes:
        """Read a regular file of at most `limit` bytes, once."""
        with self.open(name, roots) as file:
            size = os.fstat(file.fileno()).st_size
            if size <= limit:
                return file.read(size)
        summary = f"{name} has {size} bytes, and the limit is {limit}."
        raise Refused("too_large", summary, "Check that it is the right file.")

    def write(self, name: str | Path, data: bytes, roots: Sequence[str] = (".",)) -> str:
        """Write a whole file, and return its path within the workspace."""
        path = self._prepare(name, roots)
        replace_file(path, data)
        return self.relative(path)

    def create(self, name: str | Path) -> tuple[BinaryIO, str]:
        """Open a new file for writing, and also return its path within the workspace."""
        path = self._prepare(name, (".",))
        return path.open("xb"), self.relative(path)

    def _prepare(self, name: str | Path, roots: Sequence[str]) -> Path:
        # Our own files are never written through a link, even one that stays in the workspace.
        path = self.resolve(name, (OUTPUT,) if Path(name).parts[:1] == (OUTPUT,) else roots)
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
            ignore = self.root / OUTPUT / ".gitignore"
            if path.is_relative_to(ignore.parent) and not os.path.lexists(ignore):
                replace_file(ignore, b"/logs/\n/reports/\n/artifacts/\n/.gitignore\n")
        return path


def linked_worktree(start: Path) -> Path | None:
    """The checkout that `git worktree add` made, if `start` is in one."""
    for folder in (start, *start.parents):
        if os.path.isfile(folder / ".git"):
            with contextlib.suppress(Refused):
                pointer = os.fsdecode(Workspace(folder).read(".git", 4096)).strip()
                if Path(pointer).parent.name == "worktrees":  # a submodule's is in "modules"
                    return folder
    return None
