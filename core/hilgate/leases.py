"""One holder per physical device on this machine. The system's file lock ends with its process."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from hilgate.deadline import Deadline, now
from hilgate.results import HilError

# Not taken from TMPDIR or HOME: every user and every agent host must arrive at the same folder.
if sys.platform == "win32":
    FOLDER = Path("C:/ProgramData/hilgate/leases")
else:
    FOLDER = Path("/tmp/hilgate-leases")

HANDOVER_S = 10.0  # how long a holder that only keeps a device warm may take to close it
TICKET_LIFE_S = 1.0  # a waiter that stops touching its ticket has died
_RECORD_BYTES = 1024
_SHARED = os.O_RDWR | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)


def _folder(key: str) -> Path:
    return FOLDER / hashlib.sha256(os.fsencode(key)).hexdigest()[:24]


def _open_shared(path: Path) -> int:
    """Open a file that any user may have made, or make it for all of them."""
    for folder in (FOLDER, path.parent):
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o777)
        if folder.is_symlink():
            raise PermissionError(f"{folder} is a link")
    try:
        return os.open(path, _SHARED)
    except FileNotFoundError:
        descriptor = os.open(path, _SHARED | os.O_CREAT)
        with contextlib.suppress(PermissionError):
            os.chmod(descriptor if os.chmod in os.supports_fd else path, 0o666)
        return descriptor


def _waiters(folder: Path) -> list[str]:
    """The live tickets, oldest first."""
    live = []
    for name in os.listdir(folder):
        with contextlib.suppress(OSError):
            if not name.startswith("wait-"):
                continue
            if abs(time.time() - os.stat(folder / name).st_mtime) < TICKET_LIFE_S:
                live.append(name)
            else:
                os.unlink(folder / name)
    return sorted(live)


def _recorded_holder(folder: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError), (folder / "holder").open("rb") as file:
        return dict(json.loads(file.read(_RECORD_BYTES)))
    return {}


def holder(key: str) -> dict[str, Any] | None:
    """Who has the device now, if anyone. Its `purpose` is None while it is only kept warm."""
    from filelock import lock_descriptor

    try:
        descriptor = os.open(_folder(key) / "lock", _SHARED)
    except FileNotFoundError:
        return None
    try:
        return (
            None if lock_descriptor(descriptor, blocking=False) else _recorded_holder(_folder(key))
        )
    finally:
        os.close(descriptor)


class Lease:
    def __init__(self, key: str, project: Path) -> None:
        self.key = key
        self._folder = _folder(key)
        self._project = project
        self._descriptors: list[int] = []
        self._record: dict[str, Any] = {}

    def acquire(self, name: str, purpose: str, wait_s: float, deadline: Deadline) -> None:
        """Take the device, first come first served, or raise `device_busy`."""
        try:
            self._descriptors.append(_open_shared(self._folder / "lock"))
            self._queue(name, wait_s, deadline)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._folder / "holder")
            self._descriptors.append(_open_shared(self._folder / "holder"))
            self._record = {
                "pid": os.getpid(),
                "user": os.environ.get("USER") or os.environ.get("USERNAME") or "unknown",
                "project": str(self._project)[-120:],
                "held_since": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            }
            self.announce(purpose)
        except OSError as error:
            self.release()
            hint = f"{FOLDER} must be a folder that every user of the bench can write: fix it."
            raise HilError("lease_unavailable", f"Cannot lease {name}: {error}.", [hint]) from None
        except BaseException:
            self.release()
            raise

    def _queue(self, name: str, wait_s: float, deadline: Deadline) -> None:
        from filelock import lock_descriptor

        ticket = self._folder / f"wait-{time.time_ns():020}-{os.getpid()}"
        started = now()
        try:
            while True:
                ahead = [other for other in _waiters(self._folder) if other < ticket.name]
                if not ahead and lock_descriptor(self._descriptors[0], blocking=False):
                    return
                ticket.touch()
                record = _recorded_holder(self._folder)
                # The least patience covers a record that its holder is about to rewrite.
                patience = max(wait_s, 0.1 if record.get("purpose") else HANDOVER_S)
                if now() - started >= patience and (ahead or holder(self.key) is not None):
                    raise _busy(name, record)
                deadline.check(f"Waiting for {name}")
                time.sleep(0.005 if now() - started < 1 else 0.02)
        finally:
            ticket.unlink(missing_ok=True)

    def announce(self, purpose: str | None) -> None:
        """Tell contenders why we have it. None says that we will hand it over."""
        purpose = purpose and purpose[:80]
        if self._record.get("purpose", "") != purpose:
            self._record["purpose"] = purpose
            with contextlib.suppress(OSError):
                os.lseek(self._descriptors[1], 0, os.SEEK_SET)
                os.write(
                    self._descriptors[1], json.dumps(self._record).encode().ljust(_RECORD_BYTES)
                )

    def wanted(self) -> bool:
        with contextlib.suppress(OSError):
            return bool(_waiters(self._folder))
        return True  # the folder is gone, and with it our claim

    def release(self) -> None:
        if len(self._descriptors) > 1:
            self.announce(None)
        while self._descriptors:
            os.close(self._descriptors.pop())


def _busy(name: str, record: dict[str, Any]) -> HilError:
    who = (
        f"process {record.get('pid')} of {record.get('user')} in {record.get('project')}, "
        f"for {record.get('purpose') or 'closing it'}, since {record.get('held_since')}"
    )
    return HilError(
        "device_busy",
        f"{name} is held by {who if record else 'another process'}.",
        ["Someone else is using it: wait and try again, or ask them to finish."],
        holder=record,
        held_since=record.get("held_since"),
    )
