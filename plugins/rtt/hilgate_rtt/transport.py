"""The RTT transport: polling the rings through the probe that carries it."""

from __future__ import annotations

import contextlib
import threading
from typing import TYPE_CHECKING, cast

import attrs

from hilgate_rtt.block import MAX_CHANNELS, READ_OFFSET, WRITE_OFFSET, Ring, Unusable, read_ring
from hilgate_sdk import (
    Debugging,
    Declined,
    HilError,
    Host,
    Invalid,
    Region,
    Transport,
    TransportConfig,
    field,
    now,
)
from hilgate_sdk.ports import Lookback, Searching
from hilgate_sdk.symbols import onboard

if TYPE_CHECKING:
    from hilgate_sdk.symbols.elf import Elf

BUSY_POLL_S = 0.001
RECHECK_S = 1.0
LONG_MESSAGE = 128


@attrs.frozen(kw_only=True)
class RttConfig(TransportConfig):
    debugger: str = field("The probe that it is reached through.")
    channel: int = field("The RTT channel.", 0, minimum=0, maximum=MAX_CHANNELS - 1)
    symbol: str = field("The control block's name in the flashed ELF.", "_SEGGER_RTT")
    address: int | None = field("Its address instead.", None, minimum=0, maximum=0xFFFF_FF00)
    ram: tuple[Region, ...] = field("Where buffers may be, besides the ELF's variables.", ())
    poll_ms: float = field("The pause between polls of a quiet ring.", 10.0, minimum=1, maximum=50)
    find_timeout_s: float = field("How long the core may run with no block.", 5.0, minimum=0)
    write_timeout_s: float = field("How long the ring may stay full.", 2.0, minimum=0)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if (self.address or 0) % 4:
            raise Invalid("must be a multiple of 4", "address")

    def carrier(self) -> str:
        return self.debugger


class Rtt(Transport, Lookback, Searching):
    """It opens with no block to be seen, as it may be opened before the firmware is flashed."""

    config_class = RttConfig
    config: RttConfig
    settle_ms = 0

    def __init__(self, config: RttConfig, host: Host) -> None:
        super().__init__(config, host)
        self._woken = threading.Event()
        self._forget()

    def _forget(self) -> None:
        self._known: list[Elf] | None = None
        self._elf: Elf | None = None  # of those, the one that is on the board and has the block
        self._mismatch: str | None = None
        self._recheck_at = 0.0
        self._missing_since: float | None = None
        self._found_in: list[Elf] | None = None  # what was known when the block was last there
        self._backlog = False  # whether the ring holds what came before opening
        self._before = b""
        self._longest_line = self._line = 0
        self._dropped = False
        self._early = b""  # taken while a write waited
        self._pause = BUSY_POLL_S

    def identity(self) -> str:
        # The probe's own lease is taken with this one, and is what keeps other projects out.
        return f"rtt:{self.host.workspace}:{self.config.debugger}:{self.config.channel}"

    @property
    def _probe(self) -> Debugging:
        return cast(Debugging, self.host.carrier)

    def open(self) -> None:
        if not isinstance(self.host.carrier, Debugging):
            summary = f"RTT needs to write memory, and {self.config.debugger}'s backend cannot."
            raise Declined("not_supported", summary, ["Use the probe with another backend."])
        self._forget()
        self._woken.clear()
        try:
            ring = self._ring()
        except Unusable as reason:
            self.warn(f"{self.host.name} is silent for now: {reason}.")
            return
        if self._waits_at_reset():
            self._store(ring.descriptor + READ_OFFSET, ring.written)
        else:
            self._backlog = True
            # What was read last is still there, up to where the firmware has come round again.
            kept = ring.read - ring.written if ring.written < ring.read else ring.read
            if size := min(kept, LONG_MESSAGE):
                self._before = self._probe.read_memory(ring.start + ring.read - size, size)

    def before_opening(self) -> bytes:
        return self._before

    def deafness(self) -> str | None:
        give_up_at = now() + self.config.find_timeout_s
        while True:
            try:
                self._ring()
                return None
            except Unusable as reason:
                if self._probe.state() == "halted":
                    # It may be halted in its start-up code, which has just cleared the block.
                    return None if self._found_in == self._known else str(reason)
                if now() >= give_up_at:
                    return str(reason)
            self.deadline.sleep(self.config.poll_ms / 1000)

    def _waits_at_reset(self) -> bool:
        """RAM outlasts a reset, so until the core has run, the ring is that of the run before."""
        if self._probe.state() != "halted":
            return False
        if (elf := self._elf) is None:
            return True  # there is no telling, and old output must never pass for new
        pc = self._probe.read_registers(["pc"])["pc"]
        return elf.starts_at(pc) or not elf.has_code_at(pc)

    def close(self) -> None:
        self._forget()

    def check_link(self) -> None:
        self._probe.check_link()

    def wait(self, seconds: float) -> None:
        self._woken.wait(min(seconds, self._pause))
        self._woken.clear()
        self._pause = min(2 * self._pause, self.config.poll_ms / 1000)

    def wake(self) -> None:
        self._woken.set()

    def _address(self) -> int:
        config, read = self.config, self._probe.read_memory
        known = onboard.known_elfs(self.host.state_dir, config.debugger, read)
        if known != self._known or (self._mismatch and now() >= self._recheck_at):
            self._known, self._mismatch = known, None
            self._elf = next((elf for elf in known if self._block_in(elf) is not None), None)
            if self._elf:
                self._prove(self._elf, whole=True)
        if (address := self._block_in(self._elf) if self._elf else config.address) is not None:
            return address
        if self._mismatch:
            raise Unusable(self._mismatch)
        lack = f"the flashed ELF has no {config.symbol}" if known else "no ELF has been flashed"
        raise Unusable(f"{lack}, and no address is configured")

    def _block_in(self, elf: Elf) -> int | None:
        if (address := self.config.address) is not None:
            return address if any(r.start <= address < r.end for r in elf.variables) else None
        symbols = elf.find(self.config.symbol)
        return symbols[0].address if len(symbols) == 1 else None

    def _prove(self, elf: Elf, whole: bool) -> None:
        pieces = onboard.proof(elf) if whole else onboard.landmarks(elf)
        try:
            onboard.require_on_board(elf, pieces, self._probe.read_memory)
        except HilError as error:
            if error.error_type != "symbol_source_changed":
                raise
            self._elf, self._mismatch = None, error.summary.rstrip(".")
            self._recheck_at = now() + RECHECK_S

    def _ring(self, *, down: bool = False) -> Ring:
        address, config, elf = self._address(), self.config, self._elf
        ring = read_ring(self._probe.read_memory, address, config.channel, down=down)
        places = [(region.start, region.end) for region in config.ram]
        if elf and (variable := elf.symbol_at(ring.start, "object")):
            within = any(r.start <= variable.address < r.end for r in elf.variables)
            places += [(variable.address, variable.address + variable.size)] * within
        if any(start <= ring.start and ring.start + ring.size <= end for start, end in places):
            return ring
        if not (down or elf or config.ram):
            return ring  # there is nothing to check it against, and it is only read
        raise Unusable(
            f"the RTT buffer of {ring.size} bytes at {ring.start:#010x} is neither within one "
            "variable of the flashed ELF nor in the port's `ram` setting"
        )

    def _store(self, address: int, offset: int) -> None:
        self._probe.write_memory(address, offset.to_bytes(4, "little"))

    def read(self) -> bytes:
        early, self._early = self._early, b""
        if self._dropped:  # told only now, as what the ring held came before the gap
            if early:
                return early
            self._dropped = False
            self.host.lost("the RTT ring filled up, and the firmware drops what does not fit")
        try:
            data = self._take()
        except Unusable as reason:
            self._backlog = False
            if self._probe.state() == "halted" or self._missing_since is None:
                self._missing_since = now()
            elif now() - self._missing_since > self.config.find_timeout_s:
                # A port that cannot hear must not let "nothing was printed" pass.
                raise ConnectionError(str(reason)) from None
            return early
        self._missing_since = None
        if data:
            self._pause = BUSY_POLL_S
        return early + data

    def _take(self) -> bytes:
        ring, data = self._ring(), b""
        if ring.pending:
            data = b"".join(
                self._probe.read_memory(*s) for s in ring.spans(ring.read, ring.pending)
            )
            after = self._ring()
            if after._replace(written=ring.written) != ring or after.pending < ring.pending:
                # The firmware has started afresh, and our offset would point into its old output.
                self.host.lost("the firmware set up its RTT ring again while that was being read")
                return b""
            self._store(ring.descriptor + READ_OFFSET, ring.written)
            if ring.drops_when_full:
                self._dropped |= self._may_have_dropped(ring, data) and not self._backlog
        self._backlog, self._found_in = False, self._known
        return data

    def _may_have_dropped(self, ring: Ring, data: bytes) -> bool:
        """A message that does not fit is skipped whole, so the ring need not have been full."""
        lengths = [len(line) + 1 for line in data.split(b"\n")]
        lengths[0] += self._line
        self._longest_line, self._line = max(self._longest_line, *lengths), lengths[-1] - 1
        message = max(min(self._longest_line, ring.size // 2), min(LONG_MESSAGE, ring.size // 4))
        # The firmware has gone on writing, and had no more room until our offset was stored.
        meanwhile = 0
        with contextlib.suppress(Unusable):
            if (later := self._ring()).read == ring.written:
                meanwhile = later.pending
        return ring.free - meanwhile < message

    def write(self, data: bytes) -> None:
        if self._elf:
            self._prove(self._elf, whole=False)
        sent, moved_at = 0, now()
        while sent < len(data):
            count, reason = 0, "the firmware does not read its RTT ring, which is full"
            try:
                count = self._put(data[sent:])
                # Firmware that answers as it reads stops once its own ring is full.
                self._early += self._take() if sent + count < len(data) else b""
            except Unusable as unusable:
                reason = str(unusable)
            if count:
                sent, moved_at = sent + count, now()
            elif now() - moved_at >= self.config.write_timeout_s:
                raise self._unwritten(sent, len(data), reason)
            else:
                self.deadline.sleep(BUSY_POLL_S)
        self._pause = BUSY_POLL_S
        self.wake()

    def _put(self, data: bytes) -> int:
        ring = self._ring(down=True)
        count, done = min(len(data), ring.free), 0
        for address, size in ring.spans(ring.written, count):
            self._probe.write_memory(address, data[done : done + size])
            done += size
        if count:
            self._store(ring.descriptor + WRITE_OFFSET, (ring.written + count) % ring.size)
        return count

    def _unwritten(self, sent: int, size: int, reason: str) -> HilError:
        summary = f"{self.host.name} took {sent} of {size} bytes: {reason}."
        causes = ["The core is halted or has crashed, or its firmware takes no input: check it."]
        if sent:
            return HilError("serial_write_incomplete", summary, causes, bytes_written=sent)
        return Declined("serial_write_failed", summary, causes)
