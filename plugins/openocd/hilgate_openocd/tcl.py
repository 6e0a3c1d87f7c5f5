"""Tcl requests to an OpenOCD process, over its standard input and output."""

from __future__ import annotations

import contextlib
import os
import queue
import re
import threading

import attrs

from hilgate_sdk import Deadline
from hilgate_sdk.tool_hosts import Tool

MAX_KEPT_BYTES = 1 << 20
EXIT_GRACE_S = 2.0
_END = b"\x1a"


def quote(text: str) -> str:
    """One Tcl word that stands for exactly this text."""
    if re.search(r"[\x00-\x1f]", text):
        raise ValueError(f"{text!r} has a control character")
    return '"' + re.sub(r'[\\"$\[\]{}]', r"\\\g<0>", text) + '"'


@attrs.frozen
class Reply:
    ok: bool
    value: str
    log: str  # all that OpenOCD printed since the last reply

    @property
    def errors(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"(?m)^Error ?: *(.*\S)", self.log)))

    @property
    def reason(self) -> str:
        """Why it failed, in OpenOCD's words."""
        located = re.findall(r"(?m)^\S.*:\d+: Error: *(.*\S)", self.log)
        said = [*located, *self.errors[:3], *self.value.strip().splitlines()[-1:]]
        lines = said or self.log.strip().splitlines()[-2:] or ["no reason given"]
        return "; ".join(dict.fromkeys(lines))[:400].rstrip(".")


class Ended(Exception):
    def __init__(self, log: str) -> None:
        self.reply = Reply(False, "", log)


class Interpreter:
    """The log shares the replies' pipe, so each of its lines arrives with the request behind it."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self._messages: queue.SimpleQueue[tuple[bytes, bool]] = queue.SimpleQueue()
        self.in_step = True
        assert self.tool.process.stdout
        output = os.dup(self.tool.process.stdout.fileno())
        threading.Thread(target=self._read, args=[output], name="openocd", daemon=True).start()

    def ask(self, script: str, deadline: Deadline) -> Reply:
        """Raises `Ended` if the process is gone."""
        # A bare reply has no status: an error's text would look like a value.
        request = f'format "\\x1e%d %s" [catch {{{script}}} hilgate_value] $hilgate_value'
        self.in_step = False
        assert self.tool.process.stdin
        with contextlib.suppress(OSError):  # the reader then gives its last words
            self.tool.process.stdin.write(request.encode() + _END)
        waits = deadline.slices(doing="OpenOCD")
        while True:
            with contextlib.suppress(queue.Empty):
                message, ended = self._messages.get(timeout=next(waits))
                break
        # The log repeats the reply just before it.
        log, *replies = message.decode(errors="replace").split("\x1e")
        if ended or not replies:
            raise Ended(log)
        self.in_step = True
        status, _, value = replies[-1].partition(" ")
        return Reply(status == "0", value, log)

    def end(self) -> None:
        self.tool.end(EXIT_GRACE_S if self.in_step else 0)

    def _read(self, output: int) -> None:
        pending = b""
        with open(output, "rb", buffering=0) as pipe, contextlib.suppress(OSError):
            while chunk := pipe.read(1 << 16):
                *messages, pending = (pending[-MAX_KEPT_BYTES:] + chunk).split(_END)
                for message in messages:
                    self._messages.put((message, False))
        self._messages.put((pending, True))
