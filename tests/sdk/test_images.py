import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hilgate_sdk import HilError, ProbeConfig, Segment
from hilgate_sdk.images import image_segments, merge, read_image
from support.image_files import FLASH, elf_file, hex_file, load, record
from support.standins import Rig, scripted
from support.tools import need

RAM = 0x20000000
CODE = bytes(range(256)) * 2
HEX = hex_file((FLASH, CODE))


def segments(kind, content):
    content = content.encode() if isinstance(content, str) else content
    return list(image_segments("app", kind, content, None))


def refusal(kind, content):
    with pytest.raises(HilError) as raised:
        segments(kind, content)
    assert raised.value.error_type == "artifact_validation_failed"
    return raised.value.summary


@pytest.fixture
def read(project):
    project.configure({})

    def read(*names, **settings):
        def job(call):
            return merge([read_image(call, ProbeConfig(**settings), name) for name in names])

        return project.bench(Rig().plugins(scripted(job))).call("script")

    return read


@pytest.mark.parametrize("order", "<>")
def test_initialised_data_goes_to_its_load_address(order):
    elf = elf_file(load(FLASH, CODE), load(FLASH + 0x200, b"8 bytes!", runs_at=RAM), order=order)
    assert segments("elf", elf) == [Segment(FLASH, CODE + b"8 bytes!")]


def test_a_segment_without_file_bytes_writes_nothing():
    bss, stack = load(FLASH, b"", RAM, 0x90000), load(RAM, b"", memory_size=0x400)
    assert segments("elf", elf_file(load(FLASH, CODE), bss, stack)) == [Segment(FLASH, CODE)]


def test_an_applications_elf_headers_stay_off_its_bootloader(tmp_path):
    (tmp_path / "app.c").write_text("const int table[] = {1, 2}; int x = 3; void _start(void) {}")
    flags = ["-nostdlib", "-Wl,-Ttext=0x08004000", "-Wl,-z,max-page-size=0x10000"]
    for command in (
        [need("arm-none-eabi-gcc"), *flags, "app.c", "-o", "app.elf"],
        [need("arm-none-eabi-objcopy"), "-O", "ihex", "app.elf", "app.hex"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    found = segments("elf", (tmp_path / "app.elf").read_bytes())
    assert found[0].address == 0x08004000
    assert found == segments("hex", (tmp_path / "app.hex").read_bytes())


def test_hex_keeps_its_gaps_and_takes_no_entry_point_for_data():
    text = hex_file((FLASH, b"one"), (FLASH + 0x10000, b"two"), before_end=[":0400000508000101ED"])
    assert segments("hex", text + "\n") == [Segment(FLASH, b"one"), Segment(0x08010000, b"two")]


def test_hex_with_segment_addresses():
    text = "\n".join([record(2, 0, b"\x12\x00"), record(0, 4, b"x"), record(1, 0)])
    assert segments("hex", text) == [Segment(0x12004, b"x")]


@pytest.mark.parametrize(
    "saved",
    [
        HEX.replace("\n", "\r\n"),
        HEX.replace("\n", "\r"),
        HEX.replace("\n", " \n\n"),
        "\ufeff" + HEX.lower().rstrip(),
        HEX + "\x1a",
    ],
    ids=["crlf", "cr", "blanks", "bom", "ctrl-z"],
)
def test_hex_as_it_is_saved(saved):
    assert segments("hex", saved) == [Segment(FLASH, CODE)]


@pytest.mark.parametrize(
    ("kind", "content", "reason"),
    [
        ("hex", HEX.removesuffix(":00000001FF\n"), "no end record"),
        ("hex", HEX + HEX, "line 35, after its end record"),
        ("hex", HEX.replace("00010203", "00010204", 1), "checksum on line 2"),
        ("hex", HEX[:50], "record on line 2"),
        ("hex", hex_file((FLASH, CODE), (FLASH + 16, b"x")), "0x08000010 twice"),
        ("hex", hex_file(), "nothing to load"),
        ("hex", hex_file(*((FLASH + 2 * n, b"x") for n in range(20_001))), "separate ranges"),
        ("elf", elf_file(load(FLASH, CODE))[:-1], "cut short"),
        ("elf", elf_file(load(FLASH, CODE))[:60], "damaged"),
        ("elf", elf_file(load(FLASH, CODE), kind=1), "not a linked program"),
        ("elf", elf_file(*[load(FLASH, b"")] * 257), "over 256 segments"),
        ("bin", CODE, "where it goes"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_damaged_file_is_refused_with_its_fault(kind, content, reason):
    assert reason in refusal(kind, content)


@settings(max_examples=150)
@given(st.sampled_from(["elf", "hex"]), st.data())
def test_no_damage_gives_a_traceback(firmware, kind, data):
    content = bytearray(firmware.read_bytes() if kind == "elf" else HEX.encode())
    places = st.integers(0, 180) | st.integers(-900, -1)
    for index, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=6)):
        content[index] = value
    try:
        outcome = bool(segments(kind, bytes(content)))
    except HilError as error:
        outcome = error.error_type
    assert outcome in (True, "artifact_validation_failed")


def test_the_format_comes_from_the_content_or_the_name(project, read):
    names = [
        project.write("zephyr", elf_file(load(FLASH, b"ab"))),
        project.write("APP.HEX", hex_file((FLASH + 2, b"cd"))),
        project.write("a.Bin", b"ef"),
        project.write("b.bin", b"gh") + "@0x8000006",
    ]
    assert read(*names, flash_address=FLASH + 4)["value"] == [Segment(FLASH, b"abcdefgh")]


@pytest.mark.parametrize(
    ("name", "content", "settings", "reason"),
    [
        ("app.bin", elf_file(load(FLASH, CODE)), {}, "is an ELF file"),
        ("app.bin", HEX, {}, "is an Intel HEX file"),
        ("app.elf", CODE, {}, "not an ELF file"),
        ("app.bin", b"", {}, "nothing to load"),
        ("app.hex", HEX, {"allowed_extensions": (".elf",)}, "allowed types"),
        ("app.hex", HEX, {"allowed_roots": ("build",)}, "allowed folders"),
    ],
    ids=range(6),
)
def test_a_wrong_file_is_refused(project, read, name, content, settings, reason):
    result = read(project.write(name, content), flash_address=FLASH, **settings)
    assert result.error_type == "artifact_validation_failed"
    assert reason in result.summary


def test_only_ordinary_files_of_the_workspace_are_read(project, read):
    (project.root.parent / "outside.hex").write_text(HEX)
    (project.root / "link.hex").symlink_to("../outside.hex")
    os.mkfifo(project.root / "pipe.hex")
    for name in ("../outside.hex", "link.hex", "pipe.hex", "."):
        assert read(name).error_type == "artifact_validation_failed"
    assert read("missing.hex").error_type == "artifact_not_found"
    project.write("large.bin", bytes((1 << 20) + 1))
    assert read("large.bin", max_image_mb=1).error_type == "artifact_too_large"


def test_images_that_overlap_are_both_named(project, read):
    result = read(
        project.write("a.hex", HEX), project.write("b.hex", hex_file((FLASH + 511, b"x")))
    )
    assert result.summary == "a.hex and b.hex overlap at 0x080001ff."
