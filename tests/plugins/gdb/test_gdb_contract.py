"""Real QEMU for two architectures, and real OpenOCD on the simulated board."""

import pytest

from hilgate_sdk import Flashing, Segment
from hilgate_sdk.conformance.probe import ProbeContract, ProbeFacts
from support import probe_facts
from support.gdb_servers import openocd_on_a_pipe


def facts_of(machine, function, **facts):
    counter, loop = (probe_facts.symbol(machine.firmware, name) for name in ("counter", function))
    return ProbeFacts(counter=counter, loop=loop, unmapped=0x70000000, **facts)


class GdbContract(ProbeContract):
    def touch(self, device):
        # `state` does not disturb a running core to ask, so it cannot see a server that hangs.
        return device.driver.read_memory(self.ram, 4)


class QemuContract(GdbContract):
    @pytest.fixture
    def entry(self, machine):
        return machine.probe()

    @pytest.fixture
    def stall(self, machine):
        return lambda: probe_facts.frozen(machine.pid)

    def test_a_flash_erases_only_what_it_touches(self, harness, facts):
        """QEMU's flash has no sectors, so nothing but the bytes given may change."""

        def flash(device):
            device.able(Flashing).halt_for_flash("init")
            for segment in (Segment(facts.flash, b"a" * 9000), Segment(facts.flash + 3, b"#$}*")):
                device.able(Flashing).flash([segment], lambda _count: None)

        harness.act(flash)
        harness.driver.restart("run")
        assert harness.driver.read_memory(facts.flash, 9001) == b"aaa#$}*" + b"a" * 8993 + b"\0"


class TestQemuArm(QemuContract):
    ram = 0x20010000

    @pytest.fixture
    def machine(self, qemu_arm):
        return qemu_arm

    @pytest.fixture
    def facts(self, machine):
        return facts_of(machine, "tick", ram=self.ram, flash=0x08008000, register="r7")


class TestQemuRiscV(QemuContract):
    ram = 0x80001000

    @pytest.fixture
    def machine(self, qemu_riscv):
        return qemu_riscv

    @pytest.fixture
    def facts(self, machine):
        return facts_of(machine, "count", ram=self.ram, flash=0x20408000, register="a0")


class TestOpenOcdOnAPipe(GdbContract, probe_facts.OnTheSimulatedBoard):
    ram = 0x20010000

    @pytest.fixture
    def entry(self, board):
        return openocd_on_a_pipe(board)

    def test_a_written_register_reaches_the_core(self, harness, facts):
        """OpenOCD holds it back until the core runs, so it does not outlast a pipe."""
        harness.driver.halt()
        harness.driver.write_register(facts.register, 0x12345678)
        harness.driver.resume()
        harness.disconnect()
        harness.driver.halt()
        assert harness.driver.read_registers([facts.register]) == {facts.register: 0x12345678}
