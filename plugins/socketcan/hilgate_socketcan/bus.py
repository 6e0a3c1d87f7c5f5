"""A SocketCAN interface. Its bit rate and modes belong to `ip link`, so they are only checked."""

from __future__ import annotations

import contextlib
import errno
import json
import re
import socket
import struct
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from hilgate_sdk import Declined, Found, Frame, HilError, Invalid, field, now
from hilgate_sdk.can import BusConfig, listen_only_refused
from hilgate_sdk.can_adapters import PythonCanBus

if TYPE_CHECKING:
    import can

INTERFACES = Path("/sys/class/net")
RECEIVE_BUFFER = 8 << 20

# From Linux's if_arp.h, if.h, socket.h and sock_diag.h.
_ARPHRD_CAN, _IFF_UP, _CAN_MTU = 280, 1, 16
_SO_RCVBUFFORCE, _SO_MEMINFO, _MEMINFO = 33, 55, struct.Struct("32xI")


@attrs.frozen(kw_only=True)
class SocketCanConfig(BusConfig):
    channel: str = field("The network interface, such as can0.")
    bitrate: int | None = field(  # type: ignore[assignment]
        "The rate that the link should have.", None, minimum=1, editable=True
    )

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        # An empty name would hear every bus of the machine.
        if not re.fullmatch(r"\w[\w.@-]{0,14}", self.channel, re.ASCII):
            raise Invalid("must name one network interface, such as can0", "channel")


def _attribute(channel: str, name: str) -> int | None:
    try:
        return int((INTERFACES / channel / name).read_text(), 0)
    except (OSError, ValueError):
        return None


class SocketCan(PythonCanBus):
    """A CAN network interface of Linux."""

    config_class = SocketCanConfig
    config: SocketCanConfig

    @classmethod
    def discover(cls) -> Sequence[Found]:
        names = sorted(path.name for path in INTERFACES.glob("*"))
        return [
            Found(f"SocketCAN interface {name}", {"channel": name})
            for name in names
            if _attribute(name, "type") == _ARPHRD_CAN
        ]

    def identity(self) -> str:
        return f"socketcan:{self.config.channel}"

    def arguments(self) -> dict[str, Any]:
        channel = self.config.channel
        if _attribute(channel, "type") != _ARPHRD_CAN:
            others = ", ".join(found.settings["channel"] for found in self.discover()) or "none"
            summary = f"There is no CAN interface {channel}. This machine has: {others}."
            hint = "The adapter is unplugged, or this is not Linux: check with `ip link`."
            raise Declined("can_interface_not_found", summary, [hint])
        setup = f"ip link set {channel} up type can bitrate {self.config.bitrate or 500000}"
        if not (_attribute(channel, "flags") or 0) & _IFF_UP:
            hint = f"Ask the operator to run `{setup}` as root."
            raise Declined("can_interface_down", f"The interface {channel} is down.", [hint])
        if self.config.fd and _attribute(channel, "mtu") == _CAN_MTU:
            hint = f"Ask the operator to take it down and run `{setup} dbitrate RATE fd on`."
            raise Declined("can_adapter_open_failed", f"{channel} is not set up for FD.", [hint])
        if self.config.passive or self.config.bitrate:
            self._check_link_settings()
        # Whatever the config says: a classic socket is deaf to FD frames, which is no absence.
        return {"interface": "socketcan", "channel": channel, "fd": True}

    def _check_link_settings(self) -> None:
        config = self.config
        try:
            link = self._link_settings()
        except (HilError, ValueError, LookupError) as error:
            if config.passive:
                raise listen_only_refused(f"`ip` cannot tell its mode ({error})") from None
            return
        if config.passive and "LISTEN-ONLY" not in link.get("ctrlmode", ()):
            raise listen_only_refused(f"{config.channel} was not set up with `listen-only on`")
        actual = link.get("bittiming", {}).get("bitrate")
        if actual and config.bitrate and abs(actual - config.bitrate) > config.bitrate / 100:
            self.warn(
                f"{config.channel} runs at {actual} bit/s, not {config.bitrate}: see ip link."
            )

    def _link_settings(self) -> dict[str, Any]:
        from hilgate_sdk.processes import Child, find_program, tool_environment

        workspace, folders = self.host.workspace, [Path("/usr/sbin"), Path("/sbin")]
        program = find_program("ip", workspace, "not_supported", "Install iproute2.", folders)
        command = [str(program), "-json", "-details", "link", "show", "dev", self.config.channel]
        _, output = Child(command, env=tool_environment(workspace)).output(self.deadline, "ip link")
        return dict(json.loads(output)[0].get("linkinfo", {}).get("info_data", {}))

    def confirm(self) -> None:
        self._socket: socket.socket = self.bus.socket  # type: ignore[attr-defined]
        self._drops = 0
        # The default holds under 300 frames. Only root gets more than net.core.rmem_max.
        for option in (socket.SO_RCVBUF, _SO_RCVBUFFORCE):
            with contextlib.suppress(PermissionError):
                self._socket.setsockopt(socket.SOL_SOCKET, option, RECEIVE_BUFFER)

    def fetch(self, wait_s: float) -> Sequence[Frame]:
        frames = super().fetch(wait_s)
        # A full socket drops frames with no error.
        [drops] = _MEMINFO.unpack(self._socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 36))
        if drops != self._drops:
            lost, self._drops = drops - self._drops, drops
            self.missed(f"the socket dropped {lost} frames; raise net.core.rmem_max")
        return frames

    def is_own(self, message: can.Message) -> bool:
        return False  # a socket never hears itself, and is_rx is false for every local process

    def times(self, stamps: Sequence[float]) -> list[float]:
        # The kernel stamps with the wall clock. A pause between two readings only adds to this.
        offset = min(-time.time() + now() for _ in range(2))
        latest = now()
        return [min(stamp + offset, latest) for stamp in stamps]

    def error_name(self, message: can.Message) -> str:
        return self.linux_error_name(message)

    def was_declined(self, error: can.CanError) -> bool:
        # With no code, python-can found the socket full and sent nothing.
        return error.error_code in (None, errno.ENOBUFS, errno.ENETDOWN, errno.ENXIO)
