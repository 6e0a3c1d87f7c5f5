"""Reading OpenOCD's output with a time limit."""

from __future__ import annotations

import os
import selectors
import subprocess
import sys

from hilgate_sdk.channels import CHUNK, Channel


class Pipe:
    """Read by the thread that asks. OpenOCD speaks only when asked, and a hand-over between
    threads takes as long as a short request."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._selector = selectors.DefaultSelector()
        self._selector.register(descriptor, selectors.EVENT_READ)

    def poll(self, seconds: float) -> bytes:
        """Empty if nothing comes in that time. Raises `EOFError` once the process has gone."""
        if not self._selector.select(seconds):
            return b""
        if data := os.read(self._descriptor, CHUNK):
            return data
        raise EOFError

    def close(self) -> None:
        self._selector.close()


def output_of(process: subprocess.Popen[bytes]) -> Pipe | Channel:
    assert process.stdin
    assert process.stdout
    if sys.platform == "win32":  # which cannot wait on a pipe
        return Channel(process.stdout.read, process.stdin.write)
    return Pipe(process.stdout.fileno())
