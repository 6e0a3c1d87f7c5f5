import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hilgate_sdk import FlashBank, HilError, Plugins, Segment
from hilgate_sim.probe import SimProbe
from support.board import segments
from support.image_files import FLASH, hex_file

EDGES = list(itertools.accumulate([0x4000] * 4 + [0x10000] + [0x20000] * 3, initial=0))
on_each_backend = pytest.mark.parametrize("backend", ["sim", "openocd", "pyocd"])


def after_a_full_flash(before, ranges):
    flash = bytearray(before)
    for start, end in itertools.pairwise(EDGES):
        if any(at < end and start < at + len(data) for at, data in ranges):
            flash[start:end] = b"\xff" * (end - start)
    for at, data in ranges:
        flash[at : at + len(data)] = data
    return bytes(flash)


def differing(first, second):
    return sum(first[a:b] != second[a:b] for a, b in itertools.pairwise(EDGES))


@st.composite
def image_part(draw, edge):
    """Some bytes before, across or after the start of a sector."""
    at, size = edge + draw(st.integers(-40, 40)) * 16, draw(st.integers(1, 5000))
    noise = random.Random(draw(st.integers(0, 2))).randbytes(size)
    return at, draw(st.sampled_from([noise, noise, b"\xff" * size]))


@on_each_backend
def test_flash_ends_up_as_after_a_full_flash(project, board, bench, counted):
    def flash(ranges):
        before = board.flash_contents()
        project.write("a.hex", hex_file(*((FLASH + at, data) for at, data in ranges)))
        result, erases = counted(
            lambda: bench.call("flash_firmware", {"image_path": "a.hex"}), "sector_erases"
        )
        assert result.ok, result
        expected = after_a_full_flash(before, ranges)
        assert board.flash_contents() == expected
        assert erases == result["sectors_written"] == differing(before, expected)

    @settings(max_examples=8)
    @given(st.data())
    def holds(data):
        edges = st.lists(st.sampled_from(EDGES[1:5]), min_size=1, max_size=3, unique=True)
        first = {edge: data.draw(image_part(edge)) for edge in data.draw(edges)}
        flash(list(first.values()))
        for at in data.draw(st.lists(st.integers(0, EDGES[5] - 1), max_size=2)):
            board.load(FLASH + at, b"\x5a")
        changes = data.draw(edges | st.just([]))
        flash(list((first | {edge: data.draw(image_part(edge)) for edge in changes}).values()))

    holds()


@on_each_backend
def test_only_a_changed_sector_is_erased(project, board, bench, counted, firmware):
    image = bytearray(random.Random(0).randbytes(0xC000))
    for address, data in segments(firmware):
        image[address - FLASH : address - FLASH + len(data)] = data

    def flash(**arguments):
        arguments["image_path"] = project.write("app.bin", bytes(image))
        _, erases = counted(
            lambda: bench.call("flash_firmware", arguments).require(), "sector_erases"
        )
        assert board.flash_contents()[: len(image)] == image
        return erases, bench.call("probe_target")["state"]

    assert flash() == (3, "halted")
    assert flash() == (0, "halted")
    image[0x6000] ^= 1
    assert flash() == (1, "halted")
    assert flash(full=True) == (3, "halted")
    assert flash(reset_after_flash=True) == (0, "running")
    assert board.counters()["mass_erases"] == board.counters()["option_byte_writes"] == 0


@pytest.mark.parametrize("backend", ["openocd", "pyocd"])
def test_sectors_that_share_a_checksum_are_told_apart(project, board, bench, counted):
    start, image = FLASH + EDGES[5] - 0x400, random.Random(0).randbytes(0x800)
    arguments = {"image_path": f"{project.write('a.bin', image)}@{start:#x}"}
    board.load(start, image)

    def flash():
        return counted(lambda: bench.call("flash_firmware", arguments).require(), "sector_erases")[
            1
        ]

    assert flash() == 0
    board.load(FLASH + EDGES[5] + 0x8000, b"x")
    assert flash() == 1
    assert board.flash_contents()[EDGES[5] - 0x400 : EDGES[6]].rstrip(b"\xff") == image


@pytest.fixture
def altered(project, board):
    """Flash 32K through the sim backend with some of its methods replaced."""

    def altered(settings=(), **methods):
        entry = board.probe(flash_address=FLASH, **dict(settings)) | {"plugin": "altered"}
        project.configure({"dut": entry})
        bench = project.bench(Plugins({"altered": type("Altered", (SimProbe,), methods)}))
        image = project.write("a.bin", bytes(range(256)) * 128)
        return lambda: bench.call("flash_firmware", {"image_path": image})

    return altered


def with_sectors_of(size):
    bank = FlashBank(start=FLASH, size=0x10000, name="f", role="main", sectors=(size,) * 16)
    return lambda _self: [bank]


def test_a_flash_that_was_only_reported_fails(altered):
    result = altered(program=lambda *_: None)()
    assert (result.error_type, result["address"]) == ("verify_failed", "0x08000000")
    assert (result.exit_code, result["flash_contents"]) == (1, "unknown")


def test_a_map_with_the_wrong_sector_size_cannot_pass(altered, board):
    flash = altered(flash_map=with_sectors_of(0x1000))
    assert flash()["sectors_written"] == 8
    assert flash()["sectors_written"] == 0
    board.load(FLASH + 0x5100, b"x")
    assert flash().error_type == "verify_failed"


def test_with_no_map_all_is_written_once_the_range_is_allowed(altered, counted):
    line = "flash_regions: [{start: 0x08000000, size: 0x8000}]"
    assert line in altered(flash_map=lambda _: [])()["likely_causes"][0]
    regions = {"flash_regions": [{"start": FLASH, "size": 0x8000}]}
    flash = altered(regions, flash_map=lambda _: [])
    assert [counted(lambda: flash().require(), "sector_erases")[1] for _ in range(2)] == [2, 2]


def test_a_sector_that_cannot_be_read_is_written(altered):
    written = []

    def read_memory(self, address, size):
        if address >= FLASH + 0x4000 and len(written) < 2:
            raise HilError("memory_read_failed", "An ECC error.")
        return SimProbe.read_memory(self, address, size)

    def program(self, parts, progress):
        written.append(parts)
        SimProbe.program(self, parts, progress)

    flash = altered(read_memory=read_memory, program=program)
    flash()
    assert flash().ok
    assert written[1] == [Segment(FLASH + 0x4000, bytes(range(256)) * 64)]
