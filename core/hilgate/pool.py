"""Which devices this process holds, for whom, and when it lets go of them."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import attrs

from hilgate.config import Config, Entry
from hilgate.deadline import now
from hilgate.drivers import Borrowed, Driver
from hilgate.leases import FOLDER, Lease, Loan
from hilgate.results import HilError
from hilgate.slots import Slot
from hilgate.streams import Stream

if TYPE_CHECKING:
    from hilgate.call import Call

WARM_POLL_S = 0.02
IDLE_POLL_S = 0.5


@attrs.define(eq=False)
class Reservation:
    """Devices that are held together: for one call or, with no `owner`, for every call."""

    label: str
    owner: Call | None
    _slots: list[Slot]
    _pool: Pool
    taken: bool = False

    @property
    def devices(self) -> list[str]:
        return [slot.name for slot in self._slots]

    def release(self) -> None:
        for slot in self._slots:
            if slot.reservation is self:
                slot.reservation = None
        if self._pool.run is self:
            self._pool.run = None
        self._pool.settle(self._slots)


class Pool:
    def __init__(self, end_session: Callable[[Slot], None]) -> None:
        self.run: Reservation | None = None
        self.last_stimulus: float | None = None
        self._end_session = end_session
        self._slots: dict[str, Slot] = {}
        self._lock = threading.RLock()  # never held while waiting for anything else
        self._leasing: dict[str, threading.RLock] = {}
        self._keeper: threading.Thread | None = None
        self._changed = threading.Event()
        self._watching = False
        self._closed = False

    def slots(self) -> list[Slot]:
        return list(self._slots.values())

    def use(self, entry: Entry, config: Config, call: Call) -> Slot:
        """The device's slot, which stays as it is until `call`'s outermost call ends."""
        slot = self._slots.get(entry.name)
        if slot and call.root in slot.users:
            return slot
        carrier = entry.settings.carrier()
        carried_by = self.use(config.select(Driver, carrier), config, call) if carrier else None
        if slot and (slot.entry != entry or slot.carried_by is not carried_by):
            self._retire(slot)
        with self._lock:
            slot = self._slots.get(entry.name) or Slot(entry, config, self, carried_by)
            self._slots[entry.name] = slot
            self.join(slot, call)
            return slot

    def join(self, slot: Slot, call: Call) -> None:
        with self._lock:
            if self._closed and not call.housekeeping:
                raise HilError("bench_closed", "This bench is closed.", ["Open a new one."])
            _refuse_stranger(slot, call)
            call.root.slots.add(slot)
            slot.users.add(call.root)

    def admit_effect(self, slot: Slot, call: Call) -> None:
        """Refuse if a run has taken the device since the call joined it, or the lease is void."""
        if (reservation := slot.reservation) and reservation.taken:
            _refuse_stranger(slot, call)
        if not all(lease.stands() for each in _with_carriers(slot) for lease in each.leases):
            summary = f"The lease of {slot.name} was deleted, so another process may have it."
            hint = f"Something emptied {FOLDER}: stop the session or run, and start again."
            raise HilError("lease_lost", summary, [hint])

    def _retire(self, slot: Slot) -> None:
        """Forget a slot whose settings have changed, unless something still needs it."""
        self._close_if_unneeded(slot)
        with self._lock:
            unused = not (slot.users or slot.reservation or slot.leases)
            if unused and self._slots.get(slot.name) is slot:
                del self._slots[slot.name]

    def leave(self, call: Call) -> None:
        with self._lock:
            call.ended = True
            for slot in call.slots:
                slot.users.discard(call)
                slot.claims.discard(call)
                if slot.reservation and slot.reservation.owner is call:
                    slot.reservation = None  # nobody else could release it
                if not call.housekeeping:
                    slot.last_used = now()
        self.settle(call.slots)

    def reserve(self, slots: Sequence[Slot], call: Call, label: str, lasting: bool) -> Reservation:
        reservation = Reservation(label, None if lasting else call.root, list(slots), self)
        with self._lock:
            if running := self.run or next((s.reservation for s in slots if s.reservation), None):
                summary = f"The run {running.label} is still open."
                raise HilError("run_already_active", summary, ["Stop it, or wait for its end."])
            for slot in () if lasting else slots:
                _refuse_if_being_read(slot, call)
            for slot in slots:
                slot.reservation = reservation
            self.run = reservation if lasting else None
        try:
            self._lease_for_run(slots, call)
        except BaseException:
            reservation.release()
            raise
        reservation.taken = True
        for slot in slots:
            self._announce(slot)
        return reservation

    def hold(self, slots: Sequence[Slot], call: Call, label: str) -> Callable[[], None]:
        def release() -> None:
            for slot in slots:
                with contextlib.suppress(ValueError):  # closing the bench has ended it
                    slot.holds.remove(label)
            self.settle(slots)

        self._lease_for_run(slots, call)
        for slot in slots:
            slot.holds.append(label)
            self._announce(slot)
        return release

    def _lease_for_run(self, slots: Sequence[Slot], call: Call) -> None:
        self.lease(slots, call)
        wanted = {each for slot in slots for each in _with_carriers(slot)}
        for slot in sorted(wanted, key=lambda slot: [lease.key for lease in slot.leases]):
            slot.borrow(call, for_run=True)

    def lease(self, slots: Iterable[Slot], call: Call) -> None:
        """Lease these and their carriers, or none of them that we did not have."""
        wanted = list(dict.fromkeys(each for slot in slots for each in _with_carriers(slot)))
        unclaimed = [slot for slot in wanted if call.root not in slot.claims]
        keys = [(key, slot) for slot in wanted for key in self._keys(slot, call)]
        give_up_at = now() + call.wait_s
        try:
            # Everyone claims keys in the same order, and hands over warm ones that are not yet
            # claimed. So two runs cannot each wait for the other.
            for key, slot in sorted(keys, key=lambda pair: pair[0]):
                with slot.locked(call.deadline):
                    slot.claim(call)
                self._take(key, slot, call, max(0.0, give_up_at - now()))
                self._announce(slot)
        except BaseException:
            for slot in unclaimed:
                slot.claims.discard(call.root)
            self.settle(unclaimed)
            raise
        for slot in wanted:
            if slot.carried_by:
                slot.carried_by.riders.add(slot)

    def _keys(self, slot: Slot, call: Call) -> list[str]:
        run = self.run
        in_use = slot.session or slot.riders or call.housekeeping
        if run and not in_use and not any(slot in _with_carriers(s) for s in run._slots):
            raise HilError(
                "undeclared_device",
                f"{slot.name} is not in the open run, which declared {', '.join(run.devices)}.",
                ["Stop the run, and start one that declares it."],
            )
        resource = slot.entry.settings.resource_id
        shared = [f"resource:{resource}"] if resource else []
        known = [lease.key for lease in tuple(slot.leases) if lease.key not in shared]
        with slot.acting(call.deadline, call.warnings):
            return [*(known or [slot.driver.identity()]), *shared]

    def _take(self, key: str, slot: Slot, call: Call, wait_s: float) -> None:
        turn = self._leasing.setdefault(key, threading.RLock())
        with call.deadline.holding(turn, f"Waiting for {slot.name}"):
            with self._lock:
                ours = {s: each for s in self.slots() for each in s.leases if each.key == key}
                if slot in ours:
                    return
                if ours and key.startswith("resource:"):
                    slot.leases.append(next(iter(ours.values())))
                    return
            for other in ours:
                if not self._close_if_unneeded(other):
                    raise _busy_here(other, f"{slot.name} is the same hardware as {other.name}. ")
            lease, outermost = Lease(key, slot.workspace), _with_carriers(slot)[-1].driver
            if isinstance(outermost, Borrowed) and not key.startswith("resource:"):
                lease = Loan(key, slot.workspace, outermost)
            lease.acquire(slot.name, slot.purpose or call.name, wait_s, call.deadline)
            slot.leases.append(lease)
        with self._lock:
            if self._keeper is None:
                self._keeper = threading.Thread(target=self._keep, name="keeper", daemon=True)
                self._keeper.start()

    def _sharing(self, lease: Lease) -> list[Slot]:
        return [slot for slot in self.slots() if lease in slot.leases]

    def _announce(self, slot: Slot) -> None:
        with self._lock:
            for lease in slot.leases:
                lease.announce(next(filter(None, (s.purpose for s in self._sharing(lease))), None))

    def _drop_leases(self, slot: Slot) -> None:
        with self._lock:
            leases, slot.leases = slot.leases, []
            for lease in leases:
                if others := self._sharing(lease):
                    self._announce(others[0])
                else:
                    lease.release()
            if slot.carried_by:
                slot.carried_by.riders.discard(slot)
                self._announce(slot.carried_by)

    def _close_if_unneeded(self, slot: Slot) -> bool:
        # Whoever takes the lock meanwhile may keep it for a whole flash, or wait for us.
        while slot.purpose is None:
            if slot.lock.acquire(timeout=WARM_POLL_S):
                try:
                    if slot.purpose is not None:
                        return False
                    slot.disconnect()
                    self._drop_leases(slot)
                finally:
                    slot.lock.release()
                self.settle([slot.carried_by] if slot.carried_by else [])
                return True
        return False

    def settle(self, slots: Iterable[Slot]) -> None:
        """Close what nothing needs and nothing keeps warm."""
        for slot in slots:
            if slot.purpose is None and slot.leases:
                if self._closed or not slot.is_warm or any(each.wanted() for each in slot.leases):
                    self._close_if_unneeded(slot)
                elif threading.current_thread() is not self._keeper and not self._watching:
                    self._changed.set()
            elif _unread(slot):
                with slot.lock:
                    if _unread(slot):
                        slot.disconnect()
            self._announce(slot)

    def _keep(self) -> None:
        """Hand warm devices over, and end what was left idle. Ends with the last lease."""
        while True:
            with self._lock:
                held = [slot for slot in self.slots() if slot.leases]
                if not held:
                    self._keeper, self._watching = None, False
                    return
            self._changed.clear()
            with contextlib.suppress(Exception):  # without this thread, nothing is handed over
                self._expire(held)
                self.settle(slot for slot in held if slot.purpose is None)
            # Also while calls follow each other, or the end of each one would have to wake us.
            self._watching = any(
                slot.leases and (slot.purpose is None or now() - slot.last_used < WARM_POLL_S)
                for slot in held
            )
            self._changed.wait(WARM_POLL_S if self._watching else IDLE_POLL_S)

    def _expire(self, held: Sequence[Slot]) -> None:
        def idle(slots: Iterable[Slot]) -> bool:
            return all(
                now() - slot.last_used > slot.idle_limit_s
                and all(user.housekeeping for user in tuple(slot.users))
                for slot in slots
            )

        if (run := self.run) and idle(run._slots):
            run.release()
        for slot in held:
            if slot.session and not slot.reservation and idle([slot]):
                slot.session_ended = f"it was idle for {slot.idle_limit_s:g} s (lease_idle_s)"
                with contextlib.suppress(Exception):
                    self._end_session(slot)

    def close(self) -> None:
        self._closed = True
        for slot in self.slots():
            if slot.session:
                with contextlib.suppress(Exception):
                    self._end_session(slot)
        if self.run:
            self.run.release()
        for slot in self.slots():
            slot.holds.clear()
        self.settle(self.slots())
        self._changed.set()


def _with_carriers(slot: Slot) -> list[Slot]:
    return [slot, *_with_carriers(slot.carried_by)] if slot.carried_by else [slot]


def _unread(slot: Slot) -> bool:
    """Whether it is held and open, but nobody will read what it captures."""
    needed = slot.session or slot.claims or slot.riders
    return isinstance(slot.driver, Stream) and slot.is_open and not needed


def _refuse_stranger(slot: Slot, call: Call) -> None:
    owner = (reservation := slot.reservation) and reservation.owner
    if owner and owner is not call.root and not call.housekeeping:
        raise _busy_here(slot)


def _refuse_if_being_read(slot: Slot, call: Call) -> None:
    """A call that waits on a session would take output from under a run's verdicts."""
    for user in slot.users - {call.root} if slot.session else ():
        if not user.housekeeping:
            raise _busy_here(slot, f"{user.name} is still under way. ")


def _busy_here(slot: Slot, lead: str = "") -> HilError:
    return HilError(
        "device_busy",
        f"{lead}This process is using {slot.name}, for {slot.purpose or 'a run'}.",
        ["Wait for that to end, or stop it."],
        holder={"device": slot.name, "purpose": slot.purpose},
    )
