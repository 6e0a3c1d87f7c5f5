import contextlib
import threading

import pytest

from hilgate_sdk.conformance import base
from hilgate_sdk.conformance.transport import FarEnd, TransportContract
from hilgate_serial.transport import SerialPort
from support.ports import Pty, plugged


class Socket:
    """A link that leads to a new pty each time that one is plugged in."""

    def __init__(self, link):
        self.link = link
        self.plug()

    def plug(self):
        self.pty = Pty()
        self.link.symlink_to(self.pty.path)

    def unplug(self):
        self.link.unlink(missing_ok=True)
        self.pty.unplug()


class TestSerial(TransportContract):
    @pytest.fixture
    def socket(self, tmp_path):
        socket = Socket(tmp_path / "port")
        yield socket
        socket.unplug()

    @pytest.fixture
    def entry(self, socket):
        return {"plugin": "serial", "device": str(socket.link)}

    @pytest.fixture
    def far_end(self, socket):
        return FarEnd(
            send=lambda data: socket.pty.send(data),
            receive=lambda: socket.pty.receive(),
            unplug=socket.unplug,
            plug=socket.plug,
            burst_bytes=1 << 20,
        )

    @pytest.fixture
    def stall(self):
        return contextlib.nullcontext  # nobody reads the far end, so the pty fills up


@contextlib.contextmanager
def faulty(backend, folder):
    with plugged() as pty:
        harness = base.Harness({"plugin": "x", "device": pty.path}, folder, {"x": backend})
        with harness.bench:
            yield harness, FarEnd(send=pty.send, receive=pty.receive, patience_s=0.3)


def test_the_suite_catches_a_backend_that_drops_bytes(tmp_path):
    class Dropping(SerialPort):
        def read(self):
            return super().read()[:1000]

    with faulty(Dropping, tmp_path) as rig, pytest.raises(AssertionError, match="dropped"):
        TransportContract().test_a_burst_is_captured_with_no_reader(*rig)


def test_the_suite_catches_a_backend_that_ignores_its_deadline(tmp_path, monkeypatch):
    released = threading.Event()

    class Hanging(SerialPort):
        def write(self, data):
            released.wait()

    @contextlib.contextmanager
    def stall():
        yield
        released.set()

    monkeypatch.setattr(base, "PATIENCE_S", 0.3)
    with faulty(Hanging, tmp_path) as rig, pytest.raises(AssertionError, match="its deadline"):
        TransportContract().test_a_write_that_is_held_up_ends(*rig, stall, "deadline")
