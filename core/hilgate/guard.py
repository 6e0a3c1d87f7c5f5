"""The only way from an operation to a driver: permit, lease, audit, then act within a deadline."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from hilgate.capture import Capture
from hilgate.drivers import Driver, Rule, rules
from hilgate.results import Declined, HilError, LinkLost
from hilgate.slots import Slot
from hilgate.streams import Stream

if TYPE_CHECKING:
    from hilgate.call import Call

D = TypeVar("D", bound=Driver, covariant=True)
Ability = TypeVar("Ability")
S = TypeVar("S", bound="Session")


class Session:
    """What an operation keeps between calls. It holds its device open and leased."""

    def check(self, device: Device[Any]) -> None:
        """Raise if something has happened that must fail a run, such as lost data."""

    def close(self, device: Device[Any]) -> None:
        """Take back what the session did to the board. Called once, however it ends."""


class Device(Generic[D]):
    """One call's handle on a device. Taking it touches nothing."""

    def __init__(self, slot: Slot, call: Call) -> None:
        self._slot, self._call = slot, call
        self.name, self.plugin = slot.name, slot.entry.plugin
        self.kind = slot.entry.driver.kind
        self.config = slot.entry.settings

    @property
    def driver(self) -> D:
        """The methods that carry a rule, each behind the gate."""
        return cast(D, _Guarded(self))

    def supports(self, ability: type) -> bool:
        return issubclass(self._slot.entry.driver, ability)

    def able(self, ability: type[Ability]) -> Ability:
        """`driver`, as one that has this optional ability. Raises `not_supported`."""
        if not self.supports(ability):
            raise HilError(
                "not_supported",
                f"{self.name} cannot do this: the backend {self.plugin} lacks {ability.__name__}.",
                ["Configure the device with a backend that has it."],
            )
        return cast(Ability, self.driver)

    @property
    def identity(self) -> str:
        """The key of its lease."""
        with self._slot.acting(self._call.deadline, self._call.warnings):
            return self._slot.driver.identity()

    @property
    def is_open(self) -> bool:
        return self._slot.is_open

    @property
    def capture(self) -> Capture:
        """The capture of a port or bus, which this opens if need be."""
        if self._slot.session is None:
            self.connect()
        return cast(Capture, self._slot.capture)

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep other calls off the device across several actions."""
        with self._slot.locked(self._call.deadline):
            yield

    def connect(self) -> None:
        """Lease and open it now, as its first action would."""
        with self.exclusive():
            self._open()

    def disconnect(self) -> None:
        """Lease it for this call with no connection open, here or in any other process."""
        slot = self._slot
        with self.exclusive():
            if slot.session or any(rider.is_open for rider in tuple(slot.riders)):
                summary = f"{self.name} is in a session, which needs its connection."
                raise HilError("device_busy", summary, ["Stop the session first."])
            slot.lease(self._call)
            slot.disconnect()

    def require(self, *permissions: str) -> None:
        """Refuse now what the actions under these permissions would refuse later."""
        self._mention_old_settings()
        declared = [rule for rule in rules(self._slot.entry.driver).values() if rule.permission]
        for permission in permissions:
            # Only what blocks every action under it: the rest is for each action to refuse.
            blockers = [set(r.blocked_by) for r in declared if r.permission == permission]
            self._permit(permission, set.intersection(*blockers) if blockers else ())

    def allows(self, permission: str) -> bool:
        try:
            self.require(permission)
        except HilError:
            return False
        return True

    def session(self, kind: type[S]) -> S | None:
        session = self._slot.session
        return session if isinstance(session, kind) else None

    def require_session(self, kind: type[S], start_with: str) -> S:
        if (session := self.session(kind)) is None:
            ended = self._slot.session_ended
            raise HilError(
                "session_not_active",
                f"{self.name} has no session{f': {ended}' if ended else ''}.",
                [f"Start one with {start_with}."],
            )
        return session

    def start_session(self, session: Session) -> None:
        with self.exclusive():
            if self._slot.session:
                summary = f"{self.name} already has a session."
                raise HilError("session_already_active", summary, ["Use it, or stop it first."])
            self._open()
            self._slot.session, self._slot.session_ended = session, None

    def end_session(self) -> bool:
        """Returns whether there was one. Works after a timeout or a cancellation too."""
        slot = self._slot
        with slot.lock:
            if slot.session:
                slot.claim(self._call)  # or the device could be closed under the session's close
            session, slot.session = slot.session, None
        if session:
            try:
                session.close(Device(slot, self._call.cleanup()))
            finally:
                with slot.lock:
                    if isinstance(slot.driver, Stream) and not slot.session:
                        slot.disconnect()
        return session is not None

    def _mention_old_settings(self) -> None:
        written = self._call.bench.source.usable().devices.get(self.name)
        if written and written.settings != self.config:
            waiting = f"{self.name} keeps its old settings until its session or run is stopped."
            if waiting not in self._call.warnings:
                self._call.warnings.append(waiting)

    def _permit(self, permission: str, blocked_by: Iterable[str]) -> None:
        opened = self._slot.entry
        written = self._call.config.devices.get(self.name)
        now_granted = written.granted if written else frozenset()
        for blocker in sorted(blocked_by):
            if blocker in now_granted | opened.granted:
                key = f"{self.name}.{blocker}"
                summary = f"The interlock is open: this is refused while {key} is true."
                hint = f"Ask the operator to run `hilgate revoke {key}`."
                raise HilError("permission_denied", summary, [hint], permission=key)
        if permission not in now_granted & opened.granted:
            denial = denied(f"{self.name}.{permission}")
            if permission in now_granted:
                denial.causes.insert(0, "It was granted while the device was open: close it first.")
            raise denial

    def _open(self) -> None:
        was_open = self._slot.is_open
        if not was_open:
            self._call.config  # noqa: B018 - a broken file opens nothing
        with self._translated("open"):
            self._slot.open(self._call)
        if not was_open:
            self._call.root.checked.add(self._slot)

    def _act(self, method: str, rule: Rule, *arguments: Any, **named: Any) -> Any:
        slot, call = self._slot, self._call
        if rule.permission:
            self._permit(rule.permission, rule.blocked_by)
        with self.exclusive() if rule.opens else contextlib.nullcontext():
            call.deadline.check()
            if rule.opens:
                self._open()
            if rule.changes:
                self._prepare_effect(method, rule, [*arguments, *named.values()])
            done = "unknown"
            try:
                with self._translated(method), self._acting():
                    value = getattr(slot.driver, method)(*arguments, **named)
                done = "committed"
                return value
            except Declined:
                done = "not_started"
                raise
            finally:
                if rule.changes:
                    call.note_effect(done)

    def _acting(self) -> contextlib.AbstractContextManager[None]:
        call = self._call
        return self._slot.acting(call.deadline, call.warnings, not call.housekeeping)

    def _prepare_effect(self, method: str, rule: Rule, arguments: list[Any]) -> None:
        slot, call = self._slot, self._call
        if slot.capture and slot.capture.failure:
            summary = f"{self.name} is gone: {slot.capture.failure}."
            raise HilError("device_lost", summary, ["Check its cable, then start a new session."])
        if slot not in call.root.checked:
            with self._translated("check_link"), self._acting():
                slot.driver.check_link()
            call.root.checked.add(slot)
        if rule.permission:  # again, as the wait for the lock or the lease may have been long
            self._permit(rule.permission, rule.blocked_by)
            slot.admit_effect(call)
            call.deadline.check()
        with contextlib.nullcontext() if rule.permission else contextlib.suppress(HilError):
            call.intend(
                durable=rule.persistent,
                device=self.name,
                hardware=[lease.hardware for lease in slot.leases],
                action=method,
                arguments=[argument for argument in arguments if not callable(argument)],
            )

    @contextlib.contextmanager
    def _translated(self, method: str) -> Iterator[None]:
        """Turn any failure into an error with a name, and close a link that is out of step."""
        try:
            yield
        except BaseException as error:
            if isinstance(error, LinkLost) or not isinstance(error, HilError):
                with self._slot.lock:
                    if not isinstance(self._slot.driver, Stream):  # its capture is evidence
                        self._slot.disconnect()
                        if self._slot.session:
                            self._slot.session_ended = "its link was lost"
                            with contextlib.suppress(Exception):
                                self.end_session()
            if isinstance(error, HilError) or not isinstance(error, Exception):
                raise
            raise HilError(
                f"{self.kind}_error",
                f"{self.name}: {method} failed: {type(error).__name__}: {error}",
                [f"The device or its backend ({self.plugin}) failed: check it before repeating."],
            ) from error


def denied(key: str) -> HilError:
    hint = f"Only the operator can allow it, with `hilgate grant {key}`: ask them."
    return HilError("permission_denied", f"{key} is not granted.", [hint], permission=key)


class _Guarded:
    def __init__(self, device: Device[Any]) -> None:
        self.__device = device

    def __getattr__(self, method: str) -> Any:
        rule = rules(self.__device._slot.entry.driver).get(method)
        if rule is None:
            raise AttributeError(f"{method} is not a hardware action of {self.__device.name}")
        return functools.partial(self.__device._act, method, rule)
