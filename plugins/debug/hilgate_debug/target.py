"""One call's view of a board: its memory, and the ELF files that are known to describe it."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hilgate_debug.expressions import Expression
from hilgate_debug.session import DebugSession
from hilgate_sdk import Call, Debugging, HilError, Probe, ProbeConfig, now
from hilgate_sdk.flashed import flashed_elfs
from hilgate_sdk.images import Image, invalid_image, read_image
from hilgate_sdk.notes import Note, note_halt
from hilgate_sdk.sessions import BY_A_DEBUGGER
from hilgate_sdk.symbols import onboard
from hilgate_sdk.symbols.elf import Elf, parsed_elf

# Nothing can reflash a board and start it again in less.
TRUSTED_GAP_S = 0.25
# While reads follow each other, whole comparisons take at most a twentieth of the time.
TRUSTED_MULTIPLE = 20
SLOW_PROOF_S = 1.0
LEFT_OVER = "is left over from before the reset, as the core has been halted since."


class _Proof(NamedTuple):
    renew_at: float
    last_used: float


_proofs: weakref.WeakKeyDictionary[Elf, dict[object, _Proof]] = weakref.WeakKeyDictionary()


class Target:
    """For a `verdict`, no earlier comparison of flash with the ELF is trusted."""

    def __init__(
        self,
        call: Call,
        debugger_id: str | None,
        image_path: str | None = None,
        *,
        verdict: bool = False,
    ) -> None:
        self.call, self._verdict = call, verdict
        self.device = call.device(Probe, debugger_id)
        self.config: ProbeConfig = self.device.config
        self._image_path = image_path
        self._proven: set[Elf] = set()
        self._usable = call.bench.source.usable()
        self.state_dir = self._usable.state_dir

    @property
    def core(self) -> Debugging:
        return self.device.able(Debugging)

    @property
    def session(self) -> DebugSession | None:
        return self.device.session(DebugSession)

    def read(self, address: int, size: int) -> bytes:
        return self.device.driver.read_memory(address, size) if size else b""

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 4), "little")

    @functools.cached_property
    def elfs(self) -> Sequence[Elf]:
        """Those that may describe the board. Pass one to `prove` before using it."""
        if self._image_path:
            return [self.elf_of(read_image(self.call, self.config, self._image_path))]
        if session := self.session:
            return session.elfs
        return onboard.known_elfs(self.state_dir, self.device.name, self.read)

    def require_elfs(self) -> Sequence[Elf]:
        if not self.elfs:
            raise HilError(
                "symbol_source_not_available",
                f"No ELF is known for {self.device.name}, so there are no symbols.",
                ["It was flashed elsewhere, or from a .hex or .bin: name its ELF as image_path."],
            )
        return self.elfs

    def elf_of(self, image: Image, *, about_to_flash: bool = False) -> Elf:
        if image.format != "elf":
            raise invalid_image(image.path, "has no symbols", "Name the ELF that it was made from.")
        if self.restricted and not about_to_flash:
            # An edited ELF could give a permitted name to any address, and still match flash.
            flashed = flashed_elfs(self.call, self.device.name)
            if all(image.sha256 != each.sha256 for each in flashed):
                raise self.closed(f"{image.path}, which is not the ELF last flashed,")
        return parsed_elf(image.path, image.sha256, lambda: image.content)

    def prove(self, elf: Elf) -> Elf:
        """Raise unless the board holds this ELF."""
        if elf in self._proven:
            return elf
        board, started = (self.state_dir, self.device.name), now()
        proofs = _proofs.setdefault(elf, {})
        last = proofs.pop(board, None)
        # A flash of ours makes the board's ELFs forgotten, but not one that the caller names.
        recent = last and started < last.last_used + TRUSTED_GAP_S and not self._image_path
        if last and recent and started < last.renew_at and not self._verdict:
            onboard.require_on_board(elf, onboard.landmarks(elf), self.read)
            renew_at = last.renew_at
        else:
            onboard.require_on_board(elf, onboard.proof(elf), self.read)
            took = now() - started
            renew_at = now() + max(TRUSTED_GAP_S, TRUSTED_MULTIPLE * took)
            if took > SLOW_PROOF_S and last and not elf.build_id:
                hint = "link it with --build-id to make that instant"
                self.call.warnings.append(f"Comparing {elf.path} took {took:.1f} s: {hint}.")
        proofs[board] = _Proof(renew_at, now())
        self._proven.add(elf)
        return elf

    def elf_with_code_at(self, address: int) -> Elf | None:
        elf = next((elf for elf in self.elfs if elf.has_code_at(address)), None)
        return elf and self.prove(elf)

    @functools.cached_property
    def _allowed(self) -> list[tuple[str, ...]]:
        """The list as the probe was opened with it, and as it is now: a name must be in both."""
        written = self._usable.devices.get(self.device.name)
        configs = (self.config, written and written.settings)
        lists = (getattr(config, "allowed_symbols", None) for config in configs)
        return [names for names in lists if names is not None]

    @property
    def restricted(self) -> bool:
        return bool(self._allowed)

    def closed(self, what: str, setting: str = "allowed_symbols") -> HilError:
        key = f"{self.device.name}.{setting}"
        hint = f"Only the operator can change {key} in the config: ask them."
        return HilError("permission_denied", f"{what} is closed by {key}.", [hint], permission=key)

    def require_unrestricted(self, what: str) -> None:
        if self.restricted:
            raise self.closed(what)

    def require_allowed(self, expression: Expression) -> None:
        """It must be listed, or be part of something that is."""
        wholes = {expression.upto(count) for count in range(len(expression.steps) + 1)}
        wholes |= {f"{expression.file}:{whole}" for whole in wholes if expression.file}
        if any(wholes.isdisjoint(names) for names in self._allowed):
            raise self.closed(expression.upto())

    def require_size(self, size: int) -> None:
        if size > self.config.max_dump_size_bytes:
            raise self.closed(f"Access to {size} bytes at once", "max_dump_size_bytes")

    def is_left_over(self, address: int) -> bool:
        """RAM outlasts a reset or flash, so until the core has run, it is the last run's."""
        return self._waits_at_reset and any(elf.initialises(address) for elf in self.elfs)

    def require_current(self, name: str, address: int) -> None:
        if self.is_left_over(address):
            hint = "Start the firmware first: reset it, use reset_after_flash, or run it to main."
            raise HilError("target_halted", f"{name} {LEFT_OVER}", [hint])

    @functools.cached_property
    def _waits_at_reset(self) -> bool:
        if (session := self.session) and session.stop and not self._verdict:
            return any(elf.starts_at(session.stopped_at) for elf in self.elfs)
        reason = Note(self.state_dir, self.device.name, "halted").read()
        if not reason or self.device.driver.state() == "running":
            return False
        return reason != BY_A_DEBUGGER or any(elf.starts_at(self.pc()) for elf in self.elfs)

    def left_halted(self, reason: str | None) -> None:
        note_halt(self.call, self.device.name, reason)

    @contextlib.contextmanager
    def paused(self, may_halt: bool) -> Iterator[None]:
        """The core is halted inside this, and as it was afterwards."""
        with self.device.exclusive():
            if self.device.driver.state() == "halted":
                yield
                return
            if not may_halt:
                summary = (
                    "The core is running, and its registers can only be read while it is halted."
                )
                raise HilError("target_running", summary, ["Ask for halt, or halt it first."])
            self.core.halt()
            try:
                yield
            finally:
                after = Target(self.call.cleanup(), self.device.name)
                # It may have reached a breakpoint just before we halted it.
                session = after.session
                if not (session and session.breakpoint_at(after.pc())):
                    after.core.resume()

    def pc(self) -> int:
        return self.core.read_registers(["pc"])["pc"]
