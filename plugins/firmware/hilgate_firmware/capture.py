"""Reading what the new firmware prints, through the console's operations."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import attrs

from hilgate_sdk import Call, Invalid, Misuse, field, structure

LISTEN_S, MAX_LISTEN_S = 1.0, 60.0
_FIELDS = ("bytes_read", "data", "until_matched", "matched", "overflow_bytes", "log_path")


@attrs.frozen(kw_only=True)
class CaptureRequest:
    port_id: str = field("The port to read.")
    until: str | tuple[str, ...] | None = field("Text that must come, or any of several.", None)
    wait_timeout_s: float | None = field("Default 10, or 1 without until. Max 60.", None, minimum=0)
    max_bytes: int | None = field("The most to return.", None, minimum=1)

    def check(self, call: Call) -> None:
        """Raise now what the read would raise once the board is already flashed."""
        if (com_read := call.bench.operations.get("com_read")) is None:
            hint = "`hilgate plugins` says why the console does not load."
            raise Misuse("not_supported", "capture needs the operation com_read.", [hint])
        try:
            call.check(com_read, structure(self._read_arguments(), com_read.arguments))
        except Invalid as error:
            key = f"capture.{error.problems[0].field}"
            hint = "Correct the argument; nothing was done."
            raise Misuse("invalid_argument", f"capture.{error}", [hint], field=key) from None

    @contextlib.contextmanager
    def session(self, call: Call) -> Iterator[None]:
        """Have the port open. A session that was there before is not ended."""
        port = {"port_id": self.port_id}
        started = call.run("com_session_start", {**port, "clear_buffer": False})
        ours = not started.get("already_active")
        try:
            yield
        finally:
            if ours and not (stopped := call.cleanup().attempt("com_session_stop", port)).ok:
                call.warnings.append(stopped.summary)

    def read(self, call: Call) -> dict[str, Any]:
        """The result's `capture`."""
        arguments = self._read_arguments()
        if self.until is None:  # a plain read would return at the first byte
            call.deadline.sleep(min(arguments.pop("wait_timeout_s", LISTEN_S), MAX_LISTEN_S))
        result = call.run("com_read", arguments)
        capture = {"port_id": self.port_id, **{k: result[k] for k in _FIELDS if k in result}}
        left = bool(result.get("buffer_remaining_bytes")) and not result.get("until_matched")
        return capture | {"truncated": left}

    def _read_arguments(self) -> dict[str, Any]:
        return attrs.asdict(self, filter=lambda _field, value: value is not None)
