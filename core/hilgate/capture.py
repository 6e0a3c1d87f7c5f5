"""Recording a port or bus from the moment that it opens, whether or not anyone reads."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import threading
from collections.abc import Sequence
from pathlib import Path

from hilgate.deadline import now
from hilgate.files import unique_name
from hilgate.journal import FORMAT_VERSION, Event, Journal, Kind, log_line
from hilgate.results import HilError
from hilgate.streams import Stream
from hilgate.workspace import OUTPUT, Workspace

WAIT_S = 0.05
REOPEN_S = 10.0  # how long a port may stay away after a reset or flash of ours
DRAIN_S = 0.25  # a bus that never falls silent must not hold up a mark


class Capture:
    """Verdicts read the private `journal`. The log in the workspace is a copy, as evidence."""

    def __init__(
        self, name: str, stream: Stream, workspace: Workspace, spool: Path, lock: threading.RLock
    ) -> None:
        self._stream = stream
        self._lock = lock  # held from reading to recording, so that nothing slips past a mark
        self.lost_bytes = 0  # past the capture limit
        self.loss: str | None = None  # why data first went missing
        self.failure: str | None = None  # why the device is gone
        self.down = False
        self._digest = hashlib.sha256()
        self._may_drop_until = 0.0
        self._stopping = threading.Event()
        self._waiting = threading.Lock()
        self._thread = threading.Thread(target=self._pump, name=f"capture {name}", daemon=True)
        header = {"format": FORMAT_VERSION, "device": name, "kind": stream.kind, "opened": now()}
        try:
            with contextlib.ExitStack() as undo:
                spool.mkdir(parents=True, exist_ok=True)
                self.journal = undo.enter_context(contextlib.closing(Journal(spool)))
                self._log, self.log_path = workspace.create(
                    f"{OUTPUT}/logs/{unique_name(name)}.jsonl"
                )
                undo.callback(self._log.close)
                self._copy(json.dumps(header) + "\n")
                undo.pop_all()
        except OSError as error:
            hint = "The disk is full or a folder is read-only: fix that, then try again."
            raise HilError("io_error", f"{name} cannot be recorded: {error}.", [hint]) from None

    @property
    def log_sha256(self) -> str:
        """The hash of the log as we wrote it so far."""
        return self._digest.hexdigest()

    @property
    def settle_s(self) -> float:
        chosen = self._stream.config.settle_ms
        return (self._stream.settle_ms if chosen is None else chosen) / 1000

    def start(self) -> None:
        self._thread.start()

    def sync(self) -> None:
        """Record all that the host has received by now."""
        with self._lock:
            end = now() + DRAIN_S
            while self._receive() and now() < end:
                pass

    def catch_up(self) -> None:
        """`sync`, and wait for what is still crossing a network. Use it to judge silence."""
        with self._lock:
            if not (self.failure or self.down):
                try:
                    self._stream.catch_up()
                except Exception as error:
                    self._fail(_reason(error))
            self.sync()

    def note(self, kind: Kind, data: bytes) -> None:
        """Record an event after all that came before it."""
        with self._lock:
            if kind == "lost":
                self.loss = self.loss or data.decode()
            elif kind == "mark":
                self.catch_up()
            else:
                self.sync()
            self._record([(kind, now(), data)])

    def expect_drop(self, ongoing: bool) -> None:
        self._may_drop_until = math.inf if ongoing else now() + REOPEN_S

    def stop(self) -> None:
        self._stopping.set()
        with contextlib.suppress(Exception):
            self._stream.wake()
        # A wait that is still under way would keep the device open after it is closed.
        with self._waiting, self._lock:
            if self._thread.ident:
                self.sync()
            self.failure = self.failure or "its session was closed"
            with contextlib.suppress(OSError):
                self._log.close()
            self.journal.close()

    def _pump(self) -> None:
        while not self._stopping.is_set() and not self.failure:
            with self._lock:
                if self.down and not self.failure:
                    self._reopen()
                received = self._receive()
            if self.down:
                self._stopping.wait(WAIT_S)
            elif not received:
                self._wait()

    def _wait(self) -> None:
        with self._waiting:
            try:
                if not self._stopping.is_set():
                    self._stream.wait(WAIT_S)
            except Exception:  # the next read names the fault
                self._stopping.wait(WAIT_S)

    def _receive(self) -> bool:
        if self.failure or self.down:
            return False
        try:
            arrivals: list[Event] = [("rx", time, data) for time, data in self._stream.receive()]
        except Exception as error:
            if self._stream.reopens and now() < self._may_drop_until:
                self.down = True
                self._record([("down", now(), _reason(error))])
            else:
                self._fail(_reason(error))
            return False
        if self.journal.end.record < self._stream.config.max_capture_mb * (1 << 20):
            self._record(arrivals)
        elif arrivals:
            if not self.lost_bytes:
                limit = self._stream.config.max_capture_mb
                self.note("lost", f"the capture is full (max_capture_mb: {limit:g})".encode())
            self.lost_bytes += sum(len(data) for _, _, data in arrivals)
        return bool(arrivals)

    def _reopen(self) -> None:
        try:
            self._stream.close()
            self._stream.open()
        except Exception as error:
            if now() >= self._may_drop_until:
                self._fail(b"it did not come back after the reset: " + _reason(error))
        else:
            self.down = False
            self._record([("up", now(), b"reopened")])

    def _fail(self, reason: bytes) -> None:
        self._record([("gone", now(), reason)])
        self.failure = reason.decode()

    def _record(self, events: Sequence[Event]) -> None:
        if events and not self.failure:
            try:
                self._copy("".join(map(log_line, events)))  # before a verdict can cite it
                self.journal.append(events)
            except Exception as error:  # data that is dropped quietly could pass for silence
                self.failure = f"its capture cannot be stored: {_reason(error).decode()}"
                with contextlib.suppress(OSError):
                    self.journal.append([("gone", now(), self.failure.encode())])

    def _copy(self, text: str) -> None:
        data = text.encode()
        self._log.write(data)
        self._log.flush()
        self._digest.update(data)


def _reason(error: Exception) -> bytes:
    return (str(error) or type(error).__name__).encode(errors="replace")
