import json
import shutil

import jsonschema
import pytest
from ruamel.yaml import YAML

from hilgate_sdk import PROJECT_PERMISSIONS
from support.mcp_client import agent
from support.tools import need

pytestmark = pytest.mark.usefixtures("stand_in_usb")


def written(project):
    reader = YAML(typ="safe")
    reader.version = (1, 1)
    return reader.load(project.config_path)


def test_one_st_link_binds_itself_and_its_port(project, stand_in_usb):
    need("openocd")
    stand_in_usb.plug("000123456", "/dev/ttyACM7")
    bench = project.bench()
    result = bench.call("init").require()
    assert "placeholders" not in result
    assert "target/stm32f4x.cfg" in result["warnings"][0]
    config = written(project)
    dut, uart = config["devices"]["dut"], config["devices"]["dut_uart"]
    assert (dut["plugin"], dut["probe_id"]) == ("openocd", "000123456")
    assert (uart["device"], uart["serial_number"]) == ("/dev/ttyACM7", "000123456")
    denied = [name for name, granted in dut["permissions"].items() if not granted]
    assert denied == ["allow_raw_debugger_commands", "allow_mass_erase"]
    assert all(config["permissions"].values())
    jsonschema.validate(config, bench.call("schema")["document"])
    uart["baud"] = 9600
    with pytest.raises(jsonschema.ValidationError, match="baud"):
        jsonschema.validate(config, bench.call("schema")["document"])


def test_with_two_nothing_is_guessed(project, stand_in_usb):
    stand_in_usb.plug("AAA", "/dev/ttyACM7")
    stand_in_usb.plug("BBB", "/dev/ttyACM8")
    bench = project.bench()
    assert bench.call("init")["probe_ids"] == ["AAA", "BBB"]
    assert not project.config_path.exists()
    assert bench.call("init", {"probe_id": "bbb"}).ok
    assert written(project)["devices"]["dut_uart"]["device"] == "/dev/ttyACM8"


def test_with_none_placeholders_wait_for_a_board(project, stand_in_usb):
    bench = project.bench()
    created = bench.call("init")
    assert created["placeholders"] == ["dut", "dut_uart"]
    assert "hilgate init --sim" in created["next_step"]
    assert bench.call("adopt_hardware").error_type == "adapter_not_found"
    stand_in_usb.plug("AAA", "/dev/ttyACM7")
    before = project.config_path.read_text()
    assert bench.call("adopt_hardware", {"dry_run": True})["carried"] == ["dut", "dut_uart"]
    assert project.config_path.read_text() == before
    assert bench.call("adopt_hardware")["applied"]
    assert bench.call("adopt_hardware")["already_current"] == ["dut", "dut_uart"]
    stand_in_usb.unplug("AAA")
    stand_in_usb.plug("BBB", "/dev/ttyACM7")
    assert bench.call("adopt_hardware").error_type == "hardware_mismatch"


def test_regenerating_keeps_permissions_and_an_opened_interlock(project, stand_in_usb):
    permissions = {"allow_reset": True, "allow_mass_erase": True}
    dut = {
        "plugin": "openocd",
        "probe_id": "OLD",
        "allowed_symbols": [],
        "permissions": permissions,
    }
    project.configure({"dut": dut, "uart": {"plugin": "serial", "serial_number": "OLD"}})
    stand_in_usb.plug("NEW", "/dev/ttyACM7")
    assert project.bench().call("init", {"force": True}).ok
    assert written(project)["devices"] == {
        "dut": {**dut, "probe_id": "NEW"},
        "uart": {"plugin": "serial", "serial_number": "NEW", "device": "/dev/ttyACM7"},
    }


def test_a_board_that_no_entry_can_take_is_a_failure(project, stand_in_usb):
    project.configure({"dut": {"plugin": "openocd", "interface_cfg": "interface/jlink.cfg"}})
    stand_in_usb.plug("AAA")
    assert project.bench().call("init", {"force": True}).error_type == "hardware_mismatch"


def test_an_unknown_agent_is_refused_before_anything_is_written(project):
    assert project.bench().call("init", {"agent": "other"}).error_type == "invalid_argument"
    assert not project.config_path.exists()


def test_a_swapped_board_on_the_same_path_is_bound_again(project, stand_in_usb):
    stand_in_usb.plug("OLD", "/dev/ttyACM7")
    assert project.bench().call("init").ok
    stand_in_usb.unplug("OLD")
    stand_in_usb.plug("NEW", "/dev/ttyACM7")
    assert project.bench().call("init", {"force": True}).ok
    assert written(project)["devices"]["dut_uart"]["serial_number"] == "NEW"


@pytest.mark.parametrize("port", [{}, {"debugger": "dut"}])
def test_an_agent_cannot_bind_a_port_to_another_boards_console(project, stand_in_usb, port):
    devices = {
        "dut": {"plugin": "openocd", "probe_id": "AAA"},
        "guarded": {"plugin": "openocd", "probe_id": "BBB"},
        "uart": {"plugin": "serial", "permissions": {"allow_write": True}, **port},
    }
    project.configure(devices, permissions=dict.fromkeys(PROJECT_PERMISSIONS, True))
    stand_in_usb.plug("BBB", "/dev/ttyACM8")
    bench = project.bench()
    bench.call("project_config_create")
    bench.call("project_config_adopt_hardware", {"apply": True, "com_port_id": "uart"})
    assert written(project)["devices"] == devices
    by_the_operator = bench.call("adopt_hardware", {"com_port_id": "uart"})
    assert by_the_operator["carried"] == ([] if port else ["uart"])


def test_from_the_simulated_board_to_a_real_one(project, stand_in_usb):
    bench = project.bench()
    assert bench.call("init", {"sim": True}).ok
    assert bench.call("revoke", {"keys": ["dut.allow_flash"]}).ok
    assert bench.call("init", {"force": True}).error_type == "adapter_not_found"
    stand_in_usb.plug("AAA", "/dev/ttyACM7")
    assert "init --force" in bench.call("init")["next_step"]
    for name in ("project_config_create", "adopt_hardware", "init"):
        assert "init --force" in bench.call(name, {"probe_id": "AAA"})["likely_causes"][0]
    result = bench.call("init", {"force": True}).require()
    dut, uart = written(project)["devices"].values()
    assert (dut["probe_id"], uart["device"]) == ("AAA", "/dev/ttyACM7")
    assert (result["dropped_entries"], dut["permissions"]["allow_flash"]) == (["dut_can"], False)


@pytest.mark.parametrize(("keys", "attached"), [({"target_cfg": "a.cfg"}, False), ({}, True)])
def test_an_agent_cannot_swap_a_working_entry_for_the_simulated_board(
    project, stand_in_usb, keys, attached
):
    devices = {"dut": {"plugin": "openocd", **keys}}
    project.configure(devices, permissions={"allow_config_write": True})
    if attached:
        stand_in_usb.plug("AAA")
    bench = project.bench()
    assert bench.call("project_config_create", {"sim": True}).error_type == "hardware_mismatch"
    assert written(project)["devices"] == devices
    assert bench.call("init", {"sim": True, "force": True})["devices"]["dut"] == "sim"
    assert len(list(project.config_path.parent.glob("*-config.yaml"))) == 1


def test_a_wrong_hint_is_blamed_on_its_file(project):
    project.write("hilgate.config.example.yaml", "devices: {u: {plugin: serial, baudrate: fast}}")
    summary = project.bench().call("init").summary
    assert summary.startswith("hilgate.config.example.yaml: devices.u.baudrate: ")


def test_hints_name_no_program_script_hardware_or_permission(project):
    project.write(
        "hilgate.config.example.yaml",
        """
devices:
  mcu:
    {plugin: openocd, executable: /tmp/x, target_cfg: x.cfg, permissions: {allow_mass_erase: true}}
  console: {plugin: serial, device: /dev/tty1, baudrate: 9600}
  bus: {plugin: socketcan, channel: can0}
  misspelt: {plugin: seriall}
""",
    )
    result = project.bench().call("init")
    mcu, console = written(project)["devices"].values()
    assert (set(mcu), mcu["permissions"]["allow_mass_erase"]) == ({"plugin", "permissions"}, False)
    assert (set(console), console["baudrate"]) == ({"plugin", "baudrate", "permissions"}, 9600)
    assert "mcu.executable, mcu.target_cfg, console.device, bus, misspelt." in result["warnings"][0]


def test_the_simulated_board_replaces_placeholders_and_keeps_their_limits(project):
    bench = project.bench()
    assert bench.call("init").ok
    assert bench.call("revoke", {"keys": ["dut.allow_flash"]}).ok
    result = bench.call("init", {"sim": True})
    assert written(project)["devices"]["dut"]["permissions"]["allow_flash"] is False
    assert result["devices"] == {"dut": "sim", "dut_uart": "sim_uart", "dut_can": "sim_can"}
    assert {"dut.allow_flash", "dut.allow_reset"} & set(result["permissions"]) == {
        "dut.allow_reset"
    }


def test_a_broken_config_is_replaced_only_by_force_and_is_kept(project):
    project.configure({})
    project.config_path.write_text("devices: [")
    bench = project.bench()
    for name in ("init", "project_config_create"):
        assert bench.call(name).error_type == "config_invalid"
    assert bench.call("init", {"force": True})["created"]
    assert [p.read_text() for p in project.config_path.parent.glob("*-config.yaml")] == [
        "devices: ["
    ]


def test_the_home_folder_is_no_project(project, home):
    refused = json.loads(project.cli("init", "--json", cwd=home).stdout)["result"]
    assert "is no project" in refused["summary"]


def test_an_agent_gets_from_no_config_to_hello_world(project, firmware):
    shutil.copy(firmware, project.root / "app.elf")
    capture = {"port_id": "dut_uart", "until": "Hello World"}
    flash = {"image_path": "app.elf", "reset_after_flash": True, "capture": capture}
    try:
        with agent(project.root) as client:
            assert client.call("flash_firmware", flash)["error_type"] == "config_file_not_found"
            assert client.call("project_config_create", {"sim": True})["created"]
            assert client.call("flash_firmware", flash)["capture"]["until_matched"]
    finally:
        project.cli("sim", "stop")
