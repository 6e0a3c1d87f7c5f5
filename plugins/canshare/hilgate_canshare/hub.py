"""The heart of a broker: one real bus, and a queue for each participant."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import attrs

from hilgate_canshare.wire import Channel
from hilgate_sdk import Bus, Deadline, Declined, Frame, HilError, Host, Lease, now

MAX_QUEUE = 200_000
WAIT_S = 0.05
DRAIN_S = 0.25


@attrs.define(eq=False)
class Member:
    name: str
    writes: bool
    needs_silence: bool
    bell: Channel | None = None
    rung: bool = False
    queue: list[tuple[float, str]] = attrs.Factory(list)
    loss: str | None = None

    def ring(self) -> None:
        """Not again until it was heard, so that a participant that hangs blocks nobody."""
        if self.bell and not self.rung:
            self.rung = True
            with contextlib.suppress(OSError):
                self.bell.send_bytes(b"!")


@attrs.define
class BusHost:
    """What the real bus's driver sees. Each participant's own kernel permits, audits and logs."""

    name: str
    workspace: Path
    state_dir: Path
    lost: Callable[[str], None] = lambda _reason: None
    listening = True

    def sent(self, data: bytes) -> None:
        pass

    def as_host(self) -> Host:
        return cast(Host, self)


class Hub:
    def __init__(self, bus: Bus, host: BusHost) -> None:
        self.bus, self._host = bus, host
        host.lost = self._lost
        self.members: list[Member] = []
        self.lock = threading.RLock()  # held from reading to queueing, and across a send
        self.failure: str | None = None
        self._leases: list[Lease] = []
        self._waiting = threading.Lock()
        self._closed = False

    def open(self) -> None:
        resource = self.bus.config.resource_id
        for key in sorted({self.bus.identity(), *([f"resource:{resource}"] if resource else [])}):
            lease = Lease(key, self._host.workspace)
            lease.acquire(self._host.name, "sharing the bus", 0.0, Deadline())
            self._leases.append(lease)
        self.bus.open()
        threading.Thread(target=self._pump, name="pump", daemon=True).start()

    def close(self) -> None:
        """The caller holds `lock`."""
        if not self._closed:
            self._closed = True
            self.failure = self.failure or "its broker has closed it"
            with contextlib.suppress(Exception):
                self.bus.wake()
            with self._waiting, contextlib.suppress(Exception):
                self.bus.close()
            for lease in self._leases:
                lease.release()

    def join(self, member: Member) -> None:
        """The caller holds `lock`."""
        for other in self.members:
            if other.name == member.name:
                summary = f"The participant {member.name} is on the bus already."
                raise Declined("can_participant_busy", summary, ["Wait for it, or use another."])
            if (other.writes and member.needs_silence) or (other.needs_silence and member.writes):
                summary = (
                    f"{member.name} and {other.name} exclude each other: one must only listen."
                )
                raise Declined("can_listen_only_conflict", summary, [f"Wait for {other.name}."])
        self._drain()
        self.members.append(member)

    def read(self, member: Member, heard: bool) -> dict[str, Any]:
        """All that the adapter has by now, which is what keeps a participant's marks exact."""
        with self.lock:
            rung, member.rung = member.rung, True
            self._drain()
            frames, loss, member.queue, member.loss = member.queue, member.loss, [], None
            member.rung = rung and not heard
            if self.failure and not frames:
                raise HilError("device_lost", self.failure)
            return {"frames": frames, "lost": loss}

    def send(self, member: Member, frame: Frame) -> None:
        with self.lock:
            self._drain()
            if self.failure:
                raise Declined("device_lost", f"The bus is gone: {self.failure}.")
            others, sent = [other for other in self.members if other is not member], now()
            try:
                self.bus.send(frame)
            except Declined:
                raise
            except Exception:
                self._lost(f"a frame of {member.name} may or may not have gone out", others)
                raise
            self._deliver([(sent, frame.encode().decode())], others)

    def _pump(self) -> None:
        while not self.failure:
            with self.lock:
                received = self._receive()
            with self._waiting:
                try:
                    if not (received or self.failure):
                        self.bus.wait(WAIT_S)
                except Exception:  # the next read names the fault
                    threading.Event().wait(WAIT_S)

    def _drain(self) -> None:
        end = now() + DRAIN_S
        while self._receive() and now() < end:
            pass

    def _receive(self) -> bool:
        if self.failure:
            return False
        try:
            arrivals = [(time, payload.decode()) for time, payload in self.bus.receive()]
        except Exception as error:
            self.failure = str(error) or type(error).__name__
            self.close()  # so that a new broker can take over while our members linger
            for member in self.members:
                member.ring()
            return False
        if arrivals:
            self._deliver(arrivals, self.members)
        return bool(arrivals)

    def _deliver(self, frames: Sequence[tuple[float, str]], members: Sequence[Member]) -> None:
        for member in members:
            if len(member.queue) < MAX_QUEUE:
                member.queue += frames
            else:
                member.loss = member.loss or f"it left {MAX_QUEUE} frames unread at the broker"
            member.ring()

    def _lost(self, reason: str, members: Sequence[Member] | None = None) -> None:
        with self.lock:
            for member in self.members if members is None else members:
                member.loss = member.loss or reason
                member.ring()
