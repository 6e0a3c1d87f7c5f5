"""Ctrl-C and its kin: cancel the call so that its outcome is known, then end by that signal."""

from __future__ import annotations

import _thread
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator

ECHO_S = 0.1  # wrappers such as timeout(1) deliver one signal twice
_STOPPING = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]


class Signals:
    """The first one is noted in `received`. It cancels a call, or interrupts a wait."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.cancel = threading.Event()
        self._waiting, self._at = False, 0.0
        for number in _STOPPING:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._handle)

    def forget(self) -> None:
        self.received, self.cancel = None, threading.Event()

    @contextlib.contextmanager
    def interruptible(self, seconds: float | None = None) -> Iterator[None]:
        """Inside this a signal raises KeyboardInterrupt, and so does the end of `seconds`."""
        timer = None if seconds is None else threading.Timer(seconds, _interrupt_main)
        try:
            self._waiting = True
            if self.received:
                raise KeyboardInterrupt
            if timer:
                timer.start()
            yield
        finally:
            self._waiting = False
            if timer:
                timer.cancel()

    def _handle(self, number: int, _frame: object) -> None:
        if self.received == number == signal.SIGINT and time.monotonic() > self._at + ECHO_S:
            die(number)  # the user will not wait; children end with us all the same
        self.received, self._at = number, time.monotonic()
        if self._waiting:
            self._waiting = False
            raise KeyboardInterrupt
        # The interrupted code may hold the event's lock, so it is set from another thread.
        _thread.start_new_thread(self.cancel.set, ())


def _interrupt_main() -> None:
    if sys.platform == "win32":
        _thread.interrupt_main(signal.SIGTERM)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def die(number: int) -> int:
    """End by the signal itself, which is what makes a shell leave its loop or script too."""
    if sys.platform != "win32":
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    os._exit(128 + number)
