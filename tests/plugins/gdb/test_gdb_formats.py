import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilgate_gdb.descriptions import banks_of_memory_map, describe_core
from hilgate_gdb.packets import MAX_PACKET, Decoder, escape, frame, unescape
from hilgate_sdk import LinkLost


def decode(*chunks):
    decoder, payloads = Decoder(), []
    for chunk in chunks:
        decoder.feed(chunk)
        payloads += iter(decoder.take, None)
    return payloads


def memory_map(*regions):
    row = "<memory type='flash' start='{}' length='{}'>"
    row += "<property name='blocksize'>{}</property></memory>"
    return f"<memory-map>{''.join(row.format(*region) for region in regions)}</memory-map>".encode()


@given(st.lists(st.binary(max_size=40), max_size=4), st.integers(1, 20))
def test_packets_survive_any_bytes_and_any_cutting(payloads, step):
    wire = b"".join(b"+" + frame(escape(payload)) for payload in payloads)
    chunks = [wire[start : start + step] for start in range(0, len(wire), step)]
    assert list(map(unescape, decode(*chunks))) == payloads


def test_runs_are_expanded():
    assert decode(frame(b"10* 2f**")) == [b"100002" + b"f" * 14]


@pytest.mark.parametrize(
    "wire",
    [b"$OK#00", b"-", b"$" + b"0" * MAX_PACKET, frame(b"0*~" * 20_000)],
    ids=["checksum", "refusal", "endless", "expanding"],
)
def test_damage_and_excess_end_the_link(wire):
    with pytest.raises(LinkLost):
        decode(wire)


PIECES = [b"$", b"#", b"*", b"}", b"00", b"2a", b"<m>", b"</m>", b"<reg/>", b"<reg bitsize='8'/>"]
PIECES += [b"<xi:include href='a'/>", b"<memory type='flash'/>", b"<property name='blocksize'/>"]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3)).map(b"".join))
def test_no_input_gives_a_traceback(noise):
    for parse in (decode, banks_of_memory_map, lambda data: describe_core(lambda _name: data)):
        for data in (noise, b"<m>%b</m>" % noise):
            with contextlib.suppress(LinkLost):
                assert parse(data) is not None


def test_registers_are_numbered_across_includes():
    files = {
        "target.xml": b"<t><xi:include href='a.xml'/><reg name='last' bitsize='64'/></t>",
        "a.xml": b"<f><reg name='r15' bitsize='32'/><reg name='xPSR' bitsize='8' regnum='25'/></f>",
    }
    registers = describe_core(files.get).registers
    found = {name: (register.number, register.size) for name, register in registers.items()}
    assert found == {"r15": (0, 4), "pc": (0, 4), "xpsr": (25, 1), "last": (26, 8)}


def test_only_the_first_large_flash_and_its_alias_are_main():
    regions = [(0x200000, 0x8000, 0x4000), (0x8000000, 0x4000, 0x4000), (0x8004000, 0x4000, 0x4000)]
    regions += [(0x1000, 512, 512), (0x1FFF7800, 512, 32), (0x90000000, 1 << 24, 1 << 16)]
    banks = banks_of_memory_map(memory_map(*regions))
    assert [bank.start for bank in banks if bank.role == "main"] == [0x200000, 0x8000000]
    assert len(banks) == 5


@pytest.mark.parametrize("region", [(0, 1 << 40, 1), (0, 1 << 20, 0), (0, 100_000, 4096)])
def test_flash_with_unusable_sectors_is_not_main(region):
    [bank] = banks_of_memory_map(memory_map(region))
    assert (bank.role, bank.sectors) == ("other", ())


def test_xml_entities_are_refused():
    with pytest.raises(LinkLost):
        banks_of_memory_map(b"<!DOCTYPE m [<!ENTITY a 'b'>]><m/>")
