"""Standard output and error: JSON records or readable text, and what happens when they close."""

from __future__ import annotations

import contextlib
import io
import json
import os
import sys
import threading
from collections.abc import Mapping
from typing import Any, TextIO

import click

from hilgate_sdk import Result, Unmet
from hilgate_sdk.stdio import claim_stdout
from hilgate_sdk.text import json_ready


def envelope(command: str | None, result: Result) -> dict[str, Any]:
    return {"command": command, "ok": result.ok, "exit_code": result.exit_code, "result": result}


class Output:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.failure: OSError | None = None
        self._lock = threading.Lock()
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        self._stdout: TextIO = claim_stdout() if as_json else sys.stdout

    def record(self, *records: Mapping[str, Any]) -> None:
        """A line for each, in one write, which wakes the reader once."""
        self._write("\n".join(json.dumps(json_ready(record)) for record in records), self._stdout)

    def result(self, command: str | None, result: Result) -> None:
        if self.as_json:
            self.record(envelope(command, result))
        else:
            from hilgate_cli.readable import readable

            answered = result.ok or result.exit_code == Unmet.exit_code
            self._write(readable(json_ready(result)), self._stdout if answered else sys.stderr)

    def note(self, text: str) -> None:
        self._write(text, sys.stderr)

    def _write(self, text: str, stream: TextIO) -> None:
        """Never raises, so that a reader who has left cannot cut a flash short."""
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        with self._lock:
            try:
                click.echo(text, stream, color=False if plain else None)
            except OSError as error:
                if stream is self._stdout:
                    self.failure = error
                with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
                    os.dup2(nowhere.fileno(), stream.fileno())  # or Python tries again at exit
