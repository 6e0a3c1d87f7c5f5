"""What every backend is: a driver for one device, with a rule on each method that may be called.

A new kind of device is a subclass of `Driver` that sets `kind` and puts `@reading` or `@effect` on
its methods. The kernel needs to know nothing else about it.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

import attrs

from hilgate.deadline import Deadline
from hilgate.models import field

F = TypeVar("F", bound=Callable[..., Any])


@attrs.frozen
class Rule:
    changes: bool
    permission: str | None = None
    persistent: bool = False
    blocked_by: tuple[str, ...] = ()
    opens: bool = True


def _ruled(rule: Rule) -> Callable[[F], F]:
    def attach(method: F) -> F:
        vars(method)["hilgate_rule"] = rule
        return method

    return attach


def reading(*, opens: bool = True) -> Callable[[F], F]:
    """Anyone may call this; it changes nothing. Without `opens` it needs no lease and no link."""
    return _ruled(Rule(changes=False, opens=opens))


def effect(
    permission: str | None, *, persistent: bool = False, blocked_by: tuple[str, ...] = ()
) -> Callable[[F], F]:
    """This changes the board: it needs `permission`, and is audited first and never retried.

    A `persistent` change outlasts a power cut, so its record is synced to disk first. Any of
    `blocked_by` being granted refuses it. `None` is for taking back what we did ourselves, such as
    removing our breakpoints, which nothing may block.
    """
    return _ruled(Rule(True, permission, persistent, blocked_by))


@functools.cache
def rules(driver: type) -> Mapping[str, Rule]:
    """Each callable method's rule. The interface's rule wins, so no backend can loosen it."""
    return {
        name: method.hilgate_rule
        for base in driver.__mro__
        for name, method in vars(base).items()
        if hasattr(method, "hilgate_rule")
    }


@attrs.frozen(kw_only=True)
class DeviceConfig:
    """The settings that every device has. Each backend's own extend them."""

    resource_id: str | None = field("A further lease; devices that share it are held as one.", None)
    timeout_s: float = field("The longest that one hardware action may take.", 60.0, minimum=0.01)
    keep_warm_s: float = field("How long the connection stays open after a call.", 0.0, minimum=0)

    def carrier(self) -> str | None:
        """The name of the device that this one is reached through, if any."""
        return None

    def suits(self, found: Found) -> bool:
        """Whether these settings could open that hardware, were it selected."""
        return True

    def parts(self, name: str, written: Mapping[str, Any]) -> Mapping[str, Mapping[str, Any]]:
        """Entries for the named parts of this device, written as under `devices`.

        `written` is this device's own entry. Each part becomes the device `name/part`, and may do
        only what it and this device both permit.
        """
        return {}


@attrs.frozen
class Found:
    """Hardware that a backend sees on this machine."""

    description: str
    settings: Mapping[str, Any]  # what selects it in a device entry
    serial_number: str | None = None  # equal for the probe and the port of one USB device


class Host(Protocol):
    """What the kernel offers to a driver."""

    name: str
    workspace: Path  # only for refusing programs and scripts that lie there
    state_dir: Path  # this project's own folder, outside the workspace

    @property
    def carrier(self) -> Driver:
        """The open driver of the device that `DeviceConfig.carrier` names."""

    @property
    def listening(self) -> bool:
        """Whether any port or bus of this board is being captured."""

    def restarting(
        self, label: str, boards: Sequence[str] | None = None
    ) -> AbstractContextManager[None]:
        """Stop the board inside this. On leaving, its captures are drained and marked.

        `boards` names them by their probes, and none means all. By default it is this device.
        """

    def sent(self, data: bytes) -> None:
        """Record in this device's capture what is about to be sent."""

    def lost(self, reason: str) -> None:
        """Record in this device's capture that data was lost here."""


@attrs.frozen
class Action:
    """The hardware action that this thread is carrying out."""

    deadline: Deadline
    warnings: list[str]
    stimulus: bool  # whether a send restarts the clock that reply times count from


current_action: ContextVar[Action] = ContextVar("hilgate_action")


class Driver(ABC):
    """Constructing one touches nothing. The kernel may open it again after closing it."""

    kind: ClassVar[str]
    permissions: ClassVar[tuple[str, ...]] = ()
    unconfigured_error: ClassVar[str] = "unknown_device"
    unconfigured_part_error: ClassVar[str] = "unknown_device"
    config_class: ClassVar[type[DeviceConfig]] = DeviceConfig
    uses_carrier_link: ClassVar[bool] = True  # so that the two never act at the same time

    def __init__(self, config: Any, host: Host) -> None:
        self.config = config
        self.host = host

    @classmethod
    def discover(cls) -> Sequence[Found]:
        """List attached hardware, without opening any."""
        return ()

    @abstractmethod
    def identity(self) -> str:
        """Name the physical device, alike for every backend and spelling: the key of its lease."""

    @abstractmethod
    def open(self) -> None:
        """Connect, leaving the board as it is."""

    @abstractmethod
    def close(self) -> None:
        """Disconnect and reap every child, leaving the board alone. Also after a failed open."""

    def check_link(self) -> None:  # noqa: B027
        """Raise `LinkLost` if a connection that was kept open has gone, by reading only."""

    @property
    def deadline(self) -> Deadline:
        """When the current action must end. Every wait in a backend honours it."""
        action = current_action.get(None)
        return action.deadline if action else Deadline(self.config.timeout_s)

    def warn(self, text: str) -> None:
        """Add a line to the `warnings` of the current call's result."""
        if action := current_action.get(None):
            action.warnings.append(text)


class Borrowed(Driver):
    """Hardware that another system lends out, to other machines too. `close` gives it back.

    That system decides who has it, so neither it nor what it carries is locked on this machine.
    """

    lent: str | None = None  # what we were given, for the audit; None once it is taken back

    @abstractmethod
    def borrow(self, wait_s: float, for_run: bool) -> None:
        """Queue for it, beyond `timeout_s`. A run or a test borrows it before its first step."""

    def open(self) -> None:
        """`borrow` takes its place."""
