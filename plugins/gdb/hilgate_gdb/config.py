"""The settings of a GDB server. None is editable: each names a program, a host or a command."""

from __future__ import annotations

from pathlib import Path

import attrs

from hilgate_sdk import Invalid, ProbeConfig, field
from hilgate_sdk.channels import split_address


@attrs.frozen(kw_only=True)
class GdbConfig(ProbeConfig):
    address: str | None = field("The server, as HOST:PORT.", None)
    socket: str | None = field("Or the absolute path of its Unix socket.", None)
    command: tuple[str, ...] | None = field("Or a program that serves on a pipe.", None, minimum=1)
    probe_id: str | None = field("The serial number of the probe behind the server.", None)
    reset_command: str | None = field("The monitor command that resets into halt.", None, minimum=1)
    flash_as_memory: bool = field("Whether plain writes program flash_regions.", False)
    resume_after_attach: bool = field("Whether a core found stopped was running before.", True)

    def __attrs_post_init__(self) -> None:
        if sum(way is not None for way in (self.address, self.socket, self.command)) != 1:
            raise Invalid("give exactly one of address, socket and command", "address")
        if self.socket is not None and not Path(self.socket).is_absolute():
            raise Invalid("must be an absolute path", "socket")
        if self.flash_as_memory and not self.flash_regions:
            raise Invalid("needs flash_regions, to say where flash is", "flash_as_memory")
        if self.address is not None:
            try:
                split_address(self.address)
            except ValueError as error:
                raise Invalid(str(error), "address") from None
