"""What the probe contract must know about the simulated board and a firmware for it."""

import contextlib
import os
import signal

import pytest
from elftools.elf.elffile import ELFFile

from hilgate_sdk.conformance.probe import ProbeContract, ProbeFacts

COUNTING = """
volatile unsigned counter;
__attribute__((noinline)) void tick(void) { counter++; }
int main(void) { for (;;) tick(); }
"""


def symbol(elf, name):
    with open(elf, "rb") as file:
        table = ELFFile(file).get_section_by_name(".symtab")
        return table.get_symbol_by_name(name)[0]["st_value"] & ~1


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class OnTheSimulatedBoard(ProbeContract):
    """A subclass adds `entry`."""

    @pytest.fixture(autouse=True)
    def facts(self, board, compile_firmware):
        elf = compile_firmware(COUNTING)
        board.load(elf)
        return ProbeFacts(
            ram=0x20010000,
            flash=0x08008000,
            unmapped=0x30000000,
            counter=symbol(elf, "counter"),
            loop=symbol(elf, "tick"),
            register="r7",
        )

    @pytest.fixture
    def stall(self, board):
        return lambda: frozen(board.pid)
