"""A session on a port or bus: its capture, and how far its reader has come."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from hilgate_sdk import (
    Call,
    Device,
    Expired,
    HilError,
    Journal,
    Position,
    Probe,
    Record,
    Session,
    Stream,
)
from hilgate_sdk.notes import Note, halted_causes, note_halt

RETURN_POLL_S = 0.02
BY_A_DEBUGGER = "a debugger"  # every other reason for a halt is a reset


def data_lost(device: str, reason: str) -> HilError:
    hint = "No verdict can span missing data: remove the cause, then run it again."
    return HilError("data_lost", f"Data from {device} is missing: {reason}.", [hint], device=device)


def device_lost(device: str, reason: str) -> HilError:
    hint = "It was unplugged or lost power: check its cable, then start a new session."
    return HilError("device_lost", f"{device} is gone: {reason}.", [hint], device=device)


def already_open(device: str) -> HilError:
    summary = f"{device} is already open, and fail_on must see it from the start."
    return HilError("session_already_active", summary, ["Stop its session first."])


def between(journal: Journal, start: Position, end: Position) -> Iterator[Record]:
    while start < end and (batch := journal.read(start)):
        for record in batch:
            if record.start >= end:
                return
            yield record
        start = batch[-1].end


def boards_behind(call: Call, debugger: str | None) -> list[str]:
    """The probes of the boards that a port or bus with this `debugger` setting may lead to."""
    if debugger:
        return [debugger]
    devices = call.bench.source.usable().devices
    return [name for name, entry in devices.items() if issubclass(entry.driver, Probe)]


def silence_causes(call: Call, debugger: str | None) -> list[str]:
    """What we did ourselves that can keep output from a step."""
    several = len(boards_behind(call, debugger)) > 1
    hint = "Another board's reset counts for this device too: set its `debugger` in the config."
    return [*halted_causes(call, debugger), *[hint] * several]


def _core_state(call: Call, board: str, *, connect: bool) -> str:
    try:
        probe = call.device(Probe, board)
        return probe.driver.state() if connect or probe.is_open else "unknown"
    except Expired:
        raise
    except HilError:
        return "unknown"


class CaptureSession(Session):
    watching = False  # whether it has a fail_on

    def __init__(self, device: Device[Stream]) -> None:
        self.name, self.capture = device.name, device.capture
        self.debugger: str | None = device.config.debugger
        self.position = Position()
        self.answered = False  # whether an expectation was met

    def absence_start(self, call: Call) -> Position:
        """A reset that may have been another board's excuses nothing that came before it."""
        if len(boards_behind(call, self.debugger)) > 1:
            return self.position
        return max(self.position, self.capture.journal.last_mark)

    def require_running(self, call: Call) -> None:
        """Raise if we left the board halted, as its silence then proves nothing."""
        for board, reason in self._left_halted(call):
            self._refuse_if_halted(call, board, reason)

    def require_still_running(self, call: Call) -> None:
        """Under a debugger, the BKPT of a failed assertion halts the core without a word."""
        for board in set(boards_behind(call, self.debugger)) & call.held().keys():
            if _core_state(call, board, connect=False) == "halted":
                summary = f"{board} is halted, so silence on {self.name} proves nothing."
                hint = "It met a breakpoint or an assertion: `hilgate registers` shows where."
                raise HilError("target_halted", summary, [hint], device=self.name)

    def _require_has_run(self, call: Call) -> None:
        """As `require_running`, unless the firmware had its turn earlier in the session."""
        for board, reason in () if self.answered else self._left_halted(call):
            debugged = reason == BY_A_DEBUGGER and call.held().get(board)
            if not debugged and all(label == b"flash" for label in self._marks()):
                self._refuse_if_halted(call, board, reason)

    def _marks(self) -> list[bytes]:
        journal = self.capture.journal
        return [r.data for r in between(journal, Position(), journal.end) if r.kind == "mark"]

    def _left_halted(self, call: Call) -> list[tuple[str, str]]:
        state_dir = call.state_dir
        boards = boards_behind(call, self.debugger)
        return [(name, why) for name in boards if (why := Note(state_dir, name, "halted").read())]

    def _refuse_if_halted(self, call: Call, board: str, reason: str) -> None:
        if _core_state(call, board, connect=True) == "running":  # its reset button was pressed
            note_halt(call, board, None)
        else:
            summary = (
                f"{board} was left halted by {reason}, so silence on {self.name} proves nothing."
            )
            causes = ["Start the firmware first, with a reset or reset_after_flash."]
            if len(boards_behind(call, self.debugger)) > 1:
                causes.append(f"{self.name} is on another board: set its `debugger` in the config.")
            raise HilError("target_halted", summary, causes, device=self.name)

    def drain(self) -> None:
        """Record all that the board has sent by now, also what is still on its way."""
        if settle_s := self.capture.settle_s:
            time.sleep(settle_s)
        self.capture.catch_up()

    def skip_backlog(self) -> None:
        self.drain()
        self.position = self.capture.journal.end

    def check(self, device: Device[Any]) -> None:
        capture = self.capture
        capture.sync()
        if capture.failure:
            raise device_lost(device.name, capture.failure)
        if capture.loss:
            raise data_lost(device.name, capture.loss)

    def check_finally(self, call: Call, device: Device[Any]) -> None:
        """`check`, for the last time before a run or a test passes."""
        self.capture.sync()
        # A port that the firmware provides stays away while the board is halted or switched off.
        if self.capture.down and not self._left_halted(call) and self._marks()[-1:] != [b"power"]:
            while self.capture.down and not self.capture.failure:
                call.deadline.sleep(RETURN_POLL_S)
        if self.watching:
            self.drain()
        self.check(device)
        if self.watching:
            self._require_has_run(call)

    def finish(self, call: Call, device: Device[Any]) -> None:
        """End the session, and raise if it has seen anything that fails a run."""
        try:
            self.check_finally(call, device)
        finally:
            device.end_session()
