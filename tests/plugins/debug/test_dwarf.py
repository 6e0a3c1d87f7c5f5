"""Debug data as different compilers' options leave it, with no board."""

import functools
import hashlib
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hilgate_debug.dwarf.code import inlined_entries, sources, statements
from hilgate_debug.dwarf.frames import caller_registers
from hilgate_debug.dwarf.types import shape_of
from hilgate_debug.expressions import parse
from hilgate_debug.shapes import Display, Shape, number
from hilgate_sdk import HilError, Invalid
from hilgate_sdk.symbols.elf import Elf
from support.debugging import elf_at, line_of, link, source

CPP = """
namespace motor {
struct Base { int shared = 1; int hidden = 2; };
enum class Gear : unsigned char { Low = 1, High = 200 };
struct Drive : Base { static int count; int hidden = 3; Gear gear = Gear::High; void step(int); };
int Drive::count = 4;
Drive drive;
void Drive::step(int by) { shared += by; }
}
int main() { motor::drive.step(1); }
"""


def initial_value(elf, name):
    [symbol] = elf.find(name)
    data = elf.file.get_section_by_name(".data")
    content = data.data()[symbol.address - data["sh_addr"] :][: symbol.size]
    return Display(elf.byte_order).show(shape_of(elf, symbol), content)


@pytest.mark.parametrize(
    "options",
    ["-gdwarf-2 -gstrict-dwarf", "-gdwarf-4 -fdebug-types-section", "-gdwarf-5 -O2 -gz",
     "-gdwarf-3 -mbig-endian", "-O2 -flto -Wl,-u,sensor"],
)  # fmt: skip
def test_types_and_lines(tmp_path, options):
    sources_ = {"src/app.c": source("variables")}
    elf = elf_at(link(tmp_path, sources_, "-Wl,-e,main", *options.split()))
    sensor = initial_value(elf, "sensor")
    assert [sensor[key] for key in ("temperature_c", "mode", "trim", "code")] == [
        21.7,
        "ON",
        -7,
        0xABC,
    ]
    line = line_of("variables", "counted")
    for file in ("app.c", "src\\app.c", "./src/app.c", str(tmp_path / "src/app.c")):
        address = min(row.address for row in statements(elf, file) if row.line == line)
        assert sources(elf, address) == (("tick", "src/app.c", line),)
    assert not statements(elf, "lib/app.c")
    assert len(inlined_entries(elf, "inlined")) == 2


def test_cpp_names_and_classes(tmp_path):
    elf = elf_at(link(tmp_path, {"a.cpp": CPP}, "-Wl,-e,main", "-fno-exceptions", "-O0"))
    assert initial_value(elf, "motor::drive") == {"shared": 1, "hidden": 3, "gear": "High"}
    assert initial_value(elf, "motor::Drive::count") == 4
    [step] = elf.find("motor::Drive::step")
    assert sources(elf, step.address)[0].function == "step"


def test_dropped_code_does_not_shadow_code_at_low_addresses(tmp_path):
    dropped = "volatile int v;\nvoid dropped(void) {\n" + "v++;\n" * 50 + "}\n"
    text = dropped + "int main(void) { for (;;) v++; }\n"
    options = ("-ffunction-sections", "-Wl,--gc-sections,-e,main,-Ttext=0x40")
    elf = elf_at(link(tmp_path, {"a.c": text}, *options))
    assert sources(elf, 0x44) == (("main", "a.c", 54),)
    assert {row.line for row in statements(elf, "a.c")} == {54}


def test_damage_gives_an_error_and_no_traceback(variables):
    good = variables.read_bytes()
    start = elf_at(variables).file.get_section_by_name(".debug_info")["sh_offset"]

    @settings(max_examples=40)
    @given(st.randoms(use_true_random=False))
    def damaged(random):
        content = bytearray(good)
        for _ in range(12):
            content[random.randrange(start, len(good))] = random.randrange(256)
        try:
            elf = Elf("a.elf", hashlib.sha256(content).hexdigest(), bytes(content))
            for symbol in elf.find("sensor"):
                if shape := shape_of(elf, symbol):
                    Display("little").show(shape, bytes(min(shape.size, 4096)))
            for symbol in elf.find("tick"):
                sources(elf, symbol.address)
                caller_registers(elf, symbol.address, {13: 0, 14: 0}, 13, functools.partial(min, 0))
        except HilError as error:
            refusals.append(error.error_type)

    refusals = []
    damaged()
    assert set(refusals) == {"artifact_validation_failed"}


@given(st.text("ab_.:*->[]01x é", max_size=14))
def test_a_name_is_refused_or_means_what_it_is_shown_as(text):
    try:
        expression = parse(text)
    except Invalid:
        return
    assert parse(expression.upto()).steps == expression.steps


@given(st.binary(min_size=4, max_size=4))
def test_a_float_keeps_its_bits(data):
    value = number(Shape("float", "float", 4), data, "little")
    assert value != value or struct.pack("<f", value) == data
