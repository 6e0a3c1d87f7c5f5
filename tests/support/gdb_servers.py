"""GDB servers other than QEMU's: real OpenOCD, and a scripted stand-in."""

import contextlib
import socket
import threading

from hilgate_gdb.packets import Decoder, frame
from support.board import PROBE_PERMISSIONS
from support.tools import need

PERMISSIONS = dict.fromkeys(PROBE_PERMISSIONS, True)


def openocd_on_a_pipe(board):
    commands = ("gdb_port pipe", "tcl_port disabled", "telnet_port disabled")
    command = [need("openocd"), *(word for text in commands for word in ("-c", text))]
    command += ["-f", board.openocd_interface_cfg, "-f", "target/stm32f4x.cfg"]
    command += ["-c", "adapter srst delay 0"]
    settings = {"command": command, "probe_id": board.serial}
    return {"plugin": "gdb", "permissions": PERMISSIONS, **settings}


class StandInServer:
    """On loopback. `answers` maps the start of a request to its payloads; b"\\x03" is one too."""

    def __init__(self, answers=()):
        self.heard = []
        self.answers = {b"?": [b"S05"], b"c": [], b"\x03": [b"S02"], **dict(answers)}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._serve, daemon=True).start()

    def probe(self, **settings):
        address = f"127.0.0.1:{self.port}"
        return {"plugin": "gdb", "permissions": PERMISSIONS, "address": address, **settings}

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                with self._listener.accept()[0] as client:
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._talk(client)

    def _talk(self, client):
        decoder = Decoder()
        while data := client.recv(65536):
            decoder.feed(data)
            for request in iter(decoder.take, None):
                client.sendall(b"+" + self._answer(request))
            if data.endswith(b"\x03"):
                client.sendall(self._answer(b"\x03"))

    def _answer(self, request):
        self.heard.append(request)
        fitting = (reply for start, reply in self.answers.items() if request.startswith(start))
        return b"".join(map(frame, next(fitting, [b""])))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
