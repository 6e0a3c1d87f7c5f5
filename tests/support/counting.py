"""A firmware that only counts, for tests of whether a core runs, and what they need around it."""

import contextlib

import psutil
from elftools.elf.elffile import ELFFile

from hilgate_sdk.conformance.probe import ProbeFacts

SOURCE = """
volatile unsigned counter;

__attribute__((noinline)) void count(void) { counter++; }

int main(void) {
    for (;;) count();
}
"""


def address_of(elf, name):
    with open(elf, "rb") as file:
        [symbol] = ELFFile(file).get_section_by_name(".symtab").get_symbol_by_name(name)
    return symbol["st_value"] & ~1


def facts_of(elf, **differences):
    """On an STM32F4, unless `differences` say otherwise."""
    usual = {"ram": 0x20010000, "flash": 0x08008000, "unmapped": 0x30000000, "register": "r7"}
    found = {"counter": address_of(elf, "counter"), "loop": address_of(elf, "count")}
    return ProbeFacts(**usual | found | differences)


@contextlib.contextmanager
def suspended(pid):
    process = psutil.Process(pid)
    process.suspend()
    try:
        yield
    finally:
        process.resume()
