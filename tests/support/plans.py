"""Stand-in plan actions on the stand-in board, to test the runner apart from other plugins."""

import json
import textwrap

import attrs

import hilgate_evidence
import hilgate_plans
from hilgate_sdk import Position, Probe, Result, Transport, Unmet, Uses, field, operation
from hilgate_sdk.comparators import Range
from hilgate_sdk.sessions import CaptureSession
from support.standins import devices

PROBE, PORT = Uses(Probe, "debugger_id"), Uses(Transport, "port_id")


@attrs.frozen(kw_only=True)
class OnProbe:
    debugger_id: str | None = field("The probe.", None)


@attrs.frozen(kw_only=True)
class OnPort:
    port_id: str = field("The port.")


@attrs.frozen(kw_only=True)
class Tell(OnPort):
    text: str = field("What to send.")
    pattern: str | None = field("Only kept.", None)


@attrs.frozen(kw_only=True)
class Measure(OnPort):
    range: Range = field("The values that pass.")


@operation(OnProbe, uses=PROBE, permissions=["allow_reset"], effect="change", action="restart")
def restart(call, arguments):
    call.device(Probe, arguments.debugger_id).driver.restart("halt")
    return Result("Restarted.", artifact={"path": "app.bin", "sha256": "ab" * 32})


@operation(OnPort, uses=PORT, action="listen", session="starts")
def listen(call, arguments):
    port = call.device(Transport, arguments.port_id)
    if not port.session(CaptureSession):
        port.start_session(CaptureSession(port))
    return Result("Listening.")


@operation(OnPort, uses=PORT, action="unlisten", session="ends")
def unlisten(call, arguments):
    call.device(Transport, arguments.port_id).end_session()
    return Result("Stopped.")


@operation(OnPort, uses=PORT, action="alone", session="excludes")
def alone(call, arguments):
    return Result("Alone.")


@operation(
    Tell, uses=PORT, permissions=["allow_write"], effect="change", action="tell", session="needs"
)
def tell(call, arguments):
    call.device(Transport, arguments.port_id).driver.send(arguments.text.encode())
    return Result("Sent.")


def next_arrival(journal, position):
    return next((r for r in journal.read(position) if r.kind == "rx"), None)


def replay_measure(arguments, result, journal):
    record = next_arrival(journal, Position(*result["judged"]["start"]))
    return int(record.data) in arguments.range


@operation(Measure, uses=PORT, action="measure", session="needs", replay=replay_measure)
def measure(call, arguments):
    """Judges the next chunk that arrived, as a number."""
    session = call.device(Transport, arguments.port_id).require_session(CaptureSession, "listen")
    capture, start = session.capture, session.position
    capture.sync()
    while (record := next_arrival(capture.journal, start)) is None:
        call.deadline.sleep(0.001)
    session.position = record.end
    value = int(record.data) if record.data.strip().isdigit() else None
    fields = {"captured_value": value, "log_path": capture.log_path}
    if value is None:
        raise Unmet("comparator_unmet", f"Got {record.data.decode()}", ["Look."], **fields)
    fields["judged"] = {"start": list(start)}
    if value not in arguments.range:
        raise Unmet("comparator_unmet", f"{value} is out of range.", ["Look."], **fields)
    return Result(f"Measured {value}.", **fields)


@operation(OnProbe, uses=PROBE, hook="diagnose")
def examine(call, arguments):
    call.device(Probe, arguments.debugger_id).driver.state()
    return Result("It had crashed.", found=True)


@operation(OnProbe, uses=PROBE, hook="recover", effect="change")
def revive(call, arguments):
    call.device(Probe, arguments.debugger_id).driver.restart("init")
    return Result("The board is halted.")


ACTIONS = [restart, listen, unlisten, alone, tell, measure, examine, revive]


def plan(steps, head=""):
    return f"version: 6\n{head}steps:\n{textwrap.dedent(steps).strip()}\n"


class StandInBench:
    def __init__(self, project, rig, tag, *more):
        self.project, self.rig, self.devices = project, rig, devices(tag)
        project.configure(self.devices)
        self.plugins = rig.plugins()
        families = (*hilgate_plans.OPERATIONS, *hilgate_evidence.OPERATIONS)
        self.plugins.operations = {each.name: each for each in (*families, *ACTIONS, *more)}
        self.bench = project.bench(self.plugins)

    def run(self, steps, head="", values=None, **options):
        self.project.write("testconfig.yaml", plan(steps, head))
        return self.bench.call("test_reactor_run", {"values": values}, **options)

    def check(self, text, **arguments):
        self.project.write("p.yaml", text)
        return self.bench.call("check_plan", {"plans": ["p.yaml"], **arguments})

    def report(self, result):
        return json.loads((self.project.root / result["report_path"]).read_text())

    def answer(self, request, replies):
        """The board answers each `request` with the next of `replies`."""
        replies = iter(replies)
        self.rig.on[request] = lambda: self.rig.output.append(str(next(replies)).encode())
