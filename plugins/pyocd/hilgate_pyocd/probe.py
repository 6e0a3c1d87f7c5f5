"""A probe through pyOCD, which stays open in a worker process."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from hilgate_pyocd.link import PYTHON, WorkerLink, require_pyocd
from hilgate_pyocd.selection import FAMILIES, choose, find_on_usb, remote_address, same_serial
from hilgate_sdk import (
    Checksumming,
    CoreState,
    Debugging,
    FlashBank,
    Flashing,
    Found,
    HilError,
    Invalid,
    ProbeConfig,
    ResetMode,
    Segment,
    field,
    usb,
)
from hilgate_sdk.channels import endpoint_key
from hilgate_sdk.processes import tool_environment

CLOSE_WITHIN_S = 3.0


@attrs.frozen(kw_only=True)
class PyOcdConfig(ProbeConfig):
    target_type: str | None = field("pyOCD's name for the chip, if the probe does not tell.", None)
    # Not editable: it can name a host to connect to.
    probe_id: str | None = field(
        "The probe's serial number or a part of it, or remote:HOST:PORT.", None, minimum=1
    )
    speed_khz: int = field("The debug clock.", 1000, minimum=1, editable=True)
    reset_delay_ms: float = field(
        "The pause after a reset request.", 5.0, minimum=1, maximum=10_000, editable=True
    )

    def __attrs_post_init__(self) -> None:
        if self.target_type is not None and not re.fullmatch(r"\w[\w.+-]*", self.target_type):
            raise Invalid("must be a name from `pyocd list --targets`", "target_type")
        try:
            remote_address(self.probe_id)
        except ValueError as error:
            raise Invalid(f"after remote: {error}", "probe_id") from None


class PyOcd(Flashing, Debugging, Checksumming):
    config_class = PyOcdConfig
    config: PyOcdConfig
    _link: WorkerLink | None = None
    _serial = ""  # of the probe that the lease is for
    _banks: Sequence[FlashBank] | None = None

    @classmethod
    def discover(cls) -> Sequence[Found]:
        return usb.found_probes(FAMILIES)

    def describe(self) -> Mapping[str, Any]:
        from importlib.metadata import version

        require_pyocd()
        return {"version": version("pyocd"), "target_type": self.config.target_type}

    def identity(self) -> str:
        if remote := remote_address(self.config.probe_id):
            return endpoint_key(*remote)
        if self._link is None:
            self._serial = find_on_usb(self.config.probe_id) or self._find_with_pyocd()
        return usb.probe_key(self._serial, FAMILIES)

    def open(self) -> None:
        self._link, self._banks = self._start_worker(), None
        options = {
            "frequency": self.config.speed_khz * 1000,
            "reset.post_delay": self.config.reset_delay_ms / 1000,
            **({"target_override": self.config.target_type} if self.config.target_type else {}),
        }
        try:
            self._ask("select", self._unique_id(), options)
        except HilError as error:
            if error.error_type == "target_type_unknown":
                raise self._unknown_target(error) from None
            raise
        self._ask("attach")

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            try:
                if link.in_step:
                    with contextlib.suppress(HilError):
                        link.ask(self.deadline.within(CLOSE_WITHIN_S), "close")
            finally:
                link.close()

    def identify(self) -> Mapping[str, Any]:
        return dict(self._ask("identify"))

    def state(self) -> CoreState:
        state: CoreState = self._ask("state")
        return state

    def read_memory(self, address: int, size: int) -> bytes:
        return bytes.fromhex(self._ask("read_memory", address, size))

    def write_memory(self, address: int, data: bytes) -> None:
        self._ask("write_memory", address, data.hex())

    def reset(self, mode: ResetMode) -> None:
        self._ask("reset", mode != "run")

    def resume(self) -> None:
        self._ask("resume")

    def halt(self) -> None:
        self._ask("halt")

    def read_registers(self, names: Sequence[str]) -> Mapping[str, int]:
        return dict(self._ask("read_registers", list(names)))

    def write_register(self, name: str, value: int) -> None:
        self._ask("write_register", name, value)

    def set_breakpoint(self, address: int) -> None:
        self._ask("set_breakpoint", address)

    def clear_breakpoint(self, address: int) -> None:
        self._ask("clear_breakpoint", address)

    def flash_map(self) -> Sequence[FlashBank]:
        if self._banks is None:
            self._banks = [
                FlashBank(**{**bank, "sectors": tuple(bank["sectors"])})
                for bank in self._ask("flash_map")
            ]
        return self._banks

    def program(self, segments: Sequence[Segment], progress: Callable[[int], None]) -> None:
        self._ask("program", [(s.address, s.data.hex()) for s in segments], progress=progress)

    def flash_matches(self, segment: Segment) -> bool:
        return bool(self._ask("flash_matches", segment.address, segment.data.hex()))

    def _ask(self, request: str, *arguments: object, **options: Any) -> Any:
        assert self._link
        return self._link.ask(self.deadline, request, *arguments, **options)

    def _start_worker(self) -> WorkerLink:
        return WorkerLink(tool_environment(self.host.workspace), self.warn)

    def _find_with_pyocd(self) -> str:
        """pyOCD sees probes that the USB inventory misses, at the cost of starting it."""
        with contextlib.closing(self._start_worker()) as link:
            return choose(self.config.probe_id, link.ask(self.deadline, "list_probes"))

    def _unique_id(self) -> str:
        if remote := remote_address(self.config.probe_id):
            return f"remote:{remote[0]}:{remote[1]}"
        attached = self._ask("list_probes")
        if self.config.probe_id is None:
            choose(None, attached)
        return choose(self._serial, attached, same_serial)

    def _unknown_target(self, error: HilError) -> HilError:
        name = self.config.target_type or "TARGET"
        install = f"{PYTHON} -m pyocd pack install {name}"
        return HilError(
            error.error_type,
            f"pyOCD does not know the target {name}." if self.config.target_type else error.summary,
            [
                f"Its CMSIS pack is not installed: ask the operator to run `{install}`.",
                "target_type is misspelt: compare it with `pyocd list --targets`.",
            ],
        )
