"""A stand-in for a bench supply, on a pty."""

import os
import re
import select
import threading
import tty

from support.ports import retire

LIMITS = {"voltage_limit_v": 5.0, "current_limit_a": 0.5}
ALL = {"allow_set": True, "allow_output": True}


class StandInSupply:
    def __init__(self, plugin):
        self.plugin, self.ending = plugin, b"\n" if plugin == "rs3005p" else b""
        self.values = {"VSET1": "03.30", "ISET1": "0.100", "VOUT1": "03.29", "IOUT1": "0.042"}
        self.name = "RS-3005P V6.9 SN:0042"
        self.on, self.obeys, self.changes = False, True, []
        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def entry(self, **keys):
        device = os.ttyname(self._far)
        return {"plugin": self.plugin, "device": device, "permissions": ALL, **LIMITS, **keys}

    def _serve(self):
        while not self._stopping.is_set():
            if select.select([self._near], [], [], 0.02)[0]:
                sent = os.read(self._near, 100)
                for command in re.findall(rb"\*IDN\?|STATUS\?|OUT\d|[VI]\w+(?:\?|:[\d.]+)", sent):
                    if reply := self._answer(command.decode()):
                        os.write(self._near, reply.encode() + self.ending)

    def _answer(self, command):
        if command.endswith("?"):
            # With the output off, the status byte happens to be a newline.
            fixed = {"*IDN": self.name, "STATUS": chr(0x0A | self.on << 6)}
            stray = "K" if command == "ISET1?" and not self.ending else ""
            return (fixed | self.values)[command[:-1]] + stray
        self.changes.append(command)
        if self.obeys and command.startswith("OUT"):
            self.on = command == "OUT1"
        elif self.obeys:
            self.values.update([command.split(":")])
        return None

    def close(self):
        self._stopping.set()
        self._thread.join()
        os.close(self._near)
        retire(self._far)
