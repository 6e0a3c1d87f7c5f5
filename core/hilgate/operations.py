"""An operation is declared once. Its tool, command, plan step and schema all derive from this."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import attrs

from hilgate.drivers import Driver
from hilgate.journal import Journal
from hilgate.results import Result

if TYPE_CHECKING:
    from hilgate.bench import Bench
    from hilgate.call import Call


@attrs.frozen
class NoArguments:
    pass


@attrs.frozen
class Uses:
    """The device that an operation acts on: its interface, and the argument that names it."""

    interface: type[Driver]
    argument: str
    part: str | None = None  # the argument that names a part of the device

    def name(self, arguments: object) -> str | None:
        return getattr(arguments, self.argument)  # type: ignore[no-any-return]


@attrs.frozen
class Command:
    """An operation's spelling on the command line. Every other argument is an `--option`."""

    name: str  # a space makes a subcommand, as in "audit verify"
    example: str  # a whole command line
    positional: tuple[str, ...] = ()
    options: Mapping[str, str] = attrs.Factory(dict)  # "--until": "capture.until"
    defaults: Mapping[str, Any] = attrs.Factory(dict)  # where a command's differ from a tool's
    aliases: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Operation:
    """See `operation`."""

    name: str
    description: str
    run: Callable[[Call, Any], Result]
    arguments: type
    uses: Uses | None
    permissions: Sequence[str] | Callable[[Any], Sequence[str]]
    effect: Literal["none", "change", "destructive"]
    tool: bool
    command: Command | None
    action: str | None
    session: Literal["starts", "needs", "ends", "excludes"] | None
    hook: str | None
    reported: bool
    check: Callable[[Call, Any], object] | None
    replay: Callable[[Any, Mapping[str, Any], Journal], bool] | None


def operation(
    arguments: type = NoArguments,
    *,
    uses: Uses | None = None,
    permissions: Sequence[str] | Callable[[Any], Sequence[str]] = (),
    effect: Literal["none", "change", "destructive"] = "none",
    tool: bool = True,
    command: Command | None = None,
    action: str | None = None,
    session: Literal["starts", "needs", "ends", "excludes"] | None = None,
    hook: str | None = None,
    reported: bool | None = None,
    check: Callable[[Call, Any], object] | None = None,
    replay: Callable[[Any, Mapping[str, Any], Journal], bool] | None = None,
) -> Callable[[Callable[[Call, Any], Result]], Operation]:
    """Declare `function(call, arguments)` as an operation, under its own name and docstring.

    permissions: those of the device in `uses`, else the project's. They refuse a call before
        anything opens; the guarded handle checks again whatever is declared here.
    effect: the hint that agent hosts get.
    tool: offer it to agents. What only an operator may do sets this false.
    action: its name as a plan step.
    session: how it stands to its device's session, so that a plan's order can be checked.
    hook: a moment at which plans run it on each device of its kind, such as "diagnose".
    reported: keep its result as the last report. By default, if it uses a device.
    check: raises what the call would, as far as that is known with no hardware. Plans run it for
        every step before the first one starts.
    replay: judges a recorded capture again, given the arguments and the result of the step.
    """

    def declare(function: Callable[[Call, Any], Result]) -> Operation:
        return Operation(
            name=function.__name__,
            description=inspect.cleandoc(function.__doc__ or ""),
            run=function,
            arguments=arguments,
            uses=uses,
            permissions=permissions,
            effect=effect,
            tool=tool,
            command=command,
            action=action,
            session=session,
            hook=hook,
            reported=uses is not None if reported is None else reported,
            check=check,
            replay=replay,
        )

    return declare


@attrs.frozen
class Frontend:
    """A command that takes over standard input and output, such as a server or a live console."""

    command: Command
    description: str
    serve: Callable[[Bench, Any], int]  # returns the exit code, or raises HilError
    arguments: type = NoArguments
