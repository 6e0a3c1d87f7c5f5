"""Ptys that stand in for a board's UART."""

import collections
import contextlib
import os
import select
import threading

import pytest

from support.project import eventually

_RETIRED = collections.deque()


def retire(far_end):
    """Close it later. Until then no other test gets this pty's name, which may still be leased."""
    _RETIRED.append(far_end)
    if len(_RETIRED) > 8:
        os.close(_RETIRED.popleft())


class Pty:
    """The board's end of a pty. It is left with the default settings, echo included."""

    def __init__(self):
        if not hasattr(os, "openpty"):
            pytest.skip("needs ptys")
        self._master, self._slave = os.openpty()
        self.path = os.ttyname(self._slave)
        self._answering = None
        self._unplugged = threading.Event()

    def entry(self, **settings):
        granted = {"allow_write": True}
        return {"plugin": "serial", "device": self.path, "permissions": granted, **settings}

    def send(self, data):
        view = memoryview(data.encode() if isinstance(data, str) else data)
        while view:
            view = view[os.write(self._master, view) :]

    def receive(self, seconds=0.05):
        ready = select.select([self._master], [], [], seconds)[0]
        return os.read(self._master, 65536) if ready else b""

    def received(self, size):
        data = bytearray()
        eventually(lambda: (data.extend(self.receive()), len(data) >= size)[1])
        return bytes(data)

    def answer(self, reply):
        """Send `reply(data)` for all that the host writes."""

        def serve():
            while not self._unplugged.is_set():
                if data := self.receive(0.01):
                    self.send(reply(data))

        self._answering = threading.Thread(target=serve, daemon=True)
        self._answering.start()

    def attributes(self):
        import termios

        return termios.tcgetattr(self._slave)

    def unplug(self):
        if not self._unplugged.is_set():
            self._unplugged.set()
            if self._answering:
                self._answering.join()
            os.close(self._master)
            retire(self._slave)


@contextlib.contextmanager
def plugged():
    pty = Pty()
    try:
        yield pty
    finally:
        pty.unplug()
