"""Our end of the worker process: requests go in, and values or named errors come out."""

from __future__ import annotations

import importlib.util
import json
import shlex
import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

from hilgate_sdk import Deadline, Declined, HilError, LinkLost
from hilgate_sdk.channels import Channel
from hilgate_sdk.processes import Child, python_command

PYTHON = shlex.quote(sys.executable)
NEXT_STEPS = {
    "adapter_not_found": [
        "The probe was unplugged, or its server is down: reconnect it, and call again.",
        "Another program has the probe, or this user may not open it: close it, or see to udev.",
    ],
    "target_not_detected": [
        "The board has no power, or its debug wires are loose: check them.",
        "The chip is locked, or its firmware turns debugging off: unlock it with its maker's tool.",
    ],
    "flash_failed": [
        "target_type names another chip than this one: ask the operator to check it.",
        "The flash is write-protected: ask the operator to check its option bytes.",
    ],
    "flash_erase_failed": ["The flash is protected: ask the operator to check its option bytes."],
    "memory_access_failed": ["Nothing is mapped there, or its clock is off: check the address."],
    "reset_failed": ["The chip is slow to leave reset: ask the operator to raise reset_delay_ms."],
    "target_running": ["Halt the core first."],
    "breakpoint_failed": ["Clear a breakpoint, or choose code that runs from flash."],
}
ERROR_OF_REQUEST = {
    "list_probes": "probe_discovery_failed",
    "attach": "target_not_detected",
    "state": "target_not_detected",
    "program": "flash_failed",
    "reset": "reset_failed",
}


def require_pyocd() -> None:
    if importlib.util.find_spec("pyocd") is None:
        install = f'{PYTHON} -m pip install "pyocd>=0.47"'
        raise HilError(
            "debugger_not_found",
            "pyOCD is not installed in the Python that runs hilgate.",
            [f"It is an optional part: ask the operator to run `{install}`."],
        )


class WorkerLink:
    def __init__(self, environment: Mapping[str, str], warn: Callable[[str], None]) -> None:
        require_pyocd()
        self._warn = warn
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the worker
        self._child = Child(
            python_command("hilgate_pyocd.worker"),
            env={k: v for k, v in environment.items() if not k.startswith("PYOCD_")},
            stderr=self._log.fileno(),
        )
        self._channel = Channel.to_child(self._child)
        self._unread = bytearray()
        self.in_step = True

    def ask(
        self,
        deadline: Deadline,
        request: str,
        *arguments: object,
        progress: Callable[[int], None] | None = None,
    ) -> Any:
        self.in_step = False
        self._channel.send(json.dumps([request, arguments]).encode() + b"\n")
        while True:
            reply = self._next_message(deadline, f"pyOCD's {request.replace('_', ' ')}")
            if "warning" in reply:
                self._warn(f"pyOCD: {reply['warning']}")
            elif "progress" not in reply:
                break
            elif progress:
                progress(reply["progress"])
        self.in_step = True
        if "refused" in reply:
            error_type, summary = reply["refused"]
            raise Declined(error_type, summary, NEXT_STEPS.get(error_type, ()))
        if "failed" in reply:
            raise _error(request, reply["failed"], reply["message"])
        return reply["value"]

    def close(self) -> None:
        self._channel.close()
        self._child.end(0)
        self._log.close()

    def _next_message(self, deadline: Deadline, doing: str) -> Any:
        try:
            while b"\n" not in self._unread:
                self._unread += self._channel.receive(deadline, doing)
        except EOFError:
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise LinkLost(
                "debugger_error",
                f"{doing} ended with its process. {last_words[-300:]}".strip(),
                ["pyOCD crashed or was killed: call again, which starts it anew."],
            ) from None
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)


def _error(request: str, classes: list[str], message: str) -> HilError:
    # Only a bus fault proves that the probe and the chip still answer as pyOCD expects.
    family: type[HilError] = LinkLost
    error_type = ERROR_OF_REQUEST.get(request, "debugger_error")
    if {"ProbeError", "OSError"} & set(classes) and request not in ("list_probes", "attach"):
        error_type = "adapter_not_found"
    elif "TargetSupportError" in classes and request == "select":
        error_type = "target_type_unknown"
    elif "FlashEraseFailure" in classes:
        error_type = "flash_erase_failed"
    elif "TransferFaultError" in classes and request in ("read_memory", "write_memory"):
        family, error_type = HilError, "memory_access_failed"
    summary = f"pyOCD's {request.replace('_', ' ')} failed: {message or classes[0]}"
    causes = NEXT_STEPS.get(error_type, ["Check the probe and the board, then call again."])
    return family(error_type, summary, causes)
