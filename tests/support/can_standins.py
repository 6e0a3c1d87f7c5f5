"""Stand-ins for CAN adapters. Each is also the other node on its bus, and has a config `entry`."""

import collections
import contextlib
import json
import os
import struct
import subprocess
import tempfile
import threading
import time
import uuid
from pathlib import Path

import attrs
import filelock

from hilgate_sdk import Frame, Plugins, field
from hilgate_sdk.can import FD_LENGTHS, BusConfig, CanBus
from support.ports import retire

HERE = Path(__file__).parent
WRITE = {"allow_write": True}


@attrs.frozen(kw_only=True)
class MemoryConfig(BusConfig):
    channel: str = field("Its identity.")


class MemoryWire:
    """A bus in memory. `answer(frame)` gives the frames with which the other node reacts."""

    def __init__(self):
        self.inbox, self.sent = collections.deque(), []
        self.answer = lambda frame: []
        self._channel, self._taken = uuid.uuid4().hex, 0
        wire = self

        class MemoryBus(CanBus):
            config_class = MemoryConfig
            settle_ms = 0

            def identity(self):
                return f"stand-in:{self.config.channel}"

            def open(self):
                pass

            def close(self):
                pass

            def wait(self, seconds):
                time.sleep(0.002)

            def read(self):
                frames = []
                while wire.inbox and isinstance(wire.inbox[0], Frame):
                    frames.append(wire.inbox.popleft())
                if wire.inbox and not frames and not isinstance(wire.inbox[0], Frame):
                    if isinstance(trouble := wire.inbox.popleft(), Exception):
                        raise trouble
                    self.host.lost(trouble)
                return frames

            def write(self, frame):
                wire.sent.append(frame)
                wire.send(*wire.answer(frame))

        self.backend = MemoryBus

    def entry(self, **keys):
        return {"plugin": "memory", "channel": self._channel, "permissions": WRITE, **keys}

    def plugins(self):
        return Plugins({"memory": self.backend})

    def send(self, *arrivals):
        """A frame, its text, an exception for an adapter that vanishes, or "lost"."""
        for item in arrivals:
            is_text = isinstance(item, str) and item != "lost"
            self.inbox.append(Frame.decode(item.encode()) if is_text else item)

    def read(self):
        fresh = self.sent[self._taken :]
        self._taken += len(fresh)
        return fresh


def _drain(descriptor):
    data = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(descriptor, 1 << 16):
            data += chunk
    return data


class _Pipes:
    """A folder with a named pipe each way, which the stand-in's other half opens."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for name in ("to_host", "from_host"):
            os.mkfifo(folder / name)
        self.to_host = os.open(folder / "to_host", os.O_RDWR)
        self.from_host = os.open(folder / "from_host", os.O_RDWR | os.O_NONBLOCK)

    def misbehave(self, fault):
        (self.folder / fault).touch()

    def close(self):
        os.close(self.to_host)
        os.close(self.from_host)


class BridgeWire(_Pipes):
    def entry(self, **keys):
        script = str(HERE / "can_bridge_standin.py")
        settings = {"executable": script, "channel": str(self.folder), "permissions": WRITE}
        return {"plugin": "canbridge", **settings, **keys}

    def send(self, frame):
        keys = {"id": frame.id, "extended": frame.extended, "rtr": frame.rtr}
        self.put({**keys, "data_hex": frame.data.hex()})

    def put(self, entry):
        os.write(self.to_host, json.dumps(entry).encode() + b"\n")

    def read(self):
        entries = map(json.loads, _drain(self.from_host).splitlines())
        return [
            Frame(e["id"], bytes.fromhex(e["data_hex"]), e["extended"], e["rtr"]) for e in entries
        ]


def build_pcan_library(folder, gcc="gcc"):
    library = Path(folder, "libpcanbasic.so")
    flags = ["-shared", "-fPIC", "-Wl,-soname,libpcanbasic.so"]
    subprocess.run([gcc, *flags, "-o", library, HERE / "can_pcanbasic_standin.c"], check=True)
    return library


class PcanWire(_Pipes):
    """The library finds its folder in the variable PCAN_STAND_IN."""

    EVENT = struct.Struct("=QIIBB64s6x")
    RTR, EXTENDED, FD, ECHO, ERROR, STATUS = 0x01, 0x02, 0x04, 0x20, 0x40, 0x80

    def __init__(self, folder):
        super().__init__(folder)
        self._started = time.monotonic()
        # Leases go by the channel's name, so tests that run side by side each take their own.
        for number in range(16, 0, -1):
            self.channel = f"PCAN_LANBUS{number}"
            self._claim = filelock.FileLock(Path(tempfile.gettempdir(), f"hilgate-{self.channel}"))
            with contextlib.suppress(filelock.Timeout):
                self._claim.acquire(blocking=False)
                break

    def entry(self, **keys):
        return {"plugin": "pcan", "channel": self.channel, "permissions": WRITE, **keys}

    def send(self, frame, flags=0):
        flags |= frame.rtr * self.RTR | frame.extended * self.EXTENDED | frame.fd * self.FD
        self.put(0, frame.id, flags, frame.data)

    def put(self, status, identifier=0, flags=0, data=b""):
        """What the next CAN_Read returns."""
        micros = int((time.monotonic() - self._started) * 1e6)
        code = FD_LENGTHS.index(len(data))
        os.write(self.to_host, self.EVENT.pack(micros, status, identifier, flags, code, data))

    def read(self):
        return [
            Frame(
                identifier, data[: FD_LENGTHS[code]], bool(kind & 2), bool(kind & 1), bool(kind & 4)
            )
            for _, _, identifier, kind, code, data in self.EVENT.iter_unpack(_drain(self.from_host))
        ]

    def close(self):
        super().close()
        self._claim.release()


class SlcanWire:
    """The far end of a pty. Like a real adapter, it acknowledges with lines that are no frames."""

    def __init__(self):
        import tty

        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port = os.ttyname(self._slave)
        self.commands, self._frames = [], collections.deque()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def entry(self, **keys):
        settings = {"interface": "slcan", "channel": self.port, "options": {"sleep_after_open": 0}}
        return {"plugin": "canadapter", **settings, "permissions": WRITE, **keys}

    def send(self, frame):
        letter = "r" if frame.rtr else "d" if frame.fd else "t"
        head = f"{letter.upper()}{frame.id:08X}" if frame.extended else f"{letter}{frame.id:03X}"
        line = f"{head}{FD_LENGTHS.index(len(frame.data)):X}{frame.data.hex()}\r"
        self.put(b"\r" + line.encode())

    def put(self, characters):
        os.write(self._master, characters)

    def read(self):
        return [self._frames.popleft() for _ in range(len(self._frames))]

    def _serve(self):
        import select

        pending = ""
        while not self._closing.is_set():
            if select.select([self._master], [], [], 0.02)[0]:
                *lines, pending = (pending + os.read(self._master, 4096).decode()).split("\r")
                for line in filter(None, lines):
                    self._obey(line)

    def _obey(self, line):
        if line[0] not in "tTrRdDbB":
            self.commands.append(line)
            return
        extended, letter = line[0].isupper(), line[0].lower()
        end = 9 if extended else 4
        data = bytes.fromhex(line[end + 1 :])
        self._frames.append(
            Frame(int(line[1:end], 16), data, extended, letter == "r", letter in "db")
        )
        os.write(self._master, b"z\r")

    def close(self):
        if not self._closing.is_set():
            self._closing.set()
            self._thread.join()
            os.close(self._master)
            retire(self._slave)
