"""One call on its way through the gate, and all that an operation may ask of the kernel."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from hilgate.audit import Audit, Link
from hilgate.capture import Capture
from hilgate.config import Config
from hilgate.deadline import Deadline
from hilgate.drivers import Driver
from hilgate.guard import Device, Session, denied
from hilgate.models import Invalid, structure, suggest
from hilgate.operations import Operation
from hilgate.pool import Pool, Reservation
from hilgate.results import HilError, Misuse, Result, Unmet
from hilgate.slots import Slot
from hilgate.workspace import Workspace

if TYPE_CHECKING:
    from hilgate.bench import Bench

D = TypeVar("D", bound=Driver)
Progress = Callable[[float, float | None, str], None]  # done, total, what is being done


class Call:
    def __init__(
        self,
        bench: Bench,
        pool: Pool,
        name: str,
        deadline: Deadline,
        progress: Progress | None = None,
        *,
        wait_s: float = 0.0,
        housekeeping: bool = False,
    ) -> None:
        self.bench, self.name, self.deadline = bench, name, deadline
        self.wait_s = wait_s  # how long to queue for a device that another process holds
        self.housekeeping = housekeeping
        self.progress: Progress = _harmless(progress)
        self.warnings: list[str] = []
        self.detail: dict[str, Any] = {}  # goes into the report, and not into the result
        self.on_capture: Callable[[str, Capture], None] = lambda _device, _capture: None
        self.root = self
        self.ended = False
        self.slots: set[Slot] = set()
        self.checked: set[Slot] = set()  # links that answered during this call
        self._id = os.urandom(4).hex()  # tells the records of calls that run side by side apart
        self._effects: set[str] = set()
        self._intended = threading.Event()  # shared with the copies that `cleanup` makes
        self._pool = pool

    @property
    def config(self) -> Config:
        """The config as it is on disk now. Raises if there is none, or if it is broken."""
        return self.bench.source.current()

    @property
    def workspace(self) -> Workspace:
        return self.bench.workspace

    @property
    def last_stimulus(self) -> float | None:
        """When this bench last reset, flashed, wrote or sent, on the clock of `now`."""
        return self._pool.last_stimulus

    @property
    def open_run(self) -> Reservation | None:
        return self._pool.run

    def device(
        self, interface: type[D], name: str | None = None, part: str | None = None
    ) -> Device[D]:
        """The named device or, with no name, the only one of its kind. `Driver` takes any kind."""
        whole_name = f"{name}/{part}" if part else name
        for slot in self._pool.slots():
            # An open session stays within reach whatever has become of the file.
            if slot.name == whole_name and slot.session and isinstance(slot.driver, interface):
                self._pool.join(slot, self)
                return Device(slot, self)
        config = self.bench.source.usable()
        return Device(self._pool.use(config.select(interface, name, part), config, self), self)

    def device_of(self, operation: Operation, arguments: object) -> Device[Any] | None:
        """The device that these arguments select for the operation."""
        if (uses := operation.uses) is None:
            return None
        part = getattr(arguments, uses.part) if uses.part else None
        return self.device(uses.interface, uses.name(arguments), part)

    def sessions(self) -> dict[str, Session]:
        """The open sessions, by device."""
        return {slot.name: session for slot in self._pool.slots() if (session := slot.session)}

    def held(self) -> dict[str, str | None]:
        """The devices that this bench has leased, and what for. None means only warm."""
        return {slot.name: slot.purpose for slot in self._pool.slots() if slot.leases}

    def reserve(self, names: Sequence[str], label: str, *, lasting: bool = False) -> Reservation:
        """Lease all of these or none, until the reservation is released.

        It keeps this bench's other calls off them. A `lasting` one instead outlives this call as
        the `open_run`: it serves every call, and refuses devices that are not in it.
        """
        slots = [self.device(Driver, name)._slot for name in dict.fromkeys(names)]
        return self._pool.reserve(slots, self, label, lasting)

    def hold(self, names: Sequence[str], label: str) -> Callable[[], None]:
        """Lease all of these or none, and keep only other processes off. Returns what ends it."""
        return self._pool.hold([self.device(Driver, name)._slot for name in names], self, label)

    def require(self, permission: str) -> None:
        """Refuse unless the project has this permission."""
        if permission not in self.config.granted:
            raise denied(permission)

    def audit(self, event: str, *, durable: bool = False, **fields: Any) -> Link:
        caller = {"call": self._id, "operation": self.name}
        return self.chain.append(event, durable=durable, **caller, **fields)

    def intend(self, *, durable: bool, **fields: Any) -> None:
        """Record an effect that is about to start. The operation's end records its outcome."""
        self.audit("intent", durable=durable, **fields)
        self._intended.set()

    @functools.cached_property
    def chain(self) -> Audit:
        """One for the whole call, so that an effect's intent and its outcome stay together."""
        return Audit(self.bench.source.usable().state_dir) if self.root is self else self.root.chain

    @property
    def state_dir(self) -> Path:
        """The project's folder outside the workspace, for what must outlast the process."""
        return self.chain.folder

    def check(self, operation: Operation, arguments: object) -> None:
        """Raise what running it would, as far as that is known without touching hardware."""
        self._permit(operation, arguments)
        if operation.check:
            operation.check(self, arguments)

    def run(self, name: str, arguments: object = None) -> Result:
        """Run another operation through the gate, with this call's leases and deadline."""
        return self.attempt(name, arguments).require()

    def attempt(self, name: str, arguments: object = None) -> Result:
        """As `run`, but a failure is returned."""
        inner = copy.copy(self)
        inner.name, inner.warnings, inner._effects = name, [], set()
        inner._intended = threading.Event()
        try:
            return inner.perform(arguments)
        finally:
            self._effects |= inner._effects

    def cleanup(self) -> Call:
        """This call with a new deadline, to tidy up after a timeout or a cancellation."""
        later = copy.copy(self)
        later.deadline = Deadline()
        return later

    @contextlib.contextmanager
    def background(self, name: str) -> Iterator[Call]:
        """A call for a session's own thread. It does not count as use of a device."""
        call = Call(self.bench, self._pool, name, Deadline(), housekeeping=True)
        try:
            yield call
        finally:
            self._pool.leave(call)

    def note_effect(self, outcome: str) -> None:
        self._effects.add(outcome)

    def perform(self, arguments: object) -> Result:
        """Validate, permit and run the operation that this call is named after."""
        operation = None
        try:
            if (operation := self.bench.operations.get(self.name)) is None:
                summary = (
                    f"There is no tool '{self.name}'; {suggest(self.name, self.bench.operations)}"
                )
                raise Misuse("unknown_tool", summary, ["Correct the name."])
            arguments = _validated(operation, arguments)
            self.deadline.check()
            self._permit(operation, arguments)
            if not isinstance(result := operation.run(self, arguments), Result):
                raise TypeError(f"it returned {type(result).__name__}, and no Result")
        except HilError as error:
            result = error.result()
        except Exception as error:
            result = self._unexpected(error).result()
        except BaseException:
            self._conclude(operation, HilError("interrupted", "It was interrupted.").result())
            raise
        self._conclude(operation, result)
        return result

    def _conclude(self, operation: Operation | None, result: Result) -> None:
        if self.warnings:
            result["warnings"] = list(dict.fromkeys([*result.get("warnings", ()), *self.warnings]))
        could_change = operation and operation.uses and operation.effect != "none"
        if self._effects or (could_change and not result.ok):
            result["side_effect_status"] = self._status(result)
        self._record(result)

    def _permit(self, operation: Operation, arguments: object) -> None:
        declared = operation.permissions
        permissions = declared(arguments) if callable(declared) else declared
        if device := self.device_of(operation, arguments):
            device.require(*permissions)
            if operation.session == "excludes" and device.session(Session):
                summary = f"{device.name} is in a session, which this would disturb."
                raise HilError("resource_busy", summary, ["Stop the session first."])
        else:
            for permission in permissions:
                self.require(permission)

    def _unexpected(self, error: Exception) -> HilError:
        if isinstance(error, OSError):
            hint = "A disk is full, or a file or folder is not accessible: fix that first."
            return HilError("io_error", f"{self.name}: {error}", [hint])
        import traceback

        self.detail["traceback"] = traceback.format_exception(error)
        hint = "This is a fault in hilgate or a plugin: report it, with the last failure's report."
        return HilError("internal_error", f"{self.name}: {type(error).__name__}: {error}", [hint])

    def _status(self, result: Result) -> str:
        if "unknown" in self._effects:
            return "unknown"
        if "committed" not in self._effects:
            return "not_started"
        return "committed" if result.ok or result.exit_code == Unmet.exit_code else "partial"

    def _record(self, result: Result) -> None:
        refused = result.error_type == "permission_denied" and self.root is self
        if self._intended.is_set() or refused:
            facts = ("ok", "error_type", "permission", "side_effect_status")
            try:
                self.audit(
                    "outcome" if self._intended.is_set() else "refused",
                    **{key: result[key] for key in facts if key in result},
                )
            except HilError as error:
                result["audit_ok"] = False
                if result.ok:
                    summary = f"{result.summary} But its outcome is not recorded: {error.summary}"
                    result.update(HilError("audit_failed", summary, error.causes).result())
                    result.exit_code = HilError.exit_code


def _harmless(progress: Progress | None) -> Progress:
    """A caller's display that fails must not cut a flash short."""

    def show(done: float, total: float | None, what: str) -> None:
        if progress:
            with contextlib.suppress(Exception):
                progress(done, total, what)

    return show


def _validated(operation: Operation, arguments: object) -> Any:
    if isinstance(arguments, Mapping):  # agent hosts send null for an argument that is left out
        arguments = {key: value for key, value in arguments.items() if value is not None}
    try:
        return structure({} if arguments is None else arguments, operation.arguments)
    except Invalid as error:
        summary = f"{operation.name}: {'; '.join(map(str, error.problems[:5]))}"
        hint = "Correct the argument; nothing was done."
        raise Misuse("invalid_argument", summary, [hint], field=error.problems[0].field) from None
