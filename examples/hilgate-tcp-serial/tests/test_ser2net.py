"""Against the real ser2net on loopback, with a pty in place of the board."""

import contextlib
import os
import select
import shutil
import socket
import subprocess
import time
import tty

import psutil
import pytest

from hilgate_sdk import Bench
from hilgate_sdk.conformance.transport import FarEnd, TransportContract

SER2NET = shutil.which("ser2net", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
pytestmark = pytest.mark.skipif(SER2NET is None, reason="needs ser2net")


class Server:
    def __init__(self, folder):
        self._board, self._port = os.openpty()
        tty.setraw(self._port)
        self._config = folder / "ser2net.yaml"
        self.device = folder / f"tty{os.getpid()}"
        self.device.symlink_to(os.ttyname(self._port))
        # Bound but not listening, so that nothing else takes the number while ser2net is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.number = self._reservation.getsockname()[1]
        self._config.write_text(
            "connection: &board\n"
            f"  accepter: tcp,127.0.0.1,{self.number}\n"
            f"  connector: serialdev,{self.device},115200n81,local\n"
        )
        self.entry = {"plugin": "tcp_serial", "address": f"127.0.0.1:{self.number}"}
        self.start()

    def start(self):
        self._process = psutil.Popen([SER2NET, "-n", "-c", self._config], stdin=subprocess.DEVNULL)
        deadline = time.monotonic() + 10  # it keeps running when it rejects its config
        while not any(c.status == "LISTEN" for c in self._process.net_connections()):
            if time.monotonic() > deadline:
                self.stop()
                pytest.fail("ser2net does not listen")
            time.sleep(0.01)

    def stop(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.kill()
        self._process.wait()

    def close(self):
        self.stop()
        self._reservation.close()
        os.close(self._board)
        os.close(self._port)

    def send(self, data):
        while data:
            data = data[os.write(self._board, data) :]

    def receive(self):
        return os.read(self._board, 65536) if select.select([self._board], [], [], 0.05)[0] else b""


@pytest.fixture
def server(tmp_path):
    with contextlib.closing(Server(tmp_path)) as started:
        yield started


class TestContract(TransportContract):
    @pytest.fixture
    def entry(self, server):
        return server.entry

    @pytest.fixture
    def far_end(self, server):
        return FarEnd(
            send=server.send, receive=server.receive, unplug=server.stop, plug=server.start
        )

    @pytest.fixture
    def stall(self):
        return contextlib.nullcontext  # nobody reads the pty, so everything on the way fills up


def start_session(entry, folder):
    (folder / "workspace").mkdir()
    roots = {"workspace_root": str(folder / "workspace"), "state_root": str(folder / "state")}
    with Bench.open({"version": 1, **roots, "devices": {"uart": entry}}) as bench:
        return bench.call("com_session_start")


def test_a_port_that_another_client_has_is_refused(server, tmp_path):
    with socket.create_connection(("127.0.0.1", server.number)) as other:
        other.sendall(b"mine")
        while not server.receive():
            pass
        result = start_session({**server.entry, "open_wait_ms": 1000}, tmp_path)
    assert result.error_type == "com_port_open_failed"
    assert "in use" in result.summary


def test_a_port_that_the_server_cannot_open_is_refused(server, tmp_path):
    server.device.unlink()
    result = start_session({**server.entry, "open_wait_ms": 1000}, tmp_path)
    assert result.error_type == "com_port_open_failed"
