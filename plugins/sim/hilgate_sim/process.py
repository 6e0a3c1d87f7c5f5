"""Finding, starting and stopping the process of a board, which is known by its folder."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from filelock import lock_descriptor

from hilgate_sdk import Deadline, HilError, LinkLost
from hilgate_sdk.processes import python_command
from hilgate_sim.board.protocol import ADDRESS_FILE, RUNNING_LOCK
from hilgate_sim.link import Link

IDLE_S = 600.0
POLL_S = 0.002
LOG = "board.log"
if sys.platform == "win32":
    DETACHED = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
else:
    DETACHED = 0


def find(folder: Path, deadline: Deadline) -> Link | None:
    """Connect to the board if it is running."""
    if not folder.is_dir():
        return None
    with _turn(folder, deadline):
        return _connect(folder, deadline)


def reach(
    folder: Path,
    deadline: Deadline,
    *,
    idle_s: float = IDLE_S,
    latency_s: float = 0.0,
    uart_delay_s: float = 0.0,
) -> Link:
    """Connect to the board, starting it with these settings if need be."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _turn(folder, deadline):
        if link := _connect(folder, deadline):
            return link
        _start(folder, deadline, [idle_s, latency_s, uart_delay_s])
        if link := _connect(folder, deadline):
            return link
    raise _failed(folder)


def stop(folder: Path, deadline: Deadline) -> bool:
    """Returns whether it was running. Its flash stays."""
    if not folder.is_dir():
        return False
    with _turn(folder, deadline):
        if link := _connect(folder, deadline):
            with contextlib.closing(link):
                link.request(deadline, "tie")
        while _running(folder):
            _pause(deadline)
    return link is not None


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _turn(folder: Path, deadline: Deadline) -> Iterator[None]:
    """Keep out other callers, so that two never start a board each."""
    with _opened(folder / "turn.lock") as descriptor:
        while not lock_descriptor(descriptor, blocking=False):
            _pause(deadline)
        yield


def _running(folder: Path) -> bool:
    with _opened(folder / RUNNING_LOCK) as descriptor:
        return not lock_descriptor(descriptor, blocking=False)


def _connect(folder: Path, deadline: Deadline) -> Link | None:
    # The lock decides, as the port of a board that has ended may be anybody's by now.
    while _running(folder):
        try:
            address = json.loads((folder / ADDRESS_FILE).read_bytes())
            return Link(address["port"], address["key"], deadline)
        except (OSError, LinkLost):  # it is on its way up or down
            _pause(deadline)
    return None


def _start(folder: Path, deadline: Deadline, settings: list[float]) -> None:
    (folder / ADDRESS_FILE).unlink(missing_ok=True)
    with (folder / LOG).open("wb") as log:
        board = subprocess.Popen(
            [*python_command("hilgate_sim.board"), folder, *map(str, settings)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=folder,
            start_new_session=True,
            creationflags=DETACHED,
        )
    reaper = threading.Thread(target=board.wait, name="simulated board", daemon=True)
    reaper.start()
    try:
        while reaper.is_alive() and not (folder / ADDRESS_FILE).exists():
            _pause(deadline)
    except BaseException:
        board.kill()
        raise


def _pause(deadline: Deadline) -> None:
    deadline.check("Waiting for the simulated board")
    deadline.cancel.wait(POLL_S)


def _failed(folder: Path) -> HilError:
    last_words = (folder / LOG).read_text(errors="replace").strip().rpartition("\n")[2]
    summary = f"The simulated board did not start: {last_words or 'it gave no reason'}"
    return HilError("simulator_failed", summary, [f"Its output is in {folder / LOG}: read it."])
