import json

import jsonschema
import pytest
from ruamel.yaml import YAML

OLD = """\
version: 3
workspace_root: ROOT
state_root: /var/empty
debuggers:
  dut:
    probe_id: "066FFF"
    flash_address: "0x08000000"
    discovered_by: usb
    permissions: {allow_flash: true, allow_mass_erase: true}
  cube: {type: stlink, probe_id: "0670", connect_mode: under_reset}
  esp: {type: esptool, com_port: dut}
debug: {allowed_symbols: [counter], max_dump_size_bytes: 64, gdb_executable: /usr/bin/gdb}
artifacts: {allowed_extensions: [.elf], allow_upload: true}
recovery: {auto_recover: readonly}
com_ports:
  dut: {device: /dev/ttyACM0, vid: "0483", pid: 14155, permissions: {allow_write: yes}}
  supply_port: {device: /dev/ttyACM1, resource_id: psu, serial_number: P1, vid: 1, pid: 2}
can_buses:
  bus:
    adapter: socketcan
    channel: can0
    receive_own_messages: true
    permissions: {allow_write: true}
    shares:
      tester: {filter: [{id: 0x100, mask: 0x700}], permissions: {allow_write: true}}
      logger: {requires_listen_only: true}
power_supplies:
  psu:
    {type: rs3005p, com_port: supply_port, powers: [dut, esp], voltage_limit_v: 5, timeout_s: 1,
     channels: {"1": {voltage_limit_v: 3.3}}}
permissions: {allow_recover: true}
"""


@pytest.fixture
def old_config(project, home):
    path = home / ".config/agentic-hil/projects" / project.config_path.parent.name / "config.yaml"
    path.parent.mkdir(parents=True)
    path.write_text(OLD.replace("ROOT", str(project.root)))
    return path


def test_every_restriction_is_kept_and_the_rest_is_listed(project, old_config):
    bench = project.bench()
    result = bench.call("import_config", {"file": str(old_config)}).require()
    assert result["permissions"] == [
        "dut.allow_flash",
        "dut.allow_mass_erase",
        "dut_uart.allow_write",
        "bus.allow_write",
        "bus/tester.allow_write",
        "allow_recover",
        "allow_upload",
    ]
    assert sorted(line.partition(":")[0] for line in result["not_carried"]) == [
        "can_buses.bus.receive_own_messages",
        "com_ports.dut",
        "debug.gdb_executable",
        "debuggers.esp",
        "power_supplies.psu.pid",
        "power_supplies.psu.timeout_s",
        "power_supplies.psu.vid",
        "state_root",
    ]
    settings = {name: entry.settings for name, entry in bench.source.current().devices.items()}
    for probe in (settings["dut"], settings["cube"]):
        assert (probe.allowed_symbols, probe.max_dump_size_bytes) == (("counter",), 64)
        assert (probe.allowed_roots, probe.allowed_extensions) == (("build",), (".elf",))
        assert probe.auto_recover == "off"
    port, tester = settings["dut_uart"], settings["bus"].shares["tester"]
    assert (port.vid, port.pid, port.max_write_bytes) == (0x0483, 0x374B, 4096)
    assert (tester.filter[0].mask, tester.max_frames) == (0x700, 1024)
    assert (settings["psu"].device, settings["psu"].limits(1)["voltage_limit_v"]) == (
        "/dev/ttyACM1",
        3.3,
    )
    assert (settings["psu"].serial_number, settings["psu"].timeout_s) == ("P1", 60)
    typed = YAML(typ="safe").load(project.config_path)
    jsonschema.validate(typed, bench.call("schema")["document"])
    assert bench.call("import_config", {"file": str(old_config)}).error_type == "config_exists"


def test_a_limit_that_has_no_key_here_closes_the_bus(project, old_config):
    old_config.write_text(
        old_config.read_text().replace("receive_own_messages: true", "max_frame_data_bytes: 2")
    )
    result = project.bench().call("project_config_create").require()
    assert not [key for key in result["permissions"] if key.startswith("bus")]


def test_version_1_could_deny_reading(project, old_config):
    devices = (
        "debuggers: {a: {permissions: {allow_probe: true}}, b: {permissions: {allow_flash: true}}}"
    )
    old_config.write_text(f"workspace_root: {project.root}\n{devices}")
    bench = project.bench()
    assert list(bench.call("import_config", {"file": str(old_config)})["devices"]) == ["a"]
    assert bench.source.current().devices["a"].settings.allowed_symbols == ()


def test_version_1_could_deny_reading_a_share(project, old_config):
    read = {"permissions": {"allow_read": True, "allow_write": True}}
    buses = {
        "one": {"channel": "1", "shares": {"open": read, "closed": {}}, **read},
        "two": {"channel": "2", "shares": {"closed": {}}, **read},
    }
    old_config.write_text(json.dumps({"workspace_root": str(project.root), "can_buses": buses}))
    assert list(project.bench().call("project_config_create")["devices"]) == ["one", "one/open"]


def test_init_offers_it_and_an_agent_cannot_pass_it_by(project, old_config):
    bench = project.bench()
    assert f"hilgate import-config {old_config}" in bench.call("init")["likely_causes"][0]
    assert "dut.allow_reset" not in bench.call("project_config_create")["permissions"]


def test_a_config_from_the_workspace_or_another_project_is_refused(project, old_config):
    bench = project.bench()
    planted = project.write("old.yaml", old_config.read_text())
    assert "inside the workspace" in bench.call("import_config", {"file": planted}).summary
    old_config.write_text(OLD.replace("ROOT", "/elsewhere"))
    assert "/elsewhere" in bench.call("import_config", {"file": str(old_config)}).summary
    assert not project.config_path.exists()
