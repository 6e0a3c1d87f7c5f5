import io
import json
import struct
import time

import bincopy
import pytest
from elftools.elf.elffile import ELFFile

from hilgate_debug.target import TRUSTED_GAP_S
from support.board import segments
from support.debugging import Dut, elf_at, link, source
from support.project import eventually

SENSOR = {
    "temperature_c": 21.7,
    "mode": "ON",
    "name": "1.10",
    "ready": 1,
    "trim": -7,
    "code": 0xABC,
    "word": 0x04030201,
    "bytes": [1, 2, 3, 4],
}
VALUES = {
    "sensor": SENSOR,
    "sensor.trim": -7,
    "sensor.bytes[2]": 3,
    "samples[3]": 40,
    " samples[ 0x1 ] ": 20,
    "grid": [[1, 2, 3], [4, 5, -6]],
    "grid[1][2]": -6,
    "head->next->value": -2,
    "*first.next": {"value": -2, "next": "0x00000000"},
    "head[0].value": 1,
    "precise": 0.1,
    "undefined": "nan",
    "wide": 0xFEDCBA9876543210,
    "enabled": True,
    "secret": 0x5EC2E7,
    "main.c:secret": 0x5EC2E7,
}


def test_values_have_their_types_and_reading_changes_nothing(dut, board):
    dut.configure("allow_flash", "allow_reset", "allow_debug_execution", "allow_memory_write")
    before = board.counters()
    assert {name: dut.value(name) for name in VALUES} == VALUES
    assert dut.value("calls") > 0
    read = dut("debug_symbol_value", symbol="grid[1][2]")
    wanted = {"hex": "faff", "value_signed": -6, "value_unsigned": 0xFFFA, "type": "int16_t"}
    assert wanted.items() <= read.items()
    assert len(json.dumps(read)) < 400
    assert dut("debug_symbol_info", symbol="grid")["type"] == "int16_t[2][3]"
    large = dut("debug_symbol_value", symbol="large")
    assert (large["truncated"], large["value"][0], large["value"][-1]) == (True, 7, "...")
    after = board.counters()
    assert [after[key] - before[key] for key in ("halts", "resets")] == [0, 0]


def test_a_wrong_name_is_told_why(dut):
    for name, words in {
        "sensr": "did you mean 'sensor'",
        "sensor.temprature_c": "did you mean 'temperature_c'",
        "samples[4]": "no element 4",
        "head.value": "head->value",
        "sensor->mode": "sensor.mode",
        "ticks[0]": "not an array",
        "other.c:secret": "another file",
        "RCC.CR": "SVD",
    }.items():
        assert words in str(dut.fails("symbol_not_found", "debug_symbol_value", symbol=name))
    assert dut.fails("null_pointer", "debug_symbol_value", symbol="last.next->value").exit_code == 3
    for name in ("a b", "a[-1]", "a[010]", "a;reset", ""):
        dut.fails("invalid_argument", "debug_symbol_value", symbol=name)


def test_the_flashed_elf_is_remembered_across_processes_and_rebuilds(dut, project):
    dut.bench.close()
    project.write("build/app.elf", b"half a rebuild")
    shown = json.loads(project.cli("--json", "ram", "samples").stdout)["result"]
    assert (shown["symbol"], shown["words"]) == ("samples", [10, 20, 30, 40])


def test_another_build_on_the_board_is_an_error(dut, board, variables, compile_firmware):
    board.load(compile_firmware(source("variables"), "-O2"))
    dut.fails("symbol_source_changed", "debug_symbol_value", symbol="marker")
    board.load(variables)
    assert dut.value("samples[0]") == 10
    # One constant in the middle differs, which only a whole comparison shows.
    board.load(compile_firmware(source("variables"), "-Og", ["MARKER=0x4321"]))
    time.sleep(TRUSTED_GAP_S)
    for tool in ("debug_symbol_value", "debug_symbol_info"):
        dut.fails("symbol_source_changed", tool, symbol="marker")
    dut.fails("symbol_source_changed", "debug_start_session")
    assert dut("debug_get_session_status")["active"] is False


def test_a_board_flashed_without_an_elf_needs_one_named(dut, project, variables):
    image = bincopy.BinFile()
    for address, data in segments(variables):
        image.add_binary(data, address)
    hex_file = project.write("app.hex", image.as_ihex())
    dut("flash_firmware", image_path=hex_file, reset_after_flash=True, full=True)
    dut.fails("symbol_source_not_available", "debug_symbol_value", symbol="ticks")
    named = dut("debug_symbol_info", symbol="samples", image_path="build/app.elf")
    assert named["size_bytes"] == 16
    dut.fails("artifact_validation_failed", "debug_start_session", image_path=hex_file)


STAGE = """
volatile unsigned stage = 1, ticks;
void start(void) {
    stage = STAGE;
    if (STAGE == 1) {
        *(volatile unsigned *)0xe000ed08 = 0x08004000;
        (*(void (**)(void))0x08004004)();
    }
    for (;;) ticks++;
}
__attribute__((section(".vectors"))) void *const vectors[] = {(void *)0x20008000, start};
"""
STAGE_SCRIPT = """ENTRY(start) SECTIONS {
    .text 0x08000000 + (%d - 1) * 0x4000 : { KEEP(*(.vectors)) *(.text*) }
    .bss 0x20000000 + %d * 0x100 (NOLOAD) : { *(.data*) *(.bss*) } }"""


def test_of_a_bootloader_and_its_application_the_running_one_counts(project, board, tmp_path):
    images = []
    for stage in (2, 1):
        files = {"a.c": STAGE, "a.ld": STAGE_SCRIPT % (stage, stage)}
        elf = link(tmp_path, files, "-Ta.ld", "-Wl,-n", f"-DSTAGE={stage}")
        images.append(project.write(f"stage{stage}.elf", elf.read_bytes()))
    dut = Dut(project, board.probe())
    dut("flash_firmware", image_path=images)
    dut.fails("symbol_ambiguous", "debug_symbol_value", symbol="stage")
    dut("reset_target")
    eventually(lambda: dut.bench.call("debug_symbol_value", {"symbol": "ticks"}).get("value"))
    assert dut.value("stage") == 2


def test_comparators_follow_the_type(dut):
    for symbol, comparator, passes in [
        ("sensor.temperature_c", {"equals": "21.7"}, True),
        ("sensor.temperature_c", {"range": {"min": 22, "max": 30}}, False),
        ("undefined", {"range": {"min": -1e30, "max": 1e30}}, False),
        ("sensor.mode", {"equals": "ON"}, True),
        ("sensor.mode", {"equals": "OFF"}, False),
        ("sensor.name", {"equals": "1.10"}, True),
        ("sensor.name", {"equals": "1.1"}, False),
        ("enabled", {"equals": "true"}, True),
        ("negative", {"equals": -1}, True),
        ("negative", {"equals": "0xffffffff"}, True),
        ("negative", {"equals": -1, "signed": False}, False),
        ("negative", {"range": {"min": 0, "max": 1 << 40}}, False),
        ("wide", {"equals": "0xfedcba9876543211"}, False),
        ("sensor.word", {"equals": "0x0200", "mask": "0xff00"}, True),
        ("sensor.word", {"equals": 0, "mask": 1}, False),
    ]:
        result = dut.bench.call("check_symbol", {"symbol": symbol, "comparator": comparator})
        assert result.error_type == (None if passes else "comparator_unmet"), (symbol, comparator)
        assert result.exit_code == (0 if passes else 3)
        assert "captured_value" in result
    dut.fails(
        "invalid_argument", "check_symbol", symbol="sensor.mode", comparator={"equals": "ONN"}
    )
    dut.fails("symbol_width_not_numeric", "check_symbol", symbol="first", comparator={"equals": 1})
    dut.fails("symbol_size_mismatch", "check_symbol", symbol="wide", size_bytes=4)


def test_a_dump_is_intel_hex_and_stays_in_the_workspace(dut, project):
    saved = dut("debug_dump_symbol_ihex", symbol="large", output_path="out/large.hex")
    image = bincopy.BinFile(str(project.root / saved["output"]["path"]))
    assert image.minimum_address == int(saved["address"], 16)
    assert image.as_binary() == b"\7" + bytes(5999)
    for path in ("../large.hex", "Makefile", ".hilgate/artifacts/a.hex"):
        dut.fails(
            "output_validation_failed", "debug_dump_symbol_ihex", symbol="large", output_path=path
        )
    dut.configure(max_dump_size_bytes=100)
    dut.fails("permission_denied", "debug_symbol_value", symbol="large")
    dut.fails("permission_denied", "debug_read_memory", location="0x20000000", words=26)


def test_allowed_symbols_closes_every_other_read(dut, project, variables):
    dut.configure(allowed_symbols=["samples", "head", "sensor.mode", "tick"], svd="chip.svd")
    assert (dut.value("samples[1]"), dut.value("sensor.mode")) == (20, "ON")
    checks = project.write("c.toml", "[[check]]\naddress = 0x20000000\nequals = 0")
    edited = project.write("edited.elf", variables.read_bytes() + b"\0")
    for tool, arguments in [
        ("debug_symbol_value", {"symbol": "secret"}),
        ("debug_symbol_value", {"symbol": "sensor"}),
        ("debug_symbol_value", {"symbol": "head->value"}),
        ("debug_symbol_value", {"symbol": "*head"}),
        ("debug_symbol_value", {"symbol": "RCC.CR"}),
        ("debug_symbol_value", {"symbol": "samples", "image_path": edited}),
        ("debug_symbol_info", {"symbol": "secret"}),
        ("debug_dump_symbol_ihex", {"symbol": "secret", "output_path": "a.hex"}),
        ("debug_read_memory", {"location": "0x20000000"}),
        ("debug_read_memory", {"location": "samples", "words": 5}),
        ("ram", {"location": "samples[3]", "words": 2, "write": "1"}),
        ("debug_write_memory", {"location": "secret", "value": 1}),
        ("debug_write_memory", {"location": "$pc", "value": 1}),
        ("debug_read_registers", {"halt": True}),
        ("debug_start_session", {"image_path": edited}),
        ("run_until", {"location": "main"}),
        ("run_until", {"location": "main.c:50"}),
        ("diagnose_crash", {}),
        ("load_ram", {"image_path": edited}),
        ("check_target", {"checks_path": checks}),
    ]:
        refused = dut.fails("permission_denied", tool, **arguments)
        assert refused["permission"] == "dut.allowed_symbols"
    assert "frame" not in dut("debug_start_session")["session"]["stop_reason"]
    assert dut("run_until", location="tick")["stop"]["frame"]["function"] == "tick"
    dut.configure(allowed_symbols=[])
    dut.fails("permission_denied", "debug_symbol_value", symbol="samples")


def test_writes_follow_the_type(dut):
    for name, written, wanted in [
        ("sensor.temperature_c", "-3.5", -3.5),
        ("sensor.mode", "BROKEN", "BROKEN"),
        ("sensor.name", "007", "007"),
        ("grid[0][1]", "0xffff", -1),
        ("enabled", False, False),
    ]:
        dut.write(name, written)
        assert dut.value(name) == wanted
    assert dut("ram", location="samples", words=1)["words"] == [10]
    assert dut("ram", location="samples[1]", write="0x55", words=2)["words"] == [0x55, 30]
    for name, value in [("grid[0][0]", 40000), ("ticks", -1), ("ticks", 1.5), ("sensor.trim", 1),
                        ("sensor.name", "too long"), ("samples", 1), ("enabled", 2)]:  # fmt: skip
        dut.fails("invalid_argument", "debug_write_memory", location=name, value=value)
    dut.fails("invalid_argument", "debug_write_memory", location="enabled", hex="0102")
    assert dut.value("grid[0]") == [1, -1, 3]


def test_a_write_does_not_do_the_work_of_another_permission(dut, board):
    before = board.flash_contents()
    for address in ("padding[0]", "0x08000000", "0x07fffffe"):
        dut.fails("memory_write_refused", "debug_write_memory", location=address, value=0)
    dut.configure("allow_flash")
    for address in ("0x40023c04", "0x00000000", "0xe000ed0c"):  # flash's key, its alias, reset
        refused = dut.fails("permission_denied", "debug_write_memory", location=address, value=0)
        assert refused["permission"] == "dut.allow_flash"
    dut.write("0x2001f000", 1)
    dut.configure("allow_memory_write")
    dut.fails("permission_denied", "ram", location="samples[0]", write="1")
    assert dut("ram", location="samples[0]")["words"] == [10]
    assert board.flash_contents() == before


@pytest.mark.parametrize("may_halt", [True, False])
def test_registers_of_a_running_core_need_asking_and_permission(dut, variables, may_halt):
    if may_halt:
        pc = dut("debug_read_registers", names=["PC"], halt=True)["registers"]["pc"]
        assert elf_at(variables).has_code_at(int(pc, 16))
    else:
        dut.configure("allow_debug_execution")
        dut.fails("permission_denied", "debug_read_registers", halt=True)
    dut.fails("target_running", "debug_write_memory", location="$r0", value=1)
    dut.await_change()


def test_a_blank_board_has_no_symbols(project, board):
    Dut(project, board.probe()).fails(
        "symbol_source_not_available", "debug_symbol_info", symbol="x"
    )


def test_a_verdict_trusts_no_earlier_comparison(dut, board, variables, monkeypatch):
    monkeypatch.setattr("hilgate_debug.target.TRUSTED_GAP_S", 1000)
    dut("debug_start_session")
    claim = {"symbol": "ticks", "comparator": {"range": {"min": 0, "max": 1 << 31}}}
    dut("check_symbol", **claim)
    [piece] = elf_at(variables).constant_pieces[:1]
    middle = len(piece.data) // 2
    board.load(piece.address + middle, [piece.data[middle] ^ 1])
    dut.fails("symbol_source_changed", "check_symbol", **claim)


@pytest.mark.parametrize("without", [("allow_flash", "allow_reset"), ("allow_reset",)])
def test_a_verified_elf_makes_no_peripheral_ram(dut, project, variables, without):
    content = bytearray(variables.read_bytes())
    elf = ELFFile(io.BytesIO(content))
    header = elf["e_shoff"] + elf.get_section_index(".bss") * elf["e_shentsize"]
    struct.pack_into("<I", content, header + 12, 0xE000ED0C)
    dut.configure(*without)
    dut("verify_firmware", image_path=project.write("moved.elf", bytes(content)))
    dut.fails("permission_denied", "debug_write_memory", location="0xE000ED0C", value="0x05FA0004")
