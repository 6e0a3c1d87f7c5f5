import pytest

from hilgate_sdk import HilError
from hilgate_sdk.symbols import onboard
from support.debugging import elf_at, link

SCRIPT = """SECTIONS {
  . = 0x08000000; .text : { *(.text*) *(.rodata*) } .note.gnu.build-id : { *(.note.gnu.build-id) }
  .data 0x20000000 : AT(0x08020000) { *(.data*) } }"""
MAIN = "int count = 1; const char table[60000] = {N}; int main(void) { return count; }"
STATIC = "static volatile int count = 2; int other(void) { return count; }"


def build(folder, *options):
    files = {"main.c": MAIN, "lib/other.c": STATIC, "a.ld": SCRIPT}
    return elf_at(link(folder, files, "-Ta.ld", "-Wl,-e,main", *options))


def memory_of(elf):
    memory = bytearray(0x30000)
    for piece in elf.pieces:
        memory[piece.address - 0x08000000 : piece.end - 0x08000000] = piece.data
    return memory, lambda address, size: bytes(memory[address - 0x08000000 :][:size])


def test_a_static_is_told_from_the_global_of_its_name(tmp_path):
    elf = build(tmp_path, "-DN=1")
    assert len(elf.find("count")) == 2
    assert [s.file for s in elf.find("count", "lib/other.c")] == ["other.c"]
    assert [s.file for s in elf.find("count", "")] == [None]
    assert elf.find("count", "typo.c") == elf.find("coun") == []
    assert elf.symbol_at(elf.entry, "function").name == "main"


def test_without_a_build_id_every_byte_counts(tmp_path):
    elf = build(tmp_path, "-DN=1")
    memory, read = memory_of(elf)
    onboard.require_on_board(elf, onboard.proof(elf), read)
    for offset in (30001, 0x20000):  # a constant, and a variable's first value
        memory[offset] ^= 1
        with pytest.raises(HilError, match=f"differs at {0x08000000 + offset:#010x}"):
            onboard.require_on_board(elf, onboard.proof(elf), read)
        memory[offset] ^= 1


def test_a_build_id_tells_builds_apart_in_a_few_bytes(tmp_path):
    elf, other = (build(tmp_path, f"-DN=[9000]={n}", "-Wl,--build-id") for n in (1, 2))
    assert sum(len(piece.data) for piece in onboard.proof(elf)) < 1024
    onboard.require_on_board(elf, onboard.proof(elf), memory_of(elf)[1])
    with pytest.raises(HilError, match="not what is on the board"):
        onboard.require_on_board(elf, onboard.landmarks(elf), memory_of(other)[1])
