"""A bus behind a bridge: a program that drives the adapter and answers on its standard output."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from hilgate_canbridge.protocol import VERSION, Bridge, frame_from_json, frame_to_json, invalid
from hilgate_sdk import Deadline, Declined, Frame, HilError, field, now
from hilgate_sdk.can import BusConfig, listen_only_refused
from hilgate_sdk.can_polled import PolledBus
from hilgate_sdk.processes import Child, find_program, in_workspace, tool_environment

BATCH = 1024


@attrs.frozen(kw_only=True)
class CanBridgeConfig(BusConfig):
    executable: str = field("The bridge: a program or a .py file, outside the workspace.")
    channel: str = field("What the bridge is asked to open.", minimum=1)
    poll_interval_ms: int = field("How often it is asked, after a send.", 2, minimum=1)
    timeout_s: float = field("The longest that the bridge may take.", 10.0, minimum=0.01)


class CanBridge(PolledBus):
    """An adapter behind a program that speaks the CAN bridge protocol."""

    config_class = CanBridgeConfig
    config: CanBridgeConfig
    _running: Bridge | None = None

    def identity(self) -> str:
        return f"canbridge:{self._program()}:{self.config.channel}"

    def _program(self) -> Path:
        name, workspace = self.config.executable, self.host.workspace
        script = Path(name).expanduser()
        if script.suffix.lower() == ".py" and script.is_absolute() and script.is_file():
            if in_workspace(script, workspace):
                summary = f"{name} is inside the workspace, where nothing is executed."
                raise HilError("config_invalid", summary, ["Install it outside the workspace."])
            return script.resolve()
        hint = "Set executable to the bridge's absolute path."
        return find_program(name, workspace, "can_adapter_not_found", hint).resolve()

    def open(self) -> None:
        config, program = self.config, self._program()
        self.forget()
        self.poll_s = config.poll_interval_ms / 1000
        command = [sys.executable, program] if program.suffix.lower() == ".py" else [program]
        try:
            environment = tool_environment(self.host.workspace)
            self._running = Bridge(Child(command, env=environment, cwd=program.parent))  # type: ignore[arg-type]
        except OSError as error:
            summary, hint = f"{program} does not start: {error}.", "Run it by hand to see why."
            raise Declined("can_adapter_process_start_failed", summary, [hint]) from None
        keys = ("channel", "bitrate", "fd", "data_bitrate", "poll_interval_ms")
        params = {key: getattr(config, key) for key in keys}
        params |= {"listen_only": config.passive, "receive_own_messages": False}
        opened = self._ask("open", {**params, "clear_rx_queue": False}, self.deadline)
        if opened.get("protocol_version") != VERSION:
            summary = f"The bridge speaks version {opened.get('protocol_version')}, not {VERSION}."
            raise Declined("can_adapter_protocol_unsupported", summary, ["Update the bridge."])
        if config.passive and opened.get("listen_only") is not True:
            raise listen_only_refused("the bridge did not answer with listen_only: true")

    def close(self) -> None:
        bridge, self._running = self._running, None
        if bridge:
            bridge.end()

    def fetch(self, wait_s: float) -> Sequence[Frame]:
        # Not the caller's deadline: a cancelled call must not cost the capture a reply.
        deadline = Deadline(wait_s + self.config.timeout_s)
        result = self._ask("read", {"max_frames": BATCH, "wait_timeout_s": wait_s}, deadline)
        entries, arrived = result.get("frames"), now()
        if not isinstance(entries, list):
            raise invalid("a read result with no list of frames")
        frames = [frame_from_json(entry, arrived) for entry in entries]
        origins = (entry.get("origin") for entry in entries)
        return [f for f, origin in zip(frames, origins, strict=True) if origin != "participant_tx"]

    def send(self, frame: Frame) -> None:
        if self.config.fd and not frame.fd:
            summary = "The bridge protocol cannot mark a frame as classic on a CAN FD bus."
            raise Declined("not_supported", summary, ["Send it as CAN FD."])
        super().send(frame)

    def transmit(self, frame: Frame) -> None:
        self._ask("send", {"frame": frame_to_json(frame)}, self.deadline)

    def _ask(self, method: str, params: dict[str, Any], deadline: Deadline) -> dict[str, Any]:
        if self._running is None:
            raise ConnectionError("the bridge is closed")
        result = self._running.request(method, params, deadline)
        if result["ok"]:
            return result
        name = "can_adapter_open_failed" if method == "open" else f"can_{method}_failed"
        reason = str(result.get("summary") or result.get("message") or "it gives no reason")[:300]
        raise HilError(
            str(result.get("error_type") or name)[:64],
            f"The bridge's {method} failed: {reason}",
            ["Its adapter or the bus has a fault: check both."],
        )
