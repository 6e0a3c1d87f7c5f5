import zipfile
from importlib import metadata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilgate_debug.svd import Svd
from hilgate_sdk import HilError

# The peripherals lie over unused RAM, so that the test can say what they hold.
SVD = """<?xml version="1.0" encoding="utf-8"?>
<device><size>32</size><peripherals>
 <peripheral><name>CLK</name><baseAddress>0x20010000</baseAddress><registers>
  <register><name>CR</name><addressOffset>0</addressOffset><fields>
   <field><name>ON</name><bitOffset>16</bitOffset><bitWidth>1</bitWidth></field>
   <field><name>SOURCE</name><bitRange>[5:4]</bitRange><enumeratedValues>
    <enumeratedValue><name>Crystal</name><value>#10</value></enumeratedValue>
   </enumeratedValues></field>
   <field><name>EN%s</name><dim>2</dim><dimIncrement>1</dimIncrement><dimIndex>A,B</dimIndex>
    <lsb>0</lsb><msb>0</msb></field>
  </fields></register>
  <register derivedFrom="CR"><name>CR2</name><addressOffset>4</addressOffset></register>
  <register><name>EVENTS</name><addressOffset>8</addressOffset><fields>
   <field><name>A</name><bitRange>[0:0]</bitRange><readAction>clear</readAction></field>
  </fields></register>
  <register><name>EVENTS_ALIAS</name><addressOffset>8</addressOffset></register>
  <!-- </registers> ]]> <register><name>OLD</name></register> -->
  <register><name><![CDATA[DR]]></name><description><![CDATA[<a> & </registers>]]></description>
   <addressOffset>0x0C</addressOffset></register>
  <register><name>KEY</name><addressOffset>16</addressOffset><access>write-only</access></register>
  <cluster><name>CH[%s]</name><dim>2</dim><dimIncrement>8</dimIncrement>
   <addressOffset>0x20</addressOffset><size>16</size>
   <register><name>CFG</name><addressOffset>2</addressOffset></register>
  </cluster>
 </registers></peripheral>
 <peripheral derivedFrom="CLK"><name>CLK2</name><baseAddress>0X20010100</baseAddress></peripheral>
</peripherals></device>
"""


@pytest.fixture
def chip(dut, project):
    dut.configure(svd=project.write("chip.svd", SVD))
    dut.write("CLK.CR", 0x10022)
    return dut


def test_registers_and_fields_by_name(chip, project):
    read = chip("debug_symbol_value", symbol="CLK.CR")
    assert read["fields"] == {"ON": 1, "SOURCE": "Crystal", "ENA": 0, "ENB": 1}
    assert chip.value("clk->cr.on") == 1
    chip("check_symbol", symbol="CLK.CR.SOURCE", comparator={"equals": "Crystal"})
    place = chip("debug_symbol_info", symbol="CLK2.CH[1].CFG")
    assert (place["address"], place["size_bytes"]) == ("0x2001012a", 2)
    assert chip("debug_symbol_info", symbol="CLK2.CR2.ON")["address"] == "0x20010104"
    for name, near in {"CLK.CR.SORCE": "SOURCE", "CLK.EVENT": "EVENTS", "CLKK.CR": "CLK"}.items():
        assert f"'{near}'" in str(chip.fails("symbol_not_found", "debug_symbol_value", symbol=name))
    chip.fails("invalid_argument", "debug_write_memory", location="CLK.CR.ON", value=0)
    project.write("chip.svd", "\ufeff" + SVD.replace("\n", "\r\n").replace("SOURCE", "SRC"))
    assert chip.value("CLK.CR.SRC") == "Crystal"


def test_a_register_that_a_read_may_change_is_read_only_by_name(chip):
    whole = chip("debug_symbol_value", symbol="CLK")
    assert list(whole["value"]) == ["CR", "CR2", "CH[0].CFG", "CH[1].CFG"]
    assert whole["not_read"] == ["EVENTS", "EVENTS_ALIAS", "DR", "KEY"]
    chip.write("CLK.DR", 5)
    assert chip.value("CLK.DR") == 5
    chip.fails("memory_read_failed", "debug_symbol_value", symbol="CLK.KEY")
    chip.fails("invalid_argument", "debug_read_memory", location="CLK")
    chip.fails("invalid_argument", "debug_dump_symbol_ihex", symbol="CLK", output_path="a.hex")
    chip.configure(svd="../chip.svd")
    chip.fails("svd_invalid", "debug_symbol_value", symbol="CLK.CR")


def test_a_vendors_file():
    archive = metadata.distribution("pyocd").locate_file("pyocd/debug/svd/svd_data.zip")
    with zipfile.ZipFile(archive) as files:
        svd = Svd("vendor.svd", files.read("STM32F41x.svd"))
    control = svd.registers("RCC")["CR"]
    assert (control.address, control.shape.members()["HSEON"].shape.bits) == (0x40023800, (16, 1))
    quiet = {name for name, register in svd.registers("USART2").items() if register.quiet}
    assert quiet == {"BRR", "CR1", "CR2", "CR3", "GTPR"}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("<dim>2</dim><dimIncrement>8", "<dim>99999999</dim><dimIncrement>8", "copies"),
        ('derivedFrom="CR"', 'derivedFrom="CR2"', "circle"),
        ('derivedFrom="CR"', 'derivedFrom="GONE"', "GONE"),
        ("<cluster>", '<cluster derivedFrom="CLK">', "more than|recursion"),
        ("<device>", '<!DOCTYPE d [<!ENTITY a "b">]><device>', "entities"),
        ("</device>", "", "line"),
        ("</cluster>", "", "line 23.* of CLK"),
    ],
)
def test_a_bad_file_is_refused(old, new, words):
    with pytest.raises(HilError, match=words):
        Svd("chip.svd", SVD.replace(old, new).encode()).registers("CLK")


@given(st.integers(0, len(SVD)), st.integers(0, 9), st.text("-9x#%s[]: ", max_size=4))
def test_no_edit_gives_a_traceback(at, cut, inserted):
    try:
        svd = Svd("chip.svd", (SVD[:at] + inserted + SVD[at + cut :]).encode())
        shapes = [r.shape for name in svd.peripherals for r in svd.registers(name).values()]
        outcome = all(f.shape.size == s.size for s in shapes for f in s.members().values())
    except HilError as error:
        outcome = error.error_type == "svd_invalid"
    assert outcome


def test_it_gives_no_address_to_an_allowed_name(dut, project):
    dut.configure(svd=project.write("chip.svd", SVD), allowed_symbols=["CLK"])
    dut.fails("permission_denied", "debug_symbol_value", symbol="CLK.CR")
