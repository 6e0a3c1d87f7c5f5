"""Version 2 of the CAN bridge protocol: one JSON object a line, and one reply to each request."""

from __future__ import annotations

import contextlib
import json
import queue
import threading
from io import BufferedReader
from typing import Any

from hilgate_sdk import Deadline, Expired, Frame, HilError, LinkLost
from hilgate_sdk.can import FD_LENGTHS, id_bits
from hilgate_sdk.processes import Child

VERSION = 2
MAX_LINE = 4 << 20
_STDERR_BYTES = 600


def invalid(what: str) -> LinkLost:
    hint = "The bridge does not keep to protocol version 2: correct it."
    return LinkLost("can_adapter_invalid_response", f"The bridge sent {what}.", [hint])


def frame_to_json(frame: Frame) -> dict[str, Any]:
    return {
        "id": frame.id,
        "id_hex": hex(frame.id),
        "extended": frame.extended,
        "rtr": frame.rtr,
        "data_hex": frame.data.hex(),
        "dlc": len(frame.data),
    }


def frame_from_json(entry: Any, time: float) -> Frame:
    try:
        written = entry["id"] if "id" in entry else entry["frame_id"]
        identifier = int(written, 0) if isinstance(written, str) else written
        data = bytes.fromhex(entry.get("data_hex", entry.get("hex", "")))
        extended, rtr = entry.get("extended", False), entry.get("rtr", False)
        if (
            (type(identifier), type(extended), type(rtr)) == (int, bool, bool)
            and 0 <= identifier <= id_bits(extended)
            and len(data) in FD_LENGTHS
            and (rtr or entry.get("dlc", len(data)) == len(data))
            and ("id_hex" not in entry or int(entry["id_hex"], 16) == identifier)
        ):
            data = b"" if rtr else data
            return Frame(identifier, data, extended, rtr, len(data) > 8, None, time)
    except (TypeError, ValueError, LookupError, AttributeError):
        pass
    raise invalid(f"a frame that is not valid: {str(entry)[:200]}")


class Bridge:
    """One request at a time. Pipes have no timeout on Windows, so threads read them."""

    def __init__(self, child: Child) -> None:
        self._child = child
        self._id = 0
        self._replies: queue.SimpleQueue[dict[str, Any] | LinkLost] = queue.SimpleQueue()
        self._stderr = b""
        self._broken: LinkLost | None = None
        self._readers = [
            threading.Thread(target=target, name="bridge", daemon=True)
            for target in (self._read_replies, self._read_stderr)
        ]
        for reader in self._readers:
            reader.start()

    def request(self, method: str, params: dict[str, Any], deadline: Deadline) -> dict[str, Any]:
        """The result, whose `ok` is false if the bridge says that it failed."""
        if self._broken:
            raise self._broken
        self._id += 1
        line = json.dumps({"id": self._id, "method": method, "params": params})
        try:
            if stdin := self._child.process.stdin:
                with contextlib.suppress(OSError):  # its end of output tells more
                    stdin.write(line.encode() + b"\n")
            return _result(self._reply(method, deadline))
        except LinkLost as error:
            # A reply that is given up on may have held frames.
            if tail := self._stderr.decode(errors="replace").strip():
                error.fields["stderr_tail"] = tail
            self._broken = error
            raise

    def _reply(self, method: str, deadline: Deadline) -> dict[str, Any]:
        waits = deadline.slices(doing=f"The bridge's {method}")
        while True:
            try:
                reply = self._replies.get(timeout=next(waits))
            except queue.Empty:
                continue
            except Expired as error:
                if error.error_type == "timeout":
                    raise LinkLost("can_adapter_timeout", error.summary, error.causes) from None
                raise
            if isinstance(reply, LinkLost):
                raise reply
            if reply["id"] == self._id:
                return reply

    def _read_replies(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            stdout = BufferedReader(self._child.process.stdout)  # type: ignore[type-var]
            while line := stdout.readline(MAX_LINE):
                if len(line) == MAX_LINE:
                    self._replies.put(invalid(f"a line of more than {MAX_LINE} bytes"))
                    return
                with contextlib.suppress(ValueError, RecursionError):
                    reply = json.loads(line)
                    if isinstance(reply, dict) and reply.get("id") == self._id:
                        self._replies.put(reply)
        self._readers[1].join(0.5)
        last_words = self._stderr.decode(errors="replace").strip().rpartition("\n")[2]
        summary = f"The bridge has exited{f': {last_words}' if last_words else ''}"
        hint = "It crashed or lost its adapter: run it by hand to see why."
        self._replies.put(LinkLost("can_adapter_process_exited", summary, [hint]))

    def _read_stderr(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            while (pipe := self._child.process.stderr) and (data := pipe.read(1 << 16)):
                self._stderr = (self._stderr + data)[-_STDERR_BYTES:]

    def end(self) -> None:
        with contextlib.suppress(HilError):
            self.request("close", {}, Deadline(1.0))
        self._child.end(0.2)
        for reader in self._readers:
            reader.join(1.0)


def _result(reply: dict[str, Any]) -> dict[str, Any]:
    result, error = reply.get("result"), reply.get("error")
    if isinstance(error, dict) and result is None:
        return {**error, "ok": False}
    if isinstance(result, dict) and error is None and isinstance(result.get("ok"), bool):
        return result
    raise invalid(f"a reply with neither a result nor an error: {str(reply)[:200]}")
