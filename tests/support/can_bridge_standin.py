"""A stand-in CAN bridge. Its channel is a folder of named pipes; a file there selects a fault."""

import json
import os
import select
import sys
import time
from pathlib import Path


class Bridge:
    def open(self, channel, listen_only, **others):
        self.folder, self.pending = Path(channel), b""
        (self.folder / "opened").write_text(json.dumps({"pid": os.getpid(), **others}))
        while self.fault("stall"):
            time.sleep(0.01)
        if self.fault("no_adapter"):
            return {"ok": False, "summary": "no adapter is attached"}
        self.incoming = os.open(self.folder / "to_host", os.O_RDWR)
        self.outgoing = os.open(self.folder / "from_host", os.O_RDWR)
        version = 1 if self.fault("old") else 2
        return {"protocol_version": version, "listen_only": listen_only and not self.fault("acks")}

    def fault(self, name):
        return (self.folder / name).exists()

    def send(self, frame):
        os.write(self.outgoing, json.dumps(frame).encode() + b"\n")
        while self.fault("stall"):
            time.sleep(0.01)
        return {}

    def read(self, max_frames, wait_timeout_s):
        if self.fault("crash"):
            sys.exit("the adapter was unplugged")
        if select.select([self.incoming], [], [], 0 if self.pending else wait_timeout_s)[0]:
            self.pending += os.read(self.incoming, 1 << 16)
        *lines, self.pending = self.pending.split(b"\n", max_frames)
        return {"frames": [json.loads(line) for line in lines]}

    def close(self):
        (self.folder / "closed").touch()
        return {"protocol_version": 2, "safe_state_confirmed": True}


if __name__ == "__main__":
    bridge = Bridge()
    print("a banner, which answers no request", flush=True)
    for request in map(json.loads, sys.stdin):
        result = getattr(bridge, request["method"])(**request["params"])
        print(json.dumps({"id": request["id"], "result": {"ok": True, **result}}), flush=True)
