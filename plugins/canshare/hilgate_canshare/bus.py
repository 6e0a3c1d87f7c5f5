"""One participant of a shared bus. `BusConfig.parts` writes its entry; nobody does so by hand."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, TypeVar, cast

import attrs

from hilgate_canshare.real_bus import build_bus, fingerprint
from hilgate_canshare.wire import (
    VERSION,
    Card,
    Channel,
    broker_gone,
    checked,
    clock_origin,
    hear,
    say,
)
from hilgate_sdk import Deadline, Declined, Frame, Host, field
from hilgate_sdk.can import BusConfig, CanBus, Share
from hilgate_sdk.processes import python_command, tool_environment

LEAVE_S = 10.0
T = TypeVar("T")


@attrs.frozen(kw_only=True)
class ParticipantConfig(BusConfig):
    bitrate: int | None = field("As on the bus.", None)  # type: ignore[assignment]
    bus: dict[str, Any] = field("The entry of the bus that is shared.")
    share: Share = field("This participant's entry under shares.")

    def passes(self, frame: Frame) -> bool:
        terms = self.share.filter
        return super().passes(frame) and (not terms or any(t.passes(frame) for t in terms))


class Participant(CanBus):
    """A participant of a bus that has `shares`."""

    config_class = ParticipantConfig
    config: ParticipantConfig

    def __init__(self, config: Any, host: Host) -> None:
        super().__init__(config, host)
        self._label = host.name.rpartition("/")[2]
        self._channel: Channel | None = None
        self._bell: Channel | None = None
        self._turn = threading.Lock()
        self._sent = 0
        self._skew = 0.0
        self._waited_in_vain: int | None = None  # the thread
        self._heard: list[bool] = []  # a ring of the bell that the broker must be told of

    def identity(self) -> str:
        return f"{build_bus(self.config.bus, self.host).identity()}/participant:{self._label}"

    def open(self) -> None:
        from filelock import FileLock, Timeout

        real = build_bus(self.config.bus, self.host)
        card, share = Card.of(real.identity()), self.config.share
        writes = bool((share.permissions or {}).get("allow_write")) and not self.config.listen_only
        member = {
            "name": self._label,
            "writes": writes,
            "needs_silence": share.requires_listen_only,
        }
        hello = {"version": VERSION, "settings": fingerprint(real), "member": member}
        self._sent, self._heard, self._waited_in_vain = 0, [], None
        # One at a time, so that two who find no broker do not both start one.
        turn = FileLock(card.path.with_suffix(".lock"))
        for pause in self.deadline.slices(doing="Joining the shared bus"):
            with contextlib.suppress(Timeout), turn.acquire(timeout=pause, poll_interval=0.005):
                if not self._join(card, hello):
                    with self._new_broker(card):
                        if not self._join(card, hello):
                            raise broker_gone()
                return

    def _join(self, card: Card, hello: dict[str, Any]) -> bool:
        if (channel := _within(self.deadline, card.connect)) is None:
            return False
        try:
            say(channel, hello)
            welcome = checked(_reply(channel, self.deadline))
        except (OSError, EOFError):
            welcome = {"retired": True}
        except BaseException:
            channel.close()
            raise
        if welcome.get("retired"):
            channel.close()
            return False
        self._channel, self.settle_ms = channel, welcome["settle_ms"]
        self._skew = clock_origin() - welcome["origin"]
        self._bell = _within(self.deadline, card.connect)
        if self._bell is None:
            raise broker_gone()
        say(self._bell, {"bell": self._label})
        return True

    @contextlib.contextmanager
    def _new_broker(self, card: Card) -> Iterator[None]:
        """Not a `Child`: it outlives us if others are still on the bus."""
        host, flags = self.host, 0
        if sys.platform == "win32":
            flags = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
        process = subprocess.Popen(
            python_command("hilgate_canshare.broker"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd=card.path.parent,
            env=tool_environment(host.workspace),
            start_new_session=True,
            creationflags=flags,
        )
        threading.Thread(target=process.wait, name="broker reaper", daemon=True).start()
        order = {"name": host.name.rpartition("/")[0], "bus": self.config.bus, "card": card.path}
        order |= {"workspace": host.workspace, "state_dir": host.state_dir}
        with cast(IO[bytes], process.stdin) as stdin, cast(IO[bytes], process.stdout) as stdout:
            try:
                stdin.write(json.dumps(order, default=str).encode() + b"\n")
                outcome = _within(self.deadline, stdout.read)
            except BaseException:
                process.kill()
                raise
            if not outcome:
                raise broker_gone()
            checked(json.loads(outcome))
            yield

    def close(self) -> None:
        channel, bell, self._channel, self._bell = self._channel, self._bell, None, None
        if channel:
            # It hangs up only after releasing the bus, if we were the last.
            with contextlib.closing(channel), contextlib.suppress(OSError, EOFError):
                say(channel, "leave")
                channel.poll(LEAVE_S)
        if bell:
            bell.close()

    def wait(self, seconds: float) -> None:
        if (bell := self._bell) and bell.poll(seconds):
            bell.recv_bytes()
            self._heard.append(True)
        else:
            self._waited_in_vain = threading.get_ident()

    def read(self) -> Sequence[Frame]:
        # The bell will ring for whatever comes. A mark reads from another thread, and always asks.
        if self._waited_in_vain == threading.get_ident():
            self._waited_in_vain = None
            return []
        reply = self._ask({"read": bool(self._heard and self._heard.pop())})
        if reply["lost"]:
            self.host.lost(reply["lost"])
        return [Frame.decode(text.encode(), time + self._skew) for time, text in reply["frames"]]

    def send(self, frame: Frame) -> None:
        share = self.config.share
        if share.requires_listen_only:
            summary = f"{self.host.name} only listens (requires_listen_only)."
            raise Declined("can_listen_only_mode", summary, ["Send as another participant."])
        if share.max_frames is not None and self._sent >= share.max_frames:
            summary = f"{self.host.name} has sent its {share.max_frames} frames (max_frames)."
            hint = "Ask the operator to raise max_frames."
            raise Declined("can_participant_frame_budget_exhausted", summary, [hint])
        super().send(frame)

    def write(self, frame: Frame) -> None:
        self._sent += 1
        self._ask({"send": frame.encode().decode()}, self.deadline)

    def _ask(self, request: object, deadline: Deadline | None = None) -> dict[str, Any]:
        with self._turn:
            if (channel := self._channel) is None:
                raise broker_gone()
            try:
                say(channel, request)
                reply = _reply(channel, deadline or Deadline(self.config.timeout_s))
            except BaseException as error:
                self._channel = None  # its reply may still come, and be taken for the next one's
                channel.close()
                if isinstance(error, OSError | EOFError):
                    raise broker_gone() from None
                raise
        return checked(reply)


def _reply(channel: Channel, deadline: Deadline) -> dict[str, Any]:
    # An answer that is about to come is taken even by a cancelled call, which keeps the session.
    if not channel.poll(0.5):
        waits = deadline.slices(doing="The shared bus's broker")
        while not channel.poll(next(waits)):
            pass
    return dict(hear(channel))


def _within(deadline: Deadline, blocking: Callable[[], T]) -> T:
    """For a call that takes no timeout."""
    values: list[T] = []
    thread = threading.Thread(target=lambda: values.append(blocking()), daemon=True)
    thread.start()
    waits = deadline.slices(doing="Joining the shared bus")
    while thread.is_alive():
        thread.join(next(waits))
    return values[0]
