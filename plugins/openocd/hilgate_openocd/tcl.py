"""Tcl requests to an OpenOCD process, over its standard input and output."""

from __future__ import annotations

import contextlib
import re

import attrs

from hilgate_openocd.output import output_of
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
        self.in_step = True
        self._output, self._unread = output_of(tool.process), b""

    def ask(self, script: str, deadline: Deadline) -> Reply:
        """Raises `Ended` if the process is gone."""
        # A bare reply has no status: an error's text would look like a value.
        request = f'format "\\x1e%d %s" [catch {{{script}}} hilgate_value] $hilgate_value'
        self.in_step = False
        assert self.tool.process.stdin
        with contextlib.suppress(OSError):  # its output then has its last words
            self.tool.process.stdin.write(request.encode() + _END)
        message, ended = self._receive(deadline)
        # The log repeats the reply just before it.
        log, *replies = message.decode(errors="replace").split("\x1e")
        if ended or not replies:
            raise Ended(log)
        self.in_step = True
        status, _, value = replies[-1].partition(" ")
        return Reply(status == "0", value, log)

    def end(self) -> None:
        self._output.close()
        self.tool.end(EXIT_GRACE_S if self.in_step else 0)

    def _receive(self, deadline: Deadline) -> tuple[bytes, bool]:
        """The next message, and whether the process ended before its end."""
        waits = deadline.slices(doing="OpenOCD")
        with contextlib.suppress(EOFError):
            while _END not in self._unread:
                self._unread = self._unread[-MAX_KEPT_BYTES:] + self._output.poll(next(waits))
        message, end, self._unread = self._unread.partition(_END)
        return message, not end
