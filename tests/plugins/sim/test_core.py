"""The simulated core, judged by what firmware and a debugger see of it."""

import struct
import zlib

import pytest

from hilgate_sdk import HilError, Segment
from hilgate_sdk.conformance.base import Harness
from support.probe_facts import symbol
from support.project import eventually

CFSR, HFSR, BFAR = 0xE000ED28, 0xE000ED2C, 0xE000ED38
FORCED = 1 << 30
FAULTY = """
__attribute__((naked)) int main(void) {
    __asm volatile("movs r1, #1\\n ldr r0, =" ADDRESS "\\n adds r1, #1\\n"
                   ".global culprit\\n culprit: " INSTRUCTION "\\n adds r1, #1\\n b .");
}
"""


@pytest.fixture
def probe(board, tmp_path):
    harness = Harness(board.probe(), tmp_path)
    with harness.bench:
        yield harness.driver


def word(probe, address):
    return int.from_bytes(probe.read_memory(address, 4), "little")


@pytest.mark.parametrize(
    ("instruction", "address", "status", "stacked_pc"),
    [
        ("ldr r2, [r0]", 0x30000004, 0x8200, "culprit"),
        ("strb r2, [r0]", 0x20020000, 0x8200, "culprit"),
        ("str r2, [r0]", 0x00000008, 0x8200, "culprit"),
        ("udf #0", 0, 1 << 16, "culprit"),
        ("blx r0", 0, 1 << 17, 0),
        ("blx r0", 0x30000001, 1 << 8, 0x30000000),
        ("blx r0", 0xA0000001, 1, 0xA0000000),
    ],
)
def test_a_fault_leaves_its_cause_and_its_exact_place(
    board, probe, compile_firmware, instruction, address, status, stacked_pc
):
    elf = compile_firmware(FAULTY, defines=[f'INSTRUCTION="{instruction}"', f'ADDRESS="{address}"'])
    board.load(elf)
    probe.halt()
    registers = probe.read_registers(["sp", "xpsr"])
    frame = struct.unpack("<8I", probe.read_memory(registers["sp"], 32))
    assert (registers["xpsr"] & 0x1FF, word(probe, CFSR), word(probe, HFSR)) == (3, status, FORCED)
    assert frame[6] == (symbol(elf, "culprit") if stacked_pc == "culprit" else stacked_pc)
    assert frame[1] == 2, "what came before the fault ran once, and nothing after it"
    if status & 0x8000:
        assert word(probe, BFAR) == address
    probe.restart("halt")
    assert word(probe, CFSR) == word(probe, HFSR) == 0


def test_a_stack_overflow_is_a_stacking_error(board, probe, compile_firmware):
    board.load(compile_firmware('int main(void) { for (;;) __asm volatile("push {r0-r7}"); }'))
    eventually(lambda: word(probe, CFSR) & 1 << 12)


def test_firmware_can_reset_itself(board, compile_firmware):
    source = """
        int main(void) {
            volatile unsigned *boots = (unsigned *)0x20010000;
            if (++*boots < 3) *(volatile unsigned *)0xE000ED0C = 0x05FA0004;
            for (;;);
        }"""
    before = board.counters()["resets"]
    board.load(compile_firmware(source))
    eventually(lambda: board.counters()["resets"] == before + 3)


def test_a_tick_faster_than_the_host_does_not_starve_main(board, probe, compile_firmware):
    source = """
        #include "stm32f446.h"
        volatile unsigned ticks, loops;
        void SysTick_Handler(void) { ticks++; }
        int main(void) { SYST_RVR = 15; SYST_CSR = 7; for (;;) if (ticks > 100) loops++; }"""
    board.load(elf := compile_firmware(source))
    eventually(lambda: word(probe, symbol(elf, "loops")))


def test_a_seventh_breakpoint_is_refused(probe):
    for n in range(6):
        probe.set_breakpoint(0x08000100 + 2 * n)
    with pytest.raises(HilError, match="All 6"):
        probe.set_breakpoint(0x08000200)
    probe.clear_breakpoint(0x08000100)
    probe.set_breakpoint(0x08000200)


def test_a_flash_that_reaches_past_the_end_changes_nothing(board, probe):
    board.load(0x08000000, b"keep")
    with pytest.raises(HilError, match="main flash"):
        probe.flash([Segment(0x08000000, b"new!"), Segment(0x0807FFFF, b"ab")], lambda _: None)
    assert board.flash_contents()[:4] == b"keep"
    assert board.counters()["sector_erases"] == 0


@pytest.mark.parametrize(("address", "size"), [(1 << 32, 4), (1 << 70, 4), (-4, 4), (0, 1 << 40)])
def test_an_impossible_read_is_refused(probe, address, size):
    with pytest.raises(HilError) as refusal:
        probe.read_memory(address, size)
    assert refusal.value.error_type == "memory_access_failed"


def test_a_write_to_flash_is_refused(board, probe):
    with pytest.raises(HilError) as refusal:
        probe.write_memory(0x08000000, bytes(4))
    assert refusal.value.error_type == "memory_access_failed"
    assert board.flash_contents()[:4] == b"\xff" * 4


def test_slices_and_interrupts_do_not_change_a_computation(board, probe, compile_firmware):
    source = r"""
        #include "stm32f446.h"
        volatile unsigned crc, product, done;
        void SysTick_Handler(void) {}
        int main(void) {
            SYST_RVR = 15; SYST_CSR = 7;
            unsigned c = ~0u, square;
            for (unsigned n = 0; n < 4096; n++) {
                c ^= n & 0xFF;
                for (int bit = 0; bit < 8; bit++)
                    __asm("lsrs %0, #1\n it cs\n eorcs %0, %1" : "+l"(c) : "l"(0xEDB88320) : "cc");
            }
            REGISTER(0xE000ED88) = 0xF << 20;
            __asm volatile(".fpu fpv4-sp-d16\n vmov.f32 s0, #1.5\n vmul.f32 s0, s0, s0\n"
                           "vmov %0, s0\n .fpu softvfp" : "=r"(square));
            crc = ~c; product = square; done = 1;
            for (;;);
        }"""
    board.load(elf := compile_firmware(source, "-O2"))
    eventually(lambda: word(probe, symbol(elf, "done")))
    assert word(probe, symbol(elf, "crc")) == zlib.crc32(bytes(range(256)) * 16)
    assert probe.read_memory(symbol(elf, "product"), 4) == struct.pack("<f", 2.25)
