"""One holder per physical device on this machine. The system's file lock ends with its process."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any, BinaryIO, cast

from hilgate.deadline import Deadline, now
from hilgate.drivers import Borrowed
from hilgate.files import NO_SURPRISES, draft_of
from hilgate.locations import user_name
from hilgate.results import HilError

# Not taken from TMPDIR or HOME: every user and every agent host must arrive at the same folder.
if sys.platform == "win32":
    FOLDER = Path("C:/ProgramData/hilgate/leases")
else:
    FOLDER = Path("/tmp/hilgate-leases")

HANDOVER_S = 10.0  # how long a holder that only keeps a device warm may take to close it
TICKET_LIFE_S = 1.0  # a waiter that stops touching its ticket has died
_RECORD_BYTES = 4096


def _folder(key: str) -> Path:
    return FOLDER / hashlib.sha256(os.fsencode(key)).hexdigest()[:24]


def _open(path: Path, mode: str) -> BinaryIO:
    def plainly(name: str, flags: int) -> int:
        return os.open(name, flags | NO_SURPRISES, 0o666)

    return cast(BinaryIO, open(path, mode, 0, opener=plainly))


def _share_folder(folder: Path) -> None:
    """Make it for every user. It gets its name last, so nobody meets it as our umask left it."""
    if not folder.is_dir():
        draft = draft_of(folder)
        draft.mkdir(parents=True)
        draft.chmod(0o777)
        try:
            draft.rename(folder)
        except OSError:  # someone else was first
            draft.rmdir()
    if folder.is_symlink():
        raise PermissionError(f"{folder} is a link")


def _share_file(path: Path) -> BinaryIO:
    """Open a file that any user may have made, or make it for all of them in the same way."""
    if not os.path.lexists(path):
        draft = draft_of(path)
        try:
            with _open(draft, "xb") as file:
                os.chmod(file.fileno() if os.chmod in os.supports_fd else draft, 0o666)
            with contextlib.suppress(FileExistsError):
                os.link(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    return _open(path, "r+b")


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
    with (
        contextlib.suppress(OSError, ValueError, TypeError, RecursionError),
        _open(folder / "holder", "rb") as file,
    ):
        return dict(json.loads(file.read(_RECORD_BYTES)))
    return {}


def holder(key: str) -> dict[str, Any] | None:
    """Who has the device now, if anyone. Its `purpose` is None while it is only kept warm."""
    from filelock import lock_descriptor

    with contextlib.suppress(FileNotFoundError), _open(_folder(key) / "lock", "r+b") as lock:
        if not lock_descriptor(lock.fileno(), blocking=False):
            return _recorded_holder(_folder(key))
    return None


class Lease:
    """Its files last only as long as it does, so the folder does not grow with every device."""

    def __init__(self, key: str, project: Path) -> None:
        self.key = key
        self._folder = _folder(key)
        self._lock_path = self._folder / "lock"
        self._project = project
        self._lock: BinaryIO | None = None
        self._notice: BinaryIO | None = None
        self._record: dict[str, Any] = {}

    @property
    def hardware(self) -> str:
        return self.key

    def acquire(self, name: str, purpose: str, wait_s: float, deadline: Deadline) -> None:
        """Take the device, first come first served, or raise `device_busy`."""
        self._record = {
            "pid": os.getpid(),
            "user": user_name(),
            "project": str(self._project)[-120:],
        }
        try:
            self._queue(name, wait_s, deadline)
            with contextlib.suppress(OSError):
                os.unlink(self._folder / "holder")
            self._notice = _share_file(self._folder / "holder")
            self._record["held_since"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            self.announce(purpose)
        except OSError as error:
            self.release()
            hint = f"{FOLDER} must be a folder that every user of the bench can write: fix it."
            raise HilError("lease_unavailable", f"Cannot lease {name}: {error}.", [hint]) from None
        except BaseException:
            self.release()
            raise

    def _queue(self, name: str, wait_s: float, deadline: Deadline) -> None:
        ticket = self._folder / f"wait-{time.time_ns():020}-{os.getpid()}"
        started = now()
        try:
            while True:
                try:
                    _share_folder(FOLDER)
                    _share_folder(self._folder)
                    ahead = [other for other in _waiters(self._folder) if other < ticket.name]
                    if not ahead and self._try_lock():
                        return
                    ticket.touch()
                except FileNotFoundError:  # its last holder has just removed the folder
                    if now() - started > wait_s + HANDOVER_S:
                        raise
                else:
                    record = _recorded_holder(self._folder)
                    # The least patience covers a record that its holder is about to rewrite.
                    patience = max(wait_s, 0.1 if record.get("purpose") else HANDOVER_S)
                    if now() - started >= patience and (ahead or holder(self.key) is not None):
                        raise _busy(name, record)
                deadline.check(f"Waiting for {name}")
                time.sleep(0.005 if now() - started < 1 else 0.02)
        finally:
            ticket.unlink(missing_ok=True)

    def _try_lock(self) -> bool:
        from filelock import lock_descriptor

        lock = _share_file(self._lock_path)
        self._lock = lock if lock_descriptor(lock.fileno(), blocking=False) else None
        if self.stands():
            return True
        self._lock = None
        lock.close()
        return False

    def stands(self) -> bool:
        """A lock on a file that has been deleted keeps nobody off."""
        with contextlib.suppress(OSError, ValueError):
            if lock := self._lock:
                return os.path.samestat(os.fstat(lock.fileno()), os.stat(self._lock_path))
        return False

    def announce(self, purpose: str | None) -> None:
        """Tell contenders why we have it. None says that we will hand it over."""
        purpose = purpose and purpose[:80]
        if self._notice and self._record.get("purpose", "") != purpose:
            self._record["purpose"] = purpose
            with contextlib.suppress(OSError):
                self._notice.seek(0)
                self._notice.write(json.dumps(self._record).encode().ljust(_RECORD_BYTES))

    def wanted(self) -> bool:
        with contextlib.suppress(OSError):
            return not self.stands() or bool(_waiters(self._folder))
        return True

    def release(self) -> None:
        if self._record.get("pid") == os.getpid() and self.stands():  # not in a forked child
            self.announce(None)
            with contextlib.suppress(OSError):  # waiters keep the folder; Windows keeps it all
                (self._folder / "holder").unlink(missing_ok=True)
                self._lock_path.unlink()
                self._folder.rmdir()
        for file in filter(None, (self._notice, self._lock)):
            file.close()
        self._notice = self._lock = None


class Loan(Lease):
    """In place of a lease, on what is borrowed and on all that it carries."""

    def __init__(self, key: str, project: Path, borrowed: Borrowed) -> None:
        super().__init__(key, project)
        self._borrowed = borrowed

    @property
    def hardware(self) -> str:
        return f"{self.key} on {self._borrowed.lent}"

    def acquire(self, name: str, purpose: str, wait_s: float, deadline: Deadline) -> None:
        pass

    def announce(self, purpose: str | None) -> None:
        pass

    def stands(self) -> bool:
        return True  # the backend knows better why it was taken back

    def wanted(self) -> bool:
        return self._borrowed.lent is None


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
