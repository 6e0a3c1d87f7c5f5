"""Each refusal comes with nothing touched, by the board's own counters."""

import pytest

from hilgate_sdk import read_document
from support.image_files import FLASH, elf_file, hex_file, load

pytestmark = pytest.mark.parametrize("backend", ["openocd"])
APP = {"image_path": "app.elf"}
EFFECTS = ("resets", "halts", "sector_erases", "bytes_programmed", "option_byte_writes")
FLASHING = {"allow_flash": True}


@pytest.mark.parametrize(
    ("permissions", "arguments", "error_type", "named"),
    [
        (FLASHING, APP | {"debugger_id": "other"}, "unknown_device", "Declared: dut"),
        ({}, APP, "permission_denied", "dut.allow_flash"),
        (FLASHING, APP | {"reset_after_flash": True}, "permission_denied", "dut.allow_reset"),
        (FLASHING | {"allow_mass_erase": True}, APP, "permission_denied", "dut.allow_mass_erase"),
        (FLASHING | {"allow_raw_debugger_commands": True}, APP, "permission_denied", "allow_raw"),
        (FLASHING, {"image_path": "../app.elf"}, "artifact_validation_failed", "outside the work"),
        (FLASHING, {"image_path": ["app.elf"] * 2}, "artifact_validation_failed", "overlap"),
        (FLASHING, {"artifact_id": "0" * 64}, "permission_denied", "allow_upload"),
        (FLASHING, APP | {"capture": {"port_id": "dut_uart"}}, "invalid_argument", "reset_after"),
        (FLASHING, {}, "invalid_argument", "images.yaml"),
    ],
)
def test_no_connection_is_made(configure, counted, permissions, arguments, error_type, named):
    bench = configure(permissions=permissions)
    result, connections = counted(lambda: bench.call("flash_firmware", arguments), "connections")
    assert (result.error_type, connections) == (error_type, 0)
    assert named in result.summary
    assert result["side_effect_status"] == "not_started"


@pytest.mark.parametrize(
    ("capture", "error_type"),
    [
        ({"port_id": "other"}, "com_port_not_configured"),
        ({"port_id": "dut_uart", "until": ""}, "invalid_argument"),
    ],
)
def test_a_capture_is_checked_before_the_flash(bench, counted, capture, error_type):
    arguments = APP | {"reset_after_flash": True, "capture": capture}
    result, connections = counted(lambda: bench.call("flash_firmware", arguments), "connections")
    assert (result.error_type, connections) == (error_type, 0)


@pytest.mark.parametrize(
    ("address", "named"),
    [
        (0x1FFF7800, "0x1fff7800-0x1fff7803 (OTP)"),
        (0x1FFFC000, "0x1fffc000-0x1fffc003"),
        (0x20000000, "0x20000000-0x20000003"),
        (0x0807FFFE, "0x08080000-0x08080001"),
    ],
)
def test_data_outside_main_flash(project, bench, counted, address, named):
    image = {
        "image_path": project.write("a.elf", elf_file(load(FLASH, b"code"), load(address, b"more")))
    }
    for tool in ("flash_firmware", "verify_firmware"):
        result, *effects = counted(lambda: bench.call(tool, image), *EFFECTS)  # noqa: B023
        assert (result.error_type, any(effects)) == ("artifact_outside_flash", False)
        assert named in result.summary


def test_the_printed_line_allows_the_range_and_no_byte_is_dropped(project, configure, board):
    image = {
        "image_path": project.write("a.hex", hex_file((FLASH, b"code"), (0x1FFFC000, b"opts")))
    }
    line = configure().call("flash_firmware", image)["likely_causes"][1].split("`")[1]
    result = configure(**read_document(line.encode()).data).call("flash_firmware", image)
    assert result.error_type == "flash_failed"
    assert "no flash bank at 0x1fffc000" in result.summary
    assert (board.counters()["sector_erases"], "flash_contents" in result) == (0, False)


def test_verifying_is_no_way_round_allowed_symbols(configure):
    result = configure(allowed_symbols=["sensor"], permissions={}).call("verify_firmware", APP)
    assert result.error_type == "permission_denied"
