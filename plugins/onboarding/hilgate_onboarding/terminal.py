"""Asking the operator, who is whoever sits at a terminal."""

from __future__ import annotations

import sys
import threading

from hilgate_sdk import Call
from hilgate_sdk.text import printable


def confirmed(call: Call, question: str) -> bool | None:
    """The answer, or None if there is no terminal to ask on."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer: list[bytes] = []
    # Unbuffered and in a thread of its own, so that Ctrl-C can end the call and the process.
    terminal = open(sys.stdin.fileno(), "rb", 0, closefd=False)  # noqa: SIM115
    reader = threading.Thread(target=lambda: answer.append(terminal.readline()), daemon=True)
    reader.start()
    waits = call.deadline.slices(doing="The question")
    while reader.is_alive():
        reader.join(next(waits))
    return b"".join(answer).strip().lower() in (b"y", b"yes")
