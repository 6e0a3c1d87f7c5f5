"""The board's own protocol, which the three backends and `hilgate sim` speak."""

from __future__ import annotations

import hmac
import json
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hilgate_sim.board.bxcan import CanFrame
from hilgate_sim.board.direct_probe import DirectProbe
from hilgate_sim.board.layout import FLASH, FLASH_SIZE
from hilgate_sim.board.protocol import BELL, Refusal, encode
from hilgate_sim.board.session import Reply, Session

if TYPE_CHECKING:
    from hilgate_sim.board.server import Server

LONGEST_HELLO = 200
DRAIN_S = 0.002
MOST_UNTAKEN = 1 << 18  # pieces of output kept for a client that has stopped taking them


class ControlSession(Session):
    def __init__(self, server: Server, ring: Callable[[], None]) -> None:
        super().__init__()
        self._server, self._ring = server, ring
        self._chip, self._probe, self._wiring = server.chip, server.probe, server.wiring
        self._direct = DirectProbe(self._probe)
        self._heard: list[object] = []
        self._tied = False

    def answer(self) -> Reply | None:
        if not self.trusted and len(self.buffer) > LONGEST_HELLO:
            raise PermissionError("no key")
        if (line := self._take_line()) is None:
            return None
        if line == BELL and self.trusted:
            return Reply(BELL, False)
        name, *arguments = json.loads(line)
        if not self.trusted and name != "hello":
            raise PermissionError("no key")
        try:
            reply = {"value": getattr(self, f"do_{name}")(*arguments)}
        except Refusal as refusal:
            reply = dict(zip(("error", "summary"), refusal.args, strict=True))
        return Reply(encode(reply), name == "probe")

    def close(self) -> None:
        self.do_detach()
        self._wiring.uart_listeners.pop(id(self), None)
        self._wiring.can_listeners.pop(id(self), None)
        self._server.stopping |= self._tied

    # The process

    def do_hello(self, key: str) -> dict[str, Any]:
        if not hmac.compare_digest(key, self._server.key):
            raise PermissionError("wrong key")
        self.trusted = True
        return {
            "pid": os.getpid(),
            "serial": self._probe.serial,
            "uart_delay_ms": self._wiring.uart_delay_s * 1000,
            **self._server.exposed,
        }

    def do_counters(self) -> dict[str, int]:
        self._server.pacer.finish_booting()
        return vars(self._chip.counters)

    def do_expose(self) -> dict[str, Any]:
        return self._server.expose()

    def do_tie(self) -> None:
        """End when this connection does."""
        self._tied = True

    # What hands can do to a real board

    def do_powered(self) -> bool:
        return self._chip.powered

    def do_power(self, on: bool) -> None:
        self._chip.switch_power(on)

    def do_unplug_probe(self) -> None:
        self._server.hang_up_on(self._probe.owner)

    def do_load(self, segments: list[tuple[int, str]]) -> None:
        for address, text in segments:
            if not FLASH <= address <= FLASH + FLASH_SIZE - len(text) // 2:
                raise Refusal("flash_failed", f"{address:#010x} is outside flash.")
            self._chip.flash.overwrite(address - FLASH, bytes.fromhex(text))

    def do_press_reset(self) -> None:
        self._chip.reset()

    # The probe

    def do_attach(self) -> None:
        if not self._probe.claim(self):
            raise Refusal("probe_in_use", "Another debugger is attached to the simulated board.")

    def do_detach(self) -> None:
        if self._probe.owner is self:
            core = self._chip.core
            core.place_breakpoints(set())
            core.debug_enabled &= core.halted
            self._probe.release(self)

    def do_probe(self, action: str, *arguments: object) -> object:
        self.do_attach()
        if not self._chip.powered:
            raise Refusal("target_not_detected", "The simulated board's power is off.")
        self._server.pacer.finish_booting()
        self._wiring.deliver()  # a byte's delay must start before the halt is confirmed
        return getattr(self._direct, action)(*arguments)

    # The UART and the bus

    def do_listen(self, wire: str) -> int:
        """Returns the number by which this listener sends frames."""
        self._server.pacer.finish_booting()
        self._wiring.deliver()
        if wire == "uart":
            self._wiring.uart_listeners[id(self)] = lambda data: self._hear(data.hex())
        else:
            self._wiring.can_listeners[id(self)] = self._hear_frame
        return id(self)

    def do_take(self) -> list[object]:
        self._wiring.deliver()
        if len(self._heard) >= MOST_UNTAKEN:
            raise Refusal("data_lost", "The simulated board's output was not read in time.")
        heard, self._heard = self._heard, []
        # A reader drains until it finds nothing, which a UART with no baud rate never allows.
        self._server.rest_until = time.monotonic() + DRAIN_S if heard else 0.0
        return heard

    def do_send_bytes(self, text: str) -> None:
        self._wiring.send_bytes(bytes.fromhex(text))

    def do_send_frame(self, sender: int, can_id: int, text: str, extended: bool, rtr: bool) -> None:
        self._wiring.send_frame(CanFrame(can_id, bytes.fromhex(text)[:8], extended, rtr), sender)

    def _hear_frame(self, frame: CanFrame) -> None:
        self._hear((frame.id, frame.data.hex(), frame.extended, frame.rtr, time.perf_counter()))

    def _hear(self, piece: object) -> None:
        if not self._heard:
            self._ring()
        if len(self._heard) < MOST_UNTAKEN:
            self._heard.append(piece)
