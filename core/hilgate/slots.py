"""One configured device in this process: its lease, its connection and what keeps it open."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from hilgate.capture import Capture
from hilgate.config import Config, Entry
from hilgate.deadline import Deadline, now
from hilgate.drivers import Action, Borrowed, Driver, current_action
from hilgate.leases import Lease
from hilgate.streams import Stream

if TYPE_CHECKING:
    from hilgate.call import Call
    from hilgate.guard import Session
    from hilgate.pool import Pool, Reservation


class Slot:
    """Also the `Host` that the device's driver sees."""

    def __init__(self, entry: Entry, config: Config, pool: Pool, carried_by: Slot | None) -> None:
        self.entry, self.name = entry, entry.name
        self.workspace, self.state_dir = config.workspace, config.state_dir
        self.idle_limit_s = config.file.lease_idle_s
        self.carried_by = carried_by
        shared = carried_by if entry.driver.uses_carrier_link else None
        self.lock: threading.RLock = shared.lock if shared else threading.RLock()
        self._receive_lock = shared.lock if shared else threading.RLock()
        self._pool = pool
        self.driver = entry.driver(entry.settings, self)
        self.is_open = False
        self.leases: list[Lease] = []
        self.capture: Capture | None = None
        self.session: Session | None = None
        self.session_ended: str | None = None  # why, if its owner did not end it
        self.reservation: Reservation | None = None
        self.holds: list[str] = []
        self.users: set[Call] = set()  # have a handle on it
        self.claims: set[Call] = set()  # have also needed its lease
        self.riders: set[Slot] = set()
        self.last_used = now()

    @property
    def purpose(self) -> str | None:
        """What needs the lease now. None means that the device is at most warm."""
        if self.reservation and self.reservation.taken:
            return f"run {self.reservation.label}"
        if self.session:
            return "a session"
        claims, riders = tuple(self.claims), tuple(self.riders)
        needs = [*self.holds, *(call.name for call in claims), *(rider.name for rider in riders)]
        return needs[0] if needs else None

    @property
    def is_warm(self) -> bool:
        usable = self.is_open and not ((capture := self.capture) and capture.failure)
        return usable and now() - self.last_used < self.entry.settings.keep_warm_s

    def locked(self, deadline: Deadline) -> contextlib.AbstractContextManager[None]:
        return deadline.holding(self.lock, f"Waiting for another call on {self.name}")

    def claim(self, call: Call) -> None:
        """Keep it leased and open until the call ends. The caller holds `lock`."""
        if call.root.ended:  # nothing would ever take the claim back
            raise RuntimeError(f"{self.name} was used after its call had ended")
        call.root.slots.add(self)
        self.claims.add(call.root)

    @contextlib.contextmanager
    def acting(
        self, deadline: Deadline, warnings: list[str], stimulus: bool = False
    ) -> Iterator[None]:
        deadline = deadline.within(self.entry.settings.timeout_s)
        token = current_action.set(Action(deadline, warnings, stimulus))
        try:
            yield
        finally:
            current_action.reset(token)

    def lease(self, call: Call) -> None:
        self._pool.lease([self], call)

    def admit_effect(self, call: Call) -> None:
        self._pool.admit_effect(self, call)

    def open(self, call: Call) -> None:
        """Lease and connect. The caller holds `lock`."""
        if not (self.is_open and call.root in self.claims):
            self.lease(call)
        self.borrow(call, for_run=False)
        if self.is_open:
            return
        if carrier := self.carried_by:
            with carrier.locked(call.deadline):
                carrier.open(call)
        try:
            with self.acting(call.deadline, call.warnings):
                self.driver.open()
            if isinstance(self.driver, Stream):
                self.capture = Capture(
                    self.name, self.driver, call.workspace, self.state_dir, self._receive_lock
                )
                self.capture.start()
                call.on_capture(self.name, self.capture)
            self.is_open = True
        except BaseException:
            self._close()
            raise

    def borrow(self, call: Call, for_run: bool) -> None:
        if not isinstance(self.driver, Borrowed):
            return
        with self.locked(call.deadline):
            if self.is_open:
                return
            token = current_action.set(Action(call.deadline, call.warnings, False))
            try:
                self.driver.borrow(call.wait_s, for_run)
            except BaseException:
                self._close()
                raise
            finally:
                current_action.reset(token)
            self.is_open = True

    def disconnect(self) -> None:
        """Close the connection and keep the lease. The caller holds `lock`."""
        if self.is_open:
            self._close()

    def _close(self) -> None:
        # A close that fails must not keep the lease for ever; the next open reports what is left.
        self.is_open = False
        try:
            with contextlib.suppress(Exception):
                if self.capture:
                    self.capture.stop()
        finally:
            self.capture = None
            with self.acting(Deadline(), []), contextlib.suppress(Exception):
                self.driver.close()

    @property
    def carrier(self) -> Driver:
        if self.carried_by is None or not self.carried_by.is_open:
            raise ConnectionError("the device that it is reached through is closed")
        return self.carried_by.driver

    @property
    def listening(self) -> bool:
        return bool(self._captures([self.name]))

    def _captures(self, boards: Sequence[str]) -> list[Capture]:
        return [
            capture
            for slot in self._pool.slots()
            if (capture := slot.capture)
            and (not boards or slot.entry.settings.debugger in (None, *boards))
        ]

    @contextlib.contextmanager
    def restarting(self, label: str, boards: Sequence[str] | None = None) -> Iterator[None]:
        boards = [self.name] if boards is None else boards
        captures = self._captures(boards)
        for capture in captures:
            capture.expect_drop(ongoing=True)
        try:
            yield
        finally:
            # Also after a failure: the board may have restarted all the same.
            captures += [c for c in self._captures(boards) if c not in captures]
            if settle_s := max((capture.settle_s for capture in captures), default=0.0):
                time.sleep(settle_s)
            for capture in captures:
                capture.expect_drop(ongoing=False)
                capture.note("mark", label.encode())
            self._pool.last_stimulus = now()

    def sent(self, data: bytes) -> None:
        if self.capture:
            self.capture.note("tx", data)
        if current_action.get().stimulus:
            self._pool.last_stimulus = now()

    def lost(self, reason: str) -> None:
        if self.capture:
            self.capture.note("lost", reason.encode(errors="replace"))
