"""Something dies, or the disk fills, at each stage of a flash, a plan and a config edit."""

import collections
import json
import os
import signal

import pytest

from hilgate_sdk import Driver, holder
from support.image_files import FLASH, hex_file
from support.mcp_client import agent
from support.ports import retire
from support.project import eventually
from support.staged import COMMAND, fault, is_gone
from support.tools import need

SIGNALS = ("SIGKILL", "SIGTERM", "SIGINT")
FAULTS = (*SIGNALS, "debugger", "board", "full disk")
SECTOR = 16 << 10
FLASH_STAGES = (
    "recorded halt_for_flash",
    "recorded flash",
    "write",
    "after flash",
    "after restart",
)
PLAN_STAGES = (
    "after flash",
    "recorded restart",
    "recorded send",
    "after send",
    "before run_report",
)
PLAN = """\
version: 6
steps:
  - {device: dut, action: flash, image_path: [app.elf, data.hex]}
  - {device: dut_uart, action: uart_open}
  - {device: dut, action: reset}
  - {device: dut_uart, action: uart_read, comparator: {equals: Hello World}, timeout_s: 30}
  - {device: dut_uart, action: uart_command, text: ping, comparator: {equals: pong}, timeout_s: 30}
"""


class Scene:
    """A board behind real OpenOCD and a pty, and what must hold of it after any fault."""

    def __init__(self, project, board, witness):
        self.project, self.board, self.witness = project, board, witness
        self.round = 0
        self.configure()

    def configure(self):
        entries = {"dut": self.board.probe("openocd"), "dut_uart": self.board.port("serial")}
        self.project.configure(entries)
        self.chain = self.project.audit()

    def next_round(self):
        """Gives two sectors new contents, so that there is something to flash."""
        self.round += 1
        self.data = [(FLASH + n * SECTOR, bytes([self.round]) * 64) for n in (1, 3)]
        self.project.write("data.hex", hex_file(*self.data))
        self.counted, self.recorded = self.board.counters(), self.chain.verify().seq

    def is_flashed(self):
        flash = self.board.flash_contents()
        return all(flash[at - FLASH :].startswith(data) for at, data in self.data)

    def check_aftermath(self, kind, ok):
        for pid in json.loads(self.witness.read_text()):
            eventually(lambda pid=pid: is_gone(pid))
        self.check_files(kind)
        self.chain.verify()
        records = list(self.chain.records())[self.recorded :]
        intents = [record for record in records if record["event"] == "intent"]
        assert not any(holder(key) for intent in intents for key in intent["hardware"])
        if kind not in ("SIGKILL", "full disk"):
            closed = {(r["call"], r["operation"]) for r in records if r["event"] == "outcome"}
            assert {(r["call"], r["operation"]) for r in intents} <= closed
        intended = collections.Counter(intent["action"] for intent in intents)
        assert max(intended["flash"], intended["send"]) <= 1
        assert self.is_flashed() or not ok
        if kind == "board":
            self.board.start()
            self.configure()
            return
        did = {name: count - self.counted[name] for name, count in self.board.counters().items()}
        # OpenOCD resets an ST-Link's target by the pin and then by request.
        assert did["resets"] <= 2 * (intended["halt_for_flash"] + intended["restart"])
        assert did["sector_erases"] <= 2 * intended["flash"]
        assert did["uart_bytes_in"] <= len("ping\n") * intended["send"]

    def check_files(self, kind):
        for folder in (self.project.root / ".hilgate", self.chain.folder):
            for path in folder.rglob("*.json"):
                json.loads(path.read_bytes())
            assert kind == "SIGKILL" or not list(folder.rglob("*.draft"))


@pytest.fixture
def scene(project, board, firmware, tmp_path):
    need("openocd")
    board.load(firmware)
    project.write("app.elf", firmware.read_bytes())
    project.write("plan.yaml", PLAN)
    return Scene(project, board, tmp_path / "witness")


def strike(scene, hilgate, kind, stage, *words):
    scene.next_round()
    if kind == "board":
        retire(os.open(scene.board.pty, os.O_RDONLY | os.O_NOCTTY))
    with fault(kind, stage, scene.witness, scene.board.pid):
        status, result = hilgate(*words)
    assert kind not in SIGNALS or status == -getattr(signal, kind)
    assert (result is None) == (kind == "SIGKILL")
    assert result is None or result.get("error_type") != "internal_error", result
    scene.check_aftermath(kind, result and result["ok"])
    return result


@pytest.mark.parametrize("kind", FAULTS)
def test_a_flash(scene, hilgate, kind):
    # Each round is also the next run after the fault before it: it must get as far as its stage.
    for stage in FLASH_STAGES:
        result = strike(scene, hilgate, kind, stage, "flash", "data.hex")
        if result and stage != "after restart":
            assert not result["ok"], stage
        if result and stage == "write" and kind != "full disk":
            assert result["flash_contents"] == "unknown"
    assert hilgate("verify", "app.elf", "data.hex")[0] == 0


@pytest.mark.parametrize("kind", FAULTS)
def test_a_plan(scene, hilgate, kind):
    # A board that is gone is waited for, several times in each run.
    for stage in PLAN_STAGES[::3] if kind == "board" else PLAN_STAGES:
        result = strike(scene, hilgate, kind, stage, "run", "plan.yaml")
        if result and stage in PLAN_STAGES[:2]:
            assert not result["ok"], stage
        if result and result["ok"]:
            assert hilgate("evidence", "verify", result["report_path"])[0] == 0
    assert hilgate("run", "plan.yaml")[0] == 0
    assert scene.project.bench().call("test_reactor_status")["active_runs"] == []


def test_an_agent_cancels_a_flash(scene):
    scene.next_round()
    with fault("cancel", "write", scene.witness), agent(scene.project.root, COMMAND) as host:
        flashing = host.start("flash_firmware", {"image_path": "data.hex"})
        eventually(scene.witness.exists)
        flashing.cancel()
        eventually(lambda: not host.call("hardware_lease_status")["holders"])
        scene.check_aftermath("cancel", ok=False)
        assert host.call("get_last_report")["report"]["flash_contents"] == "unknown"
        assert host.call("flash_firmware", {"image_path": "data.hex"})["ok"]
    assert scene.is_flashed()


@pytest.mark.parametrize("kind", [*SIGNALS, "full disk"])
@pytest.mark.parametrize("stage", ["chained config", "drafted config.yaml", "replaced config.yaml"])
def test_a_config_edit(project, hilgate, tmp_path, kind, stage):
    entry = {"plugin": "sim", "permissions": {"allow_flash": True, "allow_reset": True}}
    project.configure({"dut": entry})
    before = project.config_path.read_bytes()
    with fault(kind, stage, tmp_path / "witness"):
        _, result = hilgate("revoke", "dut.allow_flash")
    granted = project.bench().source.current().select(Driver, "dut").granted
    if granted != {"allow_reset"}:
        assert project.config_path.read_bytes() == before
        assert not (result and result["ok"])
    assert [record["event"] for record in project.audit().records()] == ["config"]
    assert kind == "SIGKILL" or not list(project.config_path.parent.glob("*.draft"))
    assert hilgate("revoke", "dut.allow_reset")[0] == hilgate("audit", "verify")[0] == 0
