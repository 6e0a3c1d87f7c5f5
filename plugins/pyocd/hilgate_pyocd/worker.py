"""The process that holds pyOCD: one JSON request a line in, one reply a line out.

pyOCD changes the current folder, prints, and has calls that cannot be interrupted. Apart from
`{"progress": n}` and `{"warning": text}` on the way, each request gets `{"value": ...}`,
`{"refused": [error_type, summary]}` or `{"failed": [exception classes], "message": text}`.
"""

from __future__ import annotations

import json
import logging
import os
import sys
from typing import Any

from pyocd.core import exceptions
from pyocd.probe.aggregator import DebugProbeAggregator
from pyocd.probe.tcp_client_probe import TCPClientProbe
from pyocd.utility.sockets import ClientSocket

from hilgate_pyocd.target import Attached, Refusal


class Worker(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # whatever else prints, even from C, cannot pass for a reply
        self._probes: dict[str, Any] = {}
        self._attached: Attached | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self._send(warning=record.getMessage())

    def serve(self) -> None:
        for line in sys.stdin.buffer:
            name, arguments = json.loads(line)
            try:
                self._send(value=getattr(self._attached or self, name)(*arguments))
            except Refusal as refusal:
                self._send(refused=refusal.args)
            except Exception as error:
                cause = _explaining(error)
                self._send(failed=[k.__name__ for k in type(cause).__mro__], message=str(cause))

    def list_probes(self) -> list[str]:
        found = DebugProbeAggregator.get_all_connected_probes()
        self._probes = {probe.unique_id: probe for probe in found}
        return [probe.unique_id for probe in found]

    def select(self, probe_id: str, options: dict[str, Any]) -> None:
        """Take a probe that `list_probes` named, or a remote one. Nothing is opened yet."""
        probe = self._probes.get(probe_id) or TCPClientProbe(probe_id.removeprefix("remote:"))
        self._attached = Attached(probe, options, lambda count: self._send(progress=count))

    def _send(self, **message: object) -> None:
        self._replies.write(json.dumps(message).encode() + b"\n")
        self._replies.flush()


def _explaining(error: BaseException) -> BaseException:
    """After a lost probe, pyOCD's clean-up fails in turn, with an error that says nothing."""
    while error.__context__ and not isinstance(error, exceptions.Error | OSError):
        error = error.__context__
    return error


def _notice_closed_sockets() -> None:
    """Left alone, pyOCD spins for ever on a remote probe whose server has gone."""
    read = ClientSocket.read

    def read_or_fail(self: Any, *arguments: Any) -> Any:
        if data := read(self, *arguments):
            return data
        raise exceptions.ProbeDisconnected("the probe's server closed the connection")

    ClientSocket.read = read_or_fail


def main() -> None:
    _notice_closed_sockets()
    worker = Worker()
    logging.getLogger("pyocd").addHandler(worker)
    worker.serve()
    os._exit(0)  # USB libraries leave threads that can hold up an ordinary exit


if __name__ == "__main__":
    main()
