"""Showing how far a call has come: a bar on a terminal, lines in a log, records in a session."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

from hilgate_cli.output import Output
from hilgate_sdk import Progress, now
from hilgate_sdk.text import printable

LOG_EVERY_S = 5.0
RECORD_EVERY_S = 0.1


@contextlib.contextmanager
def on_stderr(output: Output) -> Iterator[Progress]:
    with contextlib.ExitStack() as shown:
        terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        yield _bar(shown) if terminal else _lines(output)


@contextlib.contextmanager
def as_records(output: Output) -> Iterator[Progress]:
    due = 0.0

    def report(done: float, total: float | None, what: str) -> None:
        nonlocal due
        if now() >= due:
            due = now() + RECORD_EVERY_S
            output.record({"progress": done, "total": total, "message": what})

    yield report


def _lines(output: Output) -> Progress:
    due = now() + LOG_EVERY_S

    def report(done: float, total: float | None, what: str) -> None:
        nonlocal due
        if now() >= due:
            due = now() + LOG_EVERY_S
            output.note(printable(what) + (f" ({done / total:.0%})" if total else ""))

    return report


def _bar(shown: contextlib.ExitStack) -> Progress:
    update: Progress | None = None

    def report(done: float, total: float | None, what: str) -> None:
        nonlocal update
        update = update or _start_bar(shown)
        update(done, total, what)

    return report


def _start_bar(shown: contextlib.ExitStack) -> Progress:
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("", total=None)
    shown.enter_context(bar)
    return lambda done, total, what: bar.update(
        task, completed=done, total=total, description=printable(what)
    )
