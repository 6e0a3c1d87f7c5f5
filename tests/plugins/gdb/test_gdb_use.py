"""The tools on real QEMU and real OpenOCD, and on a stand-in for servers that do less."""

import random

import pytest

from hilgate_gdb.probe import GdbRemote
from hilgate_sdk import HilError, Segment
from hilgate_sdk.conformance.base import Harness
from support import probe_facts
from support.gdb_servers import PERMISSIONS, StandInServer, openocd_on_a_pipe
from support.project import eventually
from support.qemu import ARM, Qemu

GREETER = '#include "uart.h"\nint main(void) { uart_init(); uart_print("new build"); for (;;); }'
FLASH = [{"start": 0x08000000, "size": 0x1000}]
RAW = {"image_path": "app.bin"}


def bench_of(project, entry):
    project.configure({"dut": entry})
    return project.bench()


@pytest.fixture
def driver_of(tmp_path):
    harnesses = []

    def make(entry):
        harnesses.append(Harness(entry, tmp_path / "harness"))
        return harnesses[-1].driver

    yield make
    for harness in harnesses:
        harness.bench.close()


def test_qemu_runs_what_was_flashed_over_its_first_firmware(project, qemu_arm, compile_firmware):
    bench = bench_of(project, qemu_arm.probe())
    image = {"image_path": project.write("app.elf", compile_firmware(GREETER).read_bytes())}
    assert bench.call("verify_firmware", image).error_type == "verify_failed"
    bench.call("flash_firmware", image | {"reset_after_flash": True}).require()
    eventually(lambda: qemu_arm.uart() == b"new build")
    bench.call("reset_target").require()
    eventually(lambda: qemu_arm.uart() == b"new build" * 2)
    bench.call("verify_firmware", image).require()
    bench.close()
    assert qemu_arm.is_running()


def test_risc_v_is_flashed_reset_and_read_by_symbol(project, qemu_riscv, assemble_riscv):
    bench = bench_of(project, qemu_riscv.probe())
    image = {"image_path": project.write("app.elf", assemble_riscv(marker=77).read_bytes())}
    bench.call("flash_firmware", image).require()
    assert not qemu_riscv.is_running()
    bench.call("reset_target").require()
    marker = {"symbol": "marker"}
    eventually(lambda: bench.call("debug_symbol_value", marker).require()["value_unsigned"] == 77)
    assert qemu_riscv.is_running()


def test_a_halt_outlasts_the_process_that_asked_for_it(project, qemu_arm):
    project.configure({"dut": qemu_arm.probe()})
    assert project.cli("call", "reset_target", '{"mode": "halt"}').returncode == 0
    assert project.bench().call("probe_target")["state"] == "halted"
    assert not qemu_arm.is_running()


def test_a_machine_that_waits_at_reset_is_not_started(project, compile_firmware):
    with Qemu(ARM, compile_firmware(probe_facts.COUNTING), running=False) as machine:
        bench = bench_of(project, machine.probe())
        assert bench.call("probe_target")["state"] == "halted"
        bench.close()
        assert not machine.is_running()


def test_a_server_that_vanishes_while_warm_is_named_and_found_again(project, qemu_arm):
    bench = bench_of(project, qemu_arm.probe())
    bench.call("probe_target").require()
    qemu_arm.kill()
    eventually(lambda: bench.call("probe_target").error_type == "adapter_not_found")
    assert str(qemu_arm.socket) in bench.call("probe_target").summary
    qemu_arm.start()
    assert bench.call("probe_target")["state"] == "running"


def test_a_memory_write_reaches_peripherals_but_never_flash(driver_of, qemu_arm):
    driver, usart2_baud_rate = driver_of(qemu_arm.probe()), 0x40004408
    driver.write_memory(usart2_baud_rate, b"\x8b\0\0\0")
    assert driver.read_memory(usart2_baud_rate, 4) == b"\x8b\0\0\0"
    before = driver.read_memory(0x08000000, 4)
    for address in (0x08000000, 0):
        with pytest.raises(HilError, match="is flash"):
            driver.write_memory(address, b"junk")
    assert driver.read_memory(0x08000000, 4) == before


def test_flash_packets_write_only_the_sector_that_differs(project, board):
    bench = bench_of(project, openocd_on_a_pipe(board) | {"flash_address": 0x08000000})
    image = bytearray(random.Random(1).randbytes(40_000))
    for erases in (3, 4):
        image[20_000] ^= 1
        project.write("app.bin", bytes(image))
        for _again in range(2):
            bench.call("flash_firmware", RAW).require()
            assert board.counters()["sector_erases"] == erases
        assert board.flash_contents().rstrip(b"\xff") == image


def test_otp_in_a_memory_map_is_not_main_flash(project, board):
    bench = bench_of(project, openocd_on_a_pipe(board) | {"flash_address": 0x1FFF7800})
    project.write("app.bin", b"once")
    assert bench.call("flash_firmware", RAW).error_type == "artifact_outside_flash"


@pytest.mark.parametrize("regions", [[], FLASH])
def test_without_a_memory_map_flashing_is_refused_before_a_reset(project, regions):
    project.write("app.bin", b"code")
    with StandInServer({b"m": [b"code".hex().encode()]}) as server:
        entry = server.probe(flash_address=0x08000000, flash_regions=regions, reset_command="reset")
        bench = bench_of(project, entry)
        assert bench.call("flash_firmware", RAW).error_type == "not_supported"
        assert bench.call("verify_firmware", RAW).ok == bool(regions)
        assert b"qRcmd," + b"reset".hex().encode() not in server.heard
        assert not [request for request in server.heard if request.startswith((b"M", b"vFlash"))]


def test_a_server_that_drops_writes_to_flash_does_not_pass(project):
    project.write("app.bin", b"code")
    with StandInServer({b"m": [b"ffffffff"], b"M": [b"OK"], b"qRcmd": [b"OK"]}) as server:
        settings = {"flash_regions": FLASH, "flash_as_memory": True, "reset_command": "reset"}
        bench = bench_of(project, server.probe(flash_address=0x08000000, **settings))
        assert bench.call("flash_firmware", RAW).error_type == "verify_failed"
        assert b"M8000000,4:636f6465" in server.heard


@pytest.mark.parametrize(("command", "error"), [(None, "not_supported"), ("reset", "reset_failed")])
def test_a_reset_that_cannot_be_done_leaves_the_core_running(project, command, error):
    with StandInServer() as server:
        bench = bench_of(project, server.probe(reset_command=command))
        assert bench.call("reset_target").error_type == error
        assert server.heard[-1] == b"c"


def test_a_reset_command_that_qemu_does_not_know_fails(project, qemu_arm):
    result = bench_of(project, qemu_arm.probe(reset_command="reset halt")).call("reset_target")
    assert (result.error_type, "unknown command" in result.summary) == ("reset_failed", True)
    assert qemu_arm.is_running()


def test_a_core_that_stopped_by_itself_is_not_resumed_by_a_read(driver_of):
    with StandInServer({b"\x03": [b"T05hwbreak:;"], b"m": [b"2a"]}) as server:
        driver = driver_of(server.probe())
        assert driver.read_memory(0, 1) == b"*"
        assert driver.state() == "halted"
        assert server.heard.count(b"c") == 1


def test_resume_after_attach_can_be_turned_off(driver_of):
    with StandInServer() as server:
        assert driver_of(server.probe(resume_after_attach=False)).state() == "halted"
        assert b"c" not in server.heard


def test_firmware_gets_no_files_from_us(driver_of):
    with StandInServer({b"c": [b"Fopen,2000/b,0,0"], b"F": []}) as server:
        driver = driver_of(server.probe())
        eventually(lambda: driver.state() == "running" and b"F-1,1" in server.heard)


def test_a_big_endian_core_has_its_registers_read_that_way(driver_of):
    described = b"l<t><architecture>powerpc:vle</architecture><reg name='PC' bitsize='32'/></t>"
    answers = {
        b"qSupported": [b"qXfer:features:read+"],
        b"qXfer": [described],
        b"p0": [b"00010002"],
    }
    with StandInServer(answers) as server:
        driver = driver_of(server.probe(resume_after_attach=False))
        assert driver.read_registers(["pc"]) == {"pc": 0x10002}


def test_a_failed_erase_is_named_and_nothing_is_written(driver_of):
    sectors = b"<property name='blocksize'>0x2000</property>"
    memory_map = b"l<m><memory type='flash' start='0' length='0x8000'>%b</memory></m>" % sectors
    answers = {b"qSupported": [b"qXfer:memory-map:read+"], b"qXfer": [memory_map]}
    with StandInServer(answers | {b"vFlashErase": [b"E05"]}) as server:
        driver = driver_of(server.probe(resume_after_attach=False))
        with pytest.raises(HilError) as failure:
            driver.flash([Segment(0x3FFF, b"ab")], print)
        assert failure.value.error_type == "flash_erase_failed"
        assert [r for r in server.heard if r.startswith(b"vFlash")] == [b"vFlashErase:2000,4000"]


def test_every_name_of_a_server_is_one_lease(project):
    with StandInServer() as server:
        other_name = server.probe(address=f"localhost:{server.port}")
        project.configure({"one": server.probe(), "other": other_name})
        project.bench().call(
            "bench_run_start", {"devices": [{"kind": "debugger", "id": "one"}]}
        ).require()
        result = project.bench().call("probe_target", {"debugger_id": "other"})
        assert result.error_type == "device_busy"


def test_nothing_planted_in_the_workspace_is_used(project, board, monkeypatch, tmp_path):
    trace = tmp_path / "ran"
    for name in ("openocd", "gdb", "gdb-multiarch"):
        (project.root / project.write(name, f"#!/bin/sh\n: >{trace}\n")).chmod(0o755)
    project.write(".gdbinit", f"shell : >{trace}\n")
    for name in ("openocd.cfg", "target/stm32f4x.cfg"):
        project.write(name, f"close [open {trace} w]\n")
    entry = openocd_on_a_pipe(board)
    entry["command"][0] = "openocd"
    monkeypatch.setenv("PATH", f".:{project.root}", prepend=":")
    monkeypatch.setenv("OPENOCD_SCRIPTS", str(project.root))
    bench_of(project, entry).call("probe_target").require()
    assert not trace.exists()


def test_a_program_script_or_socket_in_the_workspace_is_refused(project):
    planted = project.root / project.write("server", "#!/bin/sh\n")
    planted.chmod(0o755)
    for way in (
        {"command": [str(planted)]},
        {"command": ["sh", str(planted)]},
        {"command": ["sh", f"--rcfile={planted}"]},
        {"socket": str(project.root / "gdb.sock")},
    ):
        result = bench_of(project, {"plugin": "gdb", **way}).call("probe_target")
        assert (result.error_type, "workspace" in result.summary) == ("config_invalid", True)


def test_a_server_that_does_not_start_is_quoted(project):
    command = ["sh", "-c", "echo no such board >&2"]
    result = bench_of(project, {"plugin": "gdb", "command": command}).call("probe_target")
    assert (result.error_type, "no such board" in result.summary) == ("adapter_not_found", True)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({}, "exactly one"),
        ({"address": "localhost:1", "socket": "/run/gdb"}, "exactly one"),
        ({"address": "3333"}, "HOST:PORT"),
        ({"address": "| sh"}, "HOST:PORT"),
        ({"socket": "gdb.sock"}, "absolute"),
        ({"address": "localhost:1", "flash_as_memory": True}, "flash_regions"),
    ],
)
def test_wrong_settings_are_named(project, settings, named):
    entry = {"plugin": "gdb", "permissions": PERMISSIONS, **settings}
    result = bench_of(project, entry).call("probe_target")
    assert (result.error_type, named in result.summary) == ("config_invalid", True)


def test_an_agent_can_edit_none_of_its_own_settings():
    own = [f for f in GdbRemote.config_class.__attrs_attrs__ if not f.inherited]
    assert own
    assert not any(setting.metadata["editable"] for setting in own)
