"""The plan steps for a port. `uart_write` is the tool `com_write`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from hilgate_console import tools
from hilgate_console.arguments import PORT, WRITE, Absence, Expectation, OnPort, Request
from hilgate_console.comparator import Comparator
from hilgate_sdk import Call, Invalid, Journal, Result, Session, Unmet, field, operation
from hilgate_sdk.sessions import already_open


def _replay(step: object, result: Mapping[str, Any], journal: Journal) -> bool:
    from hilgate_console import judging

    if isinstance(step, ReadStep) and not step.comparator:
        return True
    return judging.replay(step, result, journal)


@attrs.frozen(kw_only=True)
class Open(OnPort):
    clear_buffer: bool = field("Skip what has come so far.", True)
    fail_on: tuple[str, ...] = field("Patterns that fail the run at any time.", (), maximum=64)

    def __attrs_post_init__(self) -> None:
        for index, pattern in enumerate(self.fail_on):
            try:
                Comparator(pattern=pattern).require_visible()
            except Invalid as error:
                raise Invalid(error.problems[0].message, "fail_on", index) from None


def _check_open(call: Call, step: Open) -> None:
    port = step.port(call)
    if step.fail_on and port.session(Session):
        raise already_open(port.name)


def _replay_watch(step: Open, result: Mapping[str, Any], journal: Journal) -> bool:
    from hilgate_console.transcript import Dialect
    from hilgate_console.watch import Watch

    try:
        if step.fail_on:
            dialect = Dialect(*result["judged"]["dialect"])
            Watch("", dialect, journal, step.fail_on).check(journal.end)
    except Unmet:
        return False
    return True


@operation(
    Open,
    uses=PORT,
    tool=False,
    action="uart_open",
    session="starts",
    check=_check_open,
    replay=_replay_watch,
)
def uart_open(call: Call, step: Open) -> Result:
    """Open a port and capture all that it receives."""
    console, _ = tools.start(step.port(call), step.clear_buffer, step.fail_on)
    result = Result(f"{console.name} is open.", log_path=console.capture.log_path)
    if step.fail_on:
        result["judged"] = {"dialect": list(console.dialect)}
    return result


@operation(OnPort, uses=PORT, tool=False, action="uart_close", session="ends")
def uart_close(call: Call, step: OnPort) -> Result:
    """Close a port. Fails if it lost data, or printed what fail_on forbids."""
    console = step.console(call)
    console.finish(call, step.port(call))
    return Result(f"{console.name} is closed.", log_path=console.capture.log_path)


@attrs.frozen(kw_only=True)
class ReadStep(Expectation):
    def __attrs_post_init__(self) -> None:
        if self.comparator:
            _check_wait(self)
        for key in () if self.comparator else ("within_ms", "not_before_ms"):
            if getattr(self, key) is not None:
                raise Invalid("goes with a comparator", key)


def _check_wait(step: Expectation) -> None:
    Expectation.__attrs_post_init__(step)
    if step.timeout_s is None and step.within_ms is None:
        raise Invalid("is required, unless within_ms bounds the wait", "timeout_s")


@operation(ReadStep, uses=PORT, tool=False, action="uart_read", session="needs", replay=_replay)
def uart_read(call: Call, step: ReadStep) -> Result:
    """Wait for output that meets a comparator. Without one, take what has come."""
    from hilgate_console import judging, reading

    console = step.console(call)
    if step.comparator:
        return judging.expect(call, console, step, "comparator_unmet")
    return reading.read(call, console, step.timeout_s or 0, tools.READ_BYTES)


@attrs.frozen(kw_only=True)
class Expect(Expectation):
    text: str | None = field("Text that must come, anywhere in a line.", None)
    pattern: str | None = field("Or a regular expression.", None)

    def __attrs_post_init__(self) -> None:
        if [self.text, self.pattern, self.comparator].count(None) != 2:
            raise Invalid("needs exactly one of text, pattern and comparator")
        self.claim  # noqa: B018 - raises if it is wrong
        _check_wait(self)

    @property
    def claim(self) -> Comparator:
        return self.comparator or Comparator(text=self.text, pattern=self.pattern)


@operation(Expect, uses=PORT, tool=False, action="uart_expect", session="needs", replay=_replay)
def uart_expect(call: Call, step: Expect) -> Result:
    """Wait for a text or a pattern."""
    from hilgate_console import judging

    return judging.expect(call, step.console(call), step, "uart_expect_timeout")


@operation(
    Request,
    uses=PORT,
    permissions=WRITE,
    effect="change",
    tool=False,
    action="uart_command",
    session="needs",
    check=lambda call, step: step.payload(call, as_line=True),
    replay=_replay,
)
def uart_command(call: Call, step: Request) -> Result:
    """Send a line, and judge only what comes after it."""
    from hilgate_console import judging

    return judging.request(call, step.console(call), step)


@operation(Absence, uses=PORT, tool=False, action="uart_absent", session="needs", replay=_replay)
def uart_absent(call: Call, step: Absence) -> Result:
    """Fail if a match is in the unread output, or comes within duration_s. Consumes nothing."""
    from hilgate_console import judging

    return judging.absent(call, step.console(call), step)
