"""The Probe interface, and the abilities that a probe may add to it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal

import attrs

from hilgate.drivers import DeviceConfig, Driver, effect, reading
from hilgate.models import field

INTERLOCK = ("allow_raw_debugger_commands", "allow_mass_erase")
ResetMode = Literal["run", "halt", "init"]
CoreState = Literal["running", "halted", "unknown"]


@attrs.frozen
class Segment:
    address: int
    data: bytes = attrs.field(repr=False)

    @property
    def end(self) -> int:
        return self.address + len(self.data)


@attrs.frozen(kw_only=True)
class Region:
    start: int = field("The first address.", minimum=0)
    size: int = field("The size in bytes.", minimum=1)

    @property
    def end(self) -> int:
        return self.start + self.size


@attrs.frozen(kw_only=True)
class FlashBank(Region):
    name: str
    # Only "main" may be written without the operator's say. If in doubt, it is "other".
    role: Literal["main", "external", "otp", "options", "other"]
    sectors: tuple[int, ...] = ()  # their sizes, in order; empty if unknown
    erased_value: int = 0xFF


@attrs.frozen(kw_only=True)
class ProbeConfig(DeviceConfig):
    keep_warm_s: float = field("How long the probe stays open after a call.", 30.0, minimum=0)
    flash_address: int | None = field("Where a .bin image starts.", None, minimum=0)
    flash_regions: tuple[Region, ...] = field("Ranges to allow besides main flash.", ())
    allowed_roots: tuple[str, ...] = field("Workspace folders for images.", (".",), minimum=1)
    allowed_extensions: tuple[str, ...] | None = field("If set, the only image types.", None)
    max_image_mb: int = field("The largest image file.", 256, minimum=1)
    allowed_symbols: tuple[str, ...] | None = field("If set, all that may be read.", None)
    max_dump_size_bytes: int = field("The largest single read.", 1 << 20, minimum=1)
    svd: str | None = field("The chip's SVD file.", None, editable=True)
    auto_recover: Literal["reset_halt", "reset_run", "off"] = field(
        "What a failed run does to the board.", "reset_halt"
    )


class Probe(Driver):
    """Controls one core. Nothing here assumes an architecture."""

    kind = "debugger"
    config_class: ClassVar[type[DeviceConfig]] = ProbeConfig
    config: ProbeConfig
    permissions = (
        "allow_flash",
        "allow_reset",
        "allow_debug_execution",
        "allow_memory_write",
        *INTERLOCK,
    )
    halts_at_reset = True  # if not, output from before a reset cannot be told exactly from after

    @reading(opens=False)
    def describe(self) -> Mapping[str, Any]:
        """Facts that need no probe, such as the tool's `executable` and `version`."""
        return {}

    @reading()
    def identify(self) -> Mapping[str, Any]:
        """What the probe says about itself and the chip."""
        return {}

    @reading()
    @abstractmethod
    def state(self) -> CoreState:
        """Ask the core. Never answer from a cache."""

    @reading()
    @abstractmethod
    def read_memory(self, address: int, size: int) -> bytes:
        """Return exactly `size` bytes, without halting the core."""

    @abstractmethod
    def reset(self, mode: ResetMode) -> None:
        """Reset once. `init` halts and also runs the tool's chip set-up, if it has any."""

    @effect("allow_debug_execution")
    @abstractmethod
    def resume(self) -> None:
        """Let a halted core run, also off a breakpoint. A running core is left alone."""

    def check_link(self) -> None:
        self.state()

    @effect("allow_reset")
    def restart(self, mode: ResetMode) -> bool:
        """Reset, and mark the board's captures. Returns whether that mark is exact."""
        if mode != "run":
            with self.host.restarting("reset"):
                self.reset(mode)
        elif self.host.listening and self.halts_at_reset:
            # Old output lingers in USB buffers, so it must drain while the core is held.
            with self.host.restarting("reset"):
                self.reset("halt")
            self.resume()
        else:
            with self.host.restarting("reset"):
                pass
            self.reset("run")
        return self.halts_at_reset


class Flashing(Probe):
    """The ability to program flash."""

    @reading()
    @abstractmethod
    def flash_map(self) -> Sequence[FlashBank]:
        """The chip's banks, found without halting it. Empty if they are unknown."""

    @abstractmethod
    def program(self, segments: Sequence[Segment], progress: Callable[[int], None]) -> None:
        """On a core that `reset("init")` halted: erase the sectors that these touch, and write.

        The rest of each touched sector is left erased, and no other sector changes. Report the
        bytes written so far to `progress`, where the tool tells.
        """

    @effect("allow_flash", blocked_by=INTERLOCK)
    def halt_for_flash(self, mode: Literal["halt", "init"]) -> None:
        """Reset into halt: `init` before programming, `halt` to leave a clean core after it."""
        with self.host.restarting("flash"):
            self.reset(mode)

    @effect("allow_flash", persistent=True, blocked_by=INTERLOCK)
    def flash(self, segments: Sequence[Segment], progress: Callable[[int], None]) -> None:
        with self.host.restarting("flash"):
            self.program(segments, progress)


class Checksumming(ABC):
    """The ability to compare flash on the target, faster than reading it back."""

    @effect("allow_flash", blocked_by=INTERLOCK)
    @abstractmethod
    def flash_matches(self, segment: Segment) -> bool:
        """Destroys RAM and registers, so it is only for use after `halt_for_flash`."""


class Debugging(Probe):
    """The ability to stop the core and look inside it. Register names are lower case."""

    @effect("allow_debug_execution", blocked_by=INTERLOCK[:1])
    @abstractmethod
    def halt(self) -> None:
        """Return once the core is halted."""

    @reading()
    @abstractmethod
    def read_registers(self, names: Sequence[str]) -> Mapping[str, int]:
        """Read from a halted core. A running one is the error `target_running`."""

    @effect("allow_memory_write")
    @abstractmethod
    def write_register(self, name: str, value: int) -> None: ...

    @effect("allow_memory_write")
    @abstractmethod
    def write_memory(self, address: int, data: bytes) -> None:
        """Write without halting the core. An aligned 2 or 4 bytes are one access."""

    @effect("allow_debug_execution", blocked_by=INTERLOCK[:1])
    @abstractmethod
    def set_breakpoint(self, address: int) -> None:
        """Set a hardware breakpoint. It lasts until cleared or until the probe closes."""

    @effect(None)
    @abstractmethod
    def clear_breakpoint(self, address: int) -> None: ...
