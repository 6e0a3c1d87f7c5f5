"""The `sim` backend: the simulated board's debug probe."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import attrs

from hilgate_sdk import (
    Checksumming,
    CoreState,
    Debugging,
    FlashBank,
    Flashing,
    ProbeConfig,
    ResetMode,
    Segment,
)
from hilgate_sim import lease_keys
from hilgate_sim.board import layout
from hilgate_sim.board.protocol import serial_number
from hilgate_sim.device import SimDevice
from hilgate_sim.settings import BoardChoice

BANKS = (
    FlashBank(
        name="flash",
        role="main",
        start=layout.FLASH,
        size=layout.FLASH_SIZE,
        sectors=layout.SECTORS,
    ),
    FlashBank(name="otp", role="otp", start=layout.OTP, size=layout.OTP_SIZE),
    FlashBank(name="options", role="options", start=layout.OPTIONS, size=layout.OPTIONS_SIZE),
)


@attrs.frozen(kw_only=True)
class SimProbeConfig(BoardChoice, ProbeConfig):
    pass


class SimProbe(SimDevice, Flashing, Debugging, Checksumming):
    """The probe of a simulated Nucleo-F446RE."""

    config_class = SimProbeConfig
    config: SimProbeConfig

    def identity(self) -> str:
        return lease_keys.probe(self._folder)

    def open(self) -> None:
        super().open()
        self._link.request(self.deadline, "attach")

    def close(self) -> None:
        try:
            # Waited for, so that the probe is free before its lease is.
            if self._links and not self._link.unanswered:
                self._link.request(self.deadline.within(2), "detach")
        finally:
            super().close()

    def describe(self) -> Mapping[str, Any]:
        return {"simulated": True}

    def identify(self) -> Mapping[str, Any]:
        return {"probe_id": serial_number(self._folder), "target": "STM32F446RE (simulated)"}

    def state(self) -> CoreState:
        return cast(CoreState, self._do("state"))

    def read_memory(self, address: int, size: int) -> bytes:
        return bytes.fromhex(self._do("read_memory", address, size))

    def write_memory(self, address: int, data: bytes) -> None:
        self._do("write_memory", address, data.hex())

    def reset(self, mode: ResetMode) -> None:
        self._do("reset", mode != "run")

    def halt(self) -> None:
        self._do("halt")

    def resume(self) -> None:
        self._do("resume")

    def read_registers(self, names: Sequence[str]) -> Mapping[str, int]:
        return dict(self._do("read_registers", list(names)))

    def write_register(self, name: str, value: int) -> None:
        self._do("write_register", name, value)

    def set_breakpoint(self, address: int) -> None:
        self._do("set_breakpoint", address)

    def clear_breakpoint(self, address: int) -> None:
        self._do("clear_breakpoint", address)

    def flash_map(self) -> Sequence[FlashBank]:
        return BANKS

    def program(self, segments: Sequence[Segment], progress: Callable[[int], None]) -> None:
        self._do("program", [(segment.address, segment.data.hex()) for segment in segments])
        progress(sum(len(segment.data) for segment in segments))

    def flash_matches(self, segment: Segment) -> bool:
        return self.read_memory(segment.address, len(segment.data)) == segment.data

    def _do(self, action: str, *arguments: object) -> Any:
        return self._link.request(self.deadline, "probe", action, *arguments)
