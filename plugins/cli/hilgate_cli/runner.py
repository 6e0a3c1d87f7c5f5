"""Carrying out one request, alone or in a session. Every failure becomes a result."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Sequence

import attrs

from hilgate_cli.commands import CALL, Grammar, Request
from hilgate_cli.signals import Signals
from hilgate_sdk import (
    Bench,
    Deadline,
    Expired,
    Frontend,
    HilError,
    Invalid,
    Misuse,
    Operation,
    Progress,
    Result,
    structure,
)


def failure(error: Exception) -> Result:
    if isinstance(error, HilError):
        return error.result()
    if isinstance(error, OSError):
        hint = "A file or folder is missing or not accessible: fix that first."
        return HilError("io_error", f"{error}.", [hint]).result()
    hint = "This is a fault in hilgate or a plugin: report it."
    return HilError("internal_error", f"{type(error).__name__}: {error}", [hint]).result()


@attrs.frozen
class Runner:
    bench: Bench
    grammar: Grammar
    signals: Signals

    def parse(self, words: Sequence[str], request: Request) -> None:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # a plugin may print as it is imported
                self.grammar.parse(words, request)
        except Exception as error:
            request.target = failure(error)

    def call(
        self,
        operation: Operation,
        request: Request,
        showing: Callable[[], contextlib.AbstractContextManager[Progress]],
    ) -> Result:
        try:
            with showing() as progress:
                result = self.bench.call(
                    operation.name,
                    request.arguments,
                    timeout_s=request.timeout_s,
                    wait_s=request.wait_s or 0.0,
                    progress=progress,
                    cancel=self.signals.cancel,
                )
        except Exception as error:
            return failure(error)
        if (
            result.error_type == "invalid_argument"
            and operation.command
            and request.command != CALL.name
        ):
            for option, key in operation.command.options.items():
                if key == result.get("field"):
                    result["likely_causes"].insert(0, f"{key} is set with {option}.")
        return result

    def serve(self, frontend: Frontend, request: Request) -> Result | int:
        """The front-end's exit code, or the failure that ended it."""
        name = frontend.command.name
        try:
            arguments: object = structure(request.arguments, frontend.arguments)
        except Invalid as error:
            hint = f"See `hilgate {name} --help`; nothing was done."
            return Misuse("invalid_argument", f"{name}: {error}", [hint]).result()
        if request.wait_s is not None:
            return Misuse("invalid_usage", f"{name} takes no --wait-s.", ["Leave it out."]).result()
        deadline = Deadline(request.timeout_s) if request.timeout_s is not None else Deadline()
        code = 0
        try:
            with (
                contextlib.suppress(KeyboardInterrupt),
                self.signals.interruptible(request.timeout_s),
            ):
                code = frontend.serve(self.bench, arguments)
            if self.signals.received:
                deadline.check(name)
        except BrokenPipeError:
            raise
        except Exception as error:
            if isinstance(error, Expired) and not deadline.remaining():
                self.signals.forget()  # it was our own timer's
            return failure(error)
        return code
