import base64
import hashlib
import json
import threading

import pytest

from hilgate_firmware.capture import CaptureRequest
from hilgate_sdk.flashed import flashed_elfs_in
from support.board import segments
from support.debugging import source
from support.image_files import FLASH, elf_file, hex_file, load

APP = {"image_path": "app.elf"}
RUN = APP | {"reset_after_flash": True}
HELLO = RUN | {"capture": {"port_id": "dut_uart", "until": "Hello World"}}
on_each_backend = pytest.mark.parametrize("backend", ["sim", "openocd", "pyocd"])


def printing(text, forever=False):
    body = f'uart_print("{text}\\r\\n");'
    once, again = ("", body) if forever else (body, "")
    return f'#include "uart.h"\nint main(void) {{ uart_init(); {once} for (;;) {{ {again} }} }}'


def remembered(bench):
    return flashed_elfs_in(bench.source.usable().state_dir, "dut")


@on_each_backend
def test_one_call_flashes_and_reads_the_banner(bench, board, firmware):
    stages = []
    result = bench.call("flash_firmware", HELLO, progress=lambda *update: stages.append(update[2]))
    assert result["capture"]["data"]["text"] == "Hello World"
    assert result["artifact"]["sha256"] == hashlib.sha256(firmware.read_bytes()).hexdigest()
    assert list(dict.fromkeys(stages)) == ["compare", "write", "verify"]
    for address, data in segments(firmware):
        assert board.flash_contents()[address - FLASH :].startswith(data)
    assert not bench.call("com_session_stop", {"port_id": "dut_uart"})["was_active"]
    assert len(json.dumps(result)) < 800


@pytest.mark.parametrize("backend", ["sim", "openocd"])
def test_a_capture_through_the_probe_itself(project, configure, board, backend, compile_firmware):
    bench = configure()
    project.configure({"dut": board.probe(backend), "log": {"plugin": "rtt", "debugger": "dut"}})
    project.write("app.elf", compile_firmware(source("rtt")).read_bytes())
    for _ in range(2):
        result = bench.call(
            "flash_firmware", RUN | {"capture": {"port_id": "log", "until": "ready"}}
        )
        assert result.require()["capture"]["data"]["text"] == "ready"


def test_a_capture_that_is_cut_off_says_that_the_flash_is_done(bench, monkeypatch):
    cancel, read = threading.Event(), CaptureRequest.read
    monkeypatch.setattr(CaptureRequest, "read", lambda *given: cancel.set() or read(*given))
    result = bench.call("flash_firmware", HELLO, cancel=cancel)
    assert (result.error_type, result["verify"]) == ("cancelled", True)
    assert "the board was reset and runs. But reading dut_uart failed" in result.summary


def test_a_session_that_was_open_stays_open(bench):
    bench.call("com_session_start", {"port_id": "dut_uart"}).require()
    assert bench.call("flash_firmware", HELLO)["capture"]["until_matched"]
    assert bench.call("com_read", {"port_id": "dut_uart", "until": "\n"})["data"]["text"] == "\r\n"


def test_a_capture_without_until_listens_for_its_time(bench):
    capture = {"port_id": "dut_uart", "wait_timeout_s": 0.3, "max_bytes": 5}
    found = bench.call("flash_firmware", RUN | {"capture": capture})["capture"]
    assert (found["data"]["text"], found["truncated"]) == ("Hello", True)
    cut_off = bench.call("flash_firmware", RUN | {"capture": capture | {"until": "World"}})
    assert (cut_off.exit_code, "max_bytes" in cut_off["likely_causes"][0]) == (3, True)


@pytest.mark.parametrize("backend", ["openocd"])
@pytest.mark.parametrize("already_open", [False, True])
def test_only_the_new_firmware_meets_a_capture(
    project, bench, board, compile_firmware, already_open
):
    def flash(program, until, wait_s):
        project.write("app.elf", compile_firmware(program).read_bytes())
        capture = {"port_id": "dut_uart", "until": until, "wait_timeout_s": wait_s}
        return bench.call("flash_firmware", RUN | {"capture": capture})

    board.load(compile_firmware(printing("SELFTEST PASS", forever=True)))
    if already_open:
        bench.call("com_session_start", {"port_id": "dut_uart"}).require()
        bench.call("com_read", {"port_id": "dut_uart", "until": "PASS"}).require()
    silent = flash(printing(""), "SELFTEST PASS", 0.2)
    assert (silent.error_type, silent.exit_code) == ("uart_expect_timeout", 3)
    assert silent["side_effect_status"] == "committed"
    assert "SELFTEST" not in silent["capture"]["data"]["text"]
    for _ in range(3):
        assert flash(printing("BOOT v2"), "BOOT v2", 20).ok


def test_the_commands_exit_as_the_board_did(project, configure):
    configure()

    def run(*words):
        done = project.cli(*words, "--json")
        return done.returncode, json.loads(done.stdout)["result"]

    assert run("verify", "app.elf")[0] == 3
    code, result = run("flash", "app.elf", "--capture", "dut_uart", "--until", "Hello World")
    assert (code, result["reset_after_flash"]) == (0, True)
    missing = ("--capture", "dut_uart", "--until", "Goodbye", "--wait-timeout-s", "0.1")
    assert run("flash", "app.elf", *missing)[0] == 3
    extra = project.write("data.bin", b"data") + "@0x08004000"
    assert len(run("flash", "app.elf", extra, "--no-reset")[1]["artifacts"]) == 2
    assert run("verify", extra, "app.elf")[0] == 0


def test_the_plan_actions(project, bench):
    steps = [{"action": "flash", **APP}, {"action": "reset"}, {"action": "verify", **APP}]
    plan = {"test_config_path": project.write("p.yaml", json.dumps({"version": 6, "steps": steps}))}
    assert bench.call("test_reactor_run", plan).ok
    steps[2]["image_path"] = project.write("other.hex", hex_file((FLASH, b"other")))
    project.write("p.yaml", json.dumps({"version": 6, "steps": steps}))
    failed = bench.call("test_reactor_run", plan)
    assert (failed["failed_step"], failed["recovery"]["outcome"]) == (3, "recovered")
    assert "is halted" in failed.summary


@on_each_backend
def test_verify_names_the_first_difference_and_never_halts(bench, board, firmware, counted):
    board.load(firmware)

    def verify():
        return counted(lambda: bench.call("verify_firmware", APP), "halts", "resets")

    result, *effects = verify()
    assert (result.ok, effects) == (True, [0, 0])
    for offset in (0x1F3, 0x1F1):
        board.load(FLASH + offset, bytes([board.flash_contents()[offset] ^ 1]))
    result, *effects = verify()
    assert (result.exit_code, result["address"], effects) == (3, "0x080001f1", [0, 0])


@pytest.mark.parametrize("backend", ["openocd"])
def test_gaps_and_load_addresses(project, bench, board):
    board.load(FLASH + 0x4000, b"calibration")
    elf = elf_file(load(FLASH + 1, b"abc"), load(FLASH + 7, b"d", runs_at=0x20000000))
    images = [
        project.write("a.elf", elf),
        project.write("b.hex", hex_file((FLASH + 0x10000, b"e"))),
    ]
    assert bench.call("flash_firmware", {"image_path": images})["bytes_written"] == 5
    flash = board.flash_contents()
    assert flash[:9] == b"\xffabc\xff\xff\xffd\xff"
    assert (flash[0x4000:0x400B], flash[0x10000:0x10002]) == (b"calibration", b"e\xff")


def test_what_is_flashed_is_the_copy_that_was_checked(project, bench, board):
    project.write("a.bin", b"checked")

    def swap(*_update):
        project.write("a.bin", b"swapped")

    result = bench.call("flash_firmware", {"image_path": "a.bin"}, progress=swap)
    assert result["artifact"]["sha256"] == hashlib.sha256(b"checked").hexdigest()
    assert board.flash_contents().startswith(b"checked")


def test_the_flashed_elf_is_remembered_until_it_is_replaced(project, bench, firmware):
    def flash(name, content):
        bench.call("flash_firmware", {"image_path": project.write(name, content)}).require()
        return [elf.path for elf in remembered(bench)]

    assert flash("app.elf", firmware.read_bytes()) == ["app.elf"]
    same_build = hex_file(*segments(firmware))
    assert flash("app.hex", same_build) == ["app.elf"]
    bench.call("verify_firmware", {"image_path": "app.hex"}).require()
    project.write("app.elf", b"rebuilt")
    copy = remembered(bench)[0].copy
    assert copy.read_bytes() == firmware.read_bytes()
    assert flash("far.elf", elf_file(load(FLASH + 0x8000, b"far"))) == ["far.elf", "app.elf"]
    assert flash("data.hex", hex_file((FLASH + 0x4000, b"data"))) == ["far.elf", "app.elf"]
    assert flash("same-sector.hex", hex_file((FLASH + 0x3F00, b"x"))) == ["far.elf"]
    assert not copy.exists()


def test_an_upload_is_flashed_by_its_id(project, configure, board):
    inline = {"filename": "C:\\x\\App.BIN", "data_base64": base64.encodebytes(b"x" * 99).decode()}
    assert configure().call("artifact_upload", inline)["permission"] == "allow_upload"
    bench = configure({"permissions": {"allow_upload": True}})
    stored = bench.call("artifact_upload", inline)
    assert stored["artifact_id"] == hashlib.sha256(b"x" * 99).hexdigest() + ".bin"
    by_id = {"artifact_id": stored["artifact_id"]}
    assert bench.call("flash_firmware", by_id)["artifact"]["source"] == "upload"
    assert board.flash_contents()[:100] == b"x" * 99 + b"\xff"
    project.write(stored["artifact"]["path"], b"changed")
    assert "changed after its upload" in bench.call("flash_firmware", by_id).summary
    assert bench.call("artifact_upload", APP)["artifact_id"].endswith(".elf")
    assert not bench.call("flash_firmware", {"artifact_id": "../../app.elf"}).ok


@pytest.mark.parametrize(
    ("arguments", "error_type"),
    [
        ({"filename": "a.bin"}, "invalid_argument"),
        ({"filename": "a.bin", "data_base64": "é!"}, "invalid_argument"),
        ({"filename": "a.elf", "data_base64": "AAAA"}, "artifact_validation_failed"),
        ({"filename": "a.bin", "data_base64": "AAAA" * 400_000}, "artifact_too_large"),
    ],
    ids=range(4),
)
def test_a_bad_upload_stores_nothing(project, configure, arguments, error_type):
    bench = configure({"permissions": {"allow_upload": True}}, max_image_mb=1)
    assert bench.call("artifact_upload", arguments).error_type == error_type
    assert not (project.root / ".hilgate" / "artifacts").exists()


VARIANTS = "version: 1\nimages: boot.bin\nvariants:\n  debug: [d.hex]\n  release: r.hex\n"


def test_the_project_names_its_images(project, bench, board):
    project.write("boot.bin", b"boot")
    for name in "dr":
        project.write(f"{name}.hex", hex_file((FLASH + 4, name.encode())))
    project.write(".hilgate/images.yaml", VARIANTS)
    assert "debug, release" in bench.call("flash_firmware").summary
    assert "did you mean 'debug'" in bench.call("flash_firmware", {"variant": "Debug"}).summary
    project.write(".hilgate/images.yaml", "\ufeff" + VARIANTS + "default_variant: release\r\n")
    bench.call("flash_firmware").require()
    assert board.flash_contents().startswith(b"bootr")
    assert bench.call("verify_firmware").ok
    assert bench.call("verify_firmware", {"variant": "debug"})["address"] == "0x08000004"
    project.write(".hilgate/images.yaml", VARIANTS + "default: release\n")
    broken = bench.call("flash_firmware")
    assert (broken.exit_code, "line 6: default: unknown key" in broken.summary) == (2, True)
