"""The `tcp_serial` backend: a serial port that a server such as ser2net offers as raw TCP."""

import select
import socket

import attrs

from hilgate_sdk import Declined, Invalid, Transport, TransportConfig, field
from hilgate_sdk.channels import endpoint_key, split_address

CONNECT_S = 3.0
CHUNK = 1 << 16
# A server that loses power says nothing. These find that out within about five seconds.
KEEPALIVE = {"TCP_KEEPIDLE": 2, "TCP_KEEPALIVE": 2, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 3}


@attrs.frozen(kw_only=True)
class Settings(TransportConfig):
    address: str = field("The server, as HOST:PORT.")
    open_wait_ms: int = field("How long the server takes to open its port.", 200, minimum=0)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        try:
            split_address(self.address)
        except ValueError as error:
            raise Invalid(str(error), "address") from None


class TcpSerial(Transport):
    config_class = Settings
    config: Settings
    settle_ms = 100  # the server gathers bytes into packets, and the network delays them
    _socket: socket.socket
    _early: bytes  # what the board printed while we were opening

    def identity(self) -> str:
        return endpoint_key(*split_address(self.config.address))

    def open(self) -> None:
        try:
            patience = self.deadline.within(CONNECT_S).remaining()
            self._socket = socket.create_connection(split_address(self.config.address), patience)
            self._tune()
            self._await_port()
        except OSError as error:
            raise Declined(
                "com_port_open_failed",
                f"{self.config.address} gives no serial port: {error}.",
                [
                    "The server is not running, or the address is wrong: check both.",
                    "Another client has the port, or it is unplugged: look at the server.",
                ],
            ) from None

    def close(self) -> None:
        if hasattr(self, "_socket"):
            self._socket.close()

    def wait(self, seconds: float) -> None:
        select.select([self._socket], [], [], seconds)

    def read(self) -> bytes:
        early, self._early = self._early, b""
        return early or self._receive()

    def _receive(self) -> bytes:
        try:
            data = self._socket.recv(CHUNK)
        except BlockingIOError:
            return b""
        if not data:
            raise ConnectionError("the server closed the connection")
        return data

    def write(self, data: bytes) -> None:
        waits = self.deadline.slices(doing=f"The write to {self.config.address}")
        while data:
            if select.select([], [self._socket], [], next(waits))[1]:
                data = data[self._socket.send(data) :]

    def _tune(self) -> None:
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A large buffer would take whole writes that a stuck server never gets.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, CHUNK // 4)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in KEEPALIVE.items():
            if hasattr(socket, option):  # each system has some of them
                self._socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)

    def _await_port(self) -> None:
        """The server accepts, and only then opens its port, or else says why not and hangs up.

        That message must not pass for the board's output, and no reset may come before the opening.
        """
        self.deadline.sleep(self.config.open_wait_ms / 1000)
        early = b""
        try:
            while len(early) < CHUNK and (data := self._receive()):
                early += data
        except OSError as error:
            said = early[-200:].decode(errors="replace").strip()
            raise ConnectionError(said or error) from None
        self._early = early
