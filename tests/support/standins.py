"""In-memory stand-ins for a probe and a port, and bare operations, to test the kernel alone."""

import collections
import threading

import attrs

from hilgate_sdk import (
    Flashing,
    Plugins,
    Probe,
    ProbeConfig,
    Result,
    Segment,
    Session,
    Transport,
    TransportConfig,
    Uses,
    field,
    operation,
)


@attrs.frozen(kw_only=True)
class StandInProbeConfig(ProbeConfig):
    serial: str = field("Its identity.")


@attrs.frozen(kw_only=True)
class StandInPortConfig(TransportConfig):
    serial: str = field("Its identity.")


class Rig:
    """One stand-in board. `did` lists what reached it; `on[name]` runs when that happens."""

    def __init__(self):
        self.did, self.on = [], {}
        self.output = collections.deque()

    def happen(self, name):
        self.did.append(name)
        if name in self.on:
            self.on[name]()

    def plugins(self, *operations):
        rig = self

        class StandIn:
            def identity(self):
                return f"stand-in:{self.config.serial}"

        class StandInProbe(StandIn, Flashing):
            config_class = StandInProbeConfig

            def open(self):
                rig.happen("open")

            def close(self):
                rig.happen("close")

            def state(self):
                rig.on.get("state", lambda: None)()
                return "running"

            def read_memory(self, address, size):
                return bytes(size)

            def reset(self, mode):
                rig.deadline = self.deadline
                rig.happen(f"reset {mode}")

            def resume(self):
                rig.happen("resume")

            def flash_map(self):
                return []

            def program(self, segments, progress):
                rig.happen("program")

        class StandInPort(StandIn, Transport):
            config_class = StandInPortConfig
            settle_ms = 0
            reopens = True

            def open(self):
                rig.happen("open port")

            def close(self):
                rig.happen("close port")

            def read(self):
                arrived = rig.output.popleft() if rig.output else b""
                if isinstance(arrived, Exception):
                    raise arrived
                return arrived

            def write(self, data):
                rig.happen(data)

        backends = {"probe": StandInProbe, "port": StandInPort}
        return Plugins(backends, [reset, burn, listen, unlisten, say, *operations])


@attrs.frozen
class On:
    device: str | None = field("The device.", None)


@operation(On, uses=Uses(Probe, "device"), permissions=["allow_reset"], effect="change")
def reset(call, arguments):
    call.device(Probe, arguments.device).driver.restart("run")
    return Result("Reset.")


@operation(On)
def burn(call, arguments):
    """Flashes, and declares no permission for it."""
    call.device(Probe, arguments.device).able(Flashing).flash([Segment(0, bytes(300))], print)
    return Result("Flashed.")


@operation(On, uses=Uses(Transport, "device"))
def listen(call, arguments):
    port = call.device(Transport, arguments.device)
    port.start_session(Session())
    return Result("Listening.", capture=port.capture)


@operation(On, uses=Uses(Transport, "device"))
def unlisten(call, arguments):
    return Result("Stopped.", was_active=call.device(Transport, arguments.device).end_session())


@operation(On, uses=Uses(Transport, "device"), permissions=["allow_write"], effect="change")
def say(call, arguments):
    call.device(Transport, arguments.device).driver.send(b"hello")
    return Result("Sent.")


def scripted(function):
    """An operation named `script` that runs `function(call)`."""

    def script(call, _arguments):
        return Result("Done.", value=function(call))

    return operation()(script)


def devices(tag, *, probe=(), port=(), **permissions):
    granted = {"allow_flash": True, "allow_reset": True, **permissions}
    return {
        "dut": {"plugin": "probe", "serial": f"{tag}-probe", "permissions": granted, **dict(probe)},
        "uart": {
            "plugin": "port",
            "serial": f"{tag}-port",
            "permissions": {"allow_write": True},
            **dict(port),
        },
    }


def in_thread(function):
    """Start `function`, and return a callable that waits for its value."""
    values = []
    thread = threading.Thread(target=lambda: values.append(function()))
    thread.start()
    return lambda: (thread.join(), values[0])[1]
