"""A session on a port or bus: its capture, and how far its reader has come."""

from __future__ import annotations

import time
from typing import Any

from hilgate_sdk import Device, HilError, Position, Session, Stream


def data_lost(device: str, reason: str) -> HilError:
    hint = "No verdict can span missing data: remove the cause, then run it again."
    return HilError("data_lost", f"Data from {device} is missing: {reason}.", [hint], device=device)


def device_lost(device: str, reason: str) -> HilError:
    hint = "It was unplugged or lost power: check its cable, then start a new session."
    return HilError("device_lost", f"{device} is gone: {reason}.", [hint], device=device)


class CaptureSession(Session):
    def __init__(self, device: Device[Stream]) -> None:
        self.capture = device.capture
        self.position = Position()

    def skip_backlog(self) -> None:
        """Move past all that is buffered, also what still lingers in the adapter."""
        if settle_s := self.capture.settle_s:
            time.sleep(settle_s)
        self.capture.sync()
        self.position = self.capture.journal.end

    def check(self, device: Device[Any]) -> None:
        capture = self.capture
        capture.sync()
        if capture.failure:
            raise device_lost(device.name, capture.failure)
        if capture.loss:
            raise data_lost(device.name, capture.loss)
