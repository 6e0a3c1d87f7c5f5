"""Reading and writing inside the workspace, which is data that anyone may have changed."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from hilgate.results import HilError

OUTPUT = ".hilgate"
NO_SURPRISES = sum(getattr(os, name, 0) for name in ("O_NONBLOCK", "O_NOFOLLOW", "O_BINARY"))


class Refused(HilError):
    """A path is unusable. `reason` is "missing", "too_large" or "invalid"."""

    def __init__(self, reason: str, summary: str, hint: str) -> None:
        super().__init__("path_refused", summary, [hint])
        self.reason = reason


def unique_name(label: str) -> str:
    """A file name that sorts by time."""
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    return f"{stamp}-{os.urandom(4).hex()}-{label.replace('/', '.')}"


def draft_of(path: Path) -> Path:
    """Where to prepare it. Nothing ever reads a draft."""
    return path.with_name(f".{os.urandom(6).hex()}.draft")


def replace_file(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Write all of it or nothing. A `durable` file survives a power cut, and keeps its mode."""
    with replacing(path, durable=durable) as file:
        file.write(data)


@contextlib.contextmanager
def replacing(path: Path, *, durable: bool) -> Iterator[BinaryIO]:
    draft, mode = draft_of(path), None
    with contextlib.suppress(FileNotFoundError):
        mode = stat.S_IMODE(path.stat().st_mode) if durable else None

    def create(name: str, flags: int) -> int:
        return os.open(name, flags, 0o666 if mode is None else mode)

    try:
        with open(draft, "xb", opener=create) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(mode)  # the umask may have narrowed it
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if durable:
        with contextlib.suppress(OSError):  # Windows cannot open a folder
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root

    def resolve(self, name: str | Path, roots: Sequence[str] = (".",)) -> Path:
        """Where `name` really is, once it is known to be in the workspace and under a root."""
        try:
            path = Path(os.path.realpath(self.root / name))
        except (OSError, ValueError) as error:
            raise Refused("invalid", f"{name!r} is no path: {error}.", "Correct it.") from None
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
        path = self.resolve(name, roots)
        try:
            descriptor = os.open(path, os.O_RDONLY | NO_SURPRISES)
        except FileNotFoundError:
            summary = f"{name} does not exist in {self.root}."
            raise Refused("missing", summary, "Check the path, or build it first.") from None
        except OSError as error:
            raise Refused("invalid", f"{name}: {error.strerror}.", "Check the path.") from None
        opened = os.fstat(descriptor)
        with contextlib.suppress(OSError, Refused):
            # A folder on the way could have been swapped for a link since the check.
            unmoved = os.path.samestat(opened, os.stat(self.resolve(path, roots)))
            if unmoved and stat.S_ISREG(opened.st_mode):
                return os.fdopen(descriptor, "rb")
        os.close(descriptor)
        raise Refused("invalid", f"{name} is not a regular file.", "Name an ordinary file.")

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
            if path.is_relative_to(self.root / OUTPUT):
                replace_file(
                    self.root / OUTPUT / ".gitignore",
                    b"/logs/\n/reports/\n/artifacts/\n/.gitignore\n",
                )
        return path

    def prune(self, keep_bytes: float) -> None:
        """Delete the oldest logs, reports and uploads past the limit, but none of the last hour."""
        files = []
        for folder in (f"{OUTPUT}/{name}" for name in ("logs", "reports", "artifacts")):
            with contextlib.suppress(OSError, Refused):
                for entry in os.scandir(self.resolve(folder, (folder,))):
                    status = entry.stat(follow_symlinks=False)
                    files.append((status.st_mtime, max(status.st_size, 4096), entry.path))
        for modified, size, path in sorted(files, reverse=True):
            keep_bytes -= size
            if keep_bytes < 0 and modified < time.time() - 3600:
                with contextlib.suppress(OSError):
                    os.unlink(path)
