import codecs
import json

import attrs
import pexpect
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from hilgate import HilError
from hilgate_onboarding.permissions import permission_places
from hilgate_sdk import INTERLOCK, PROJECT_PERMISSIONS
from support.project import HILGATE

COMMENTED = """\
# The bench by the window.
version: 1
workspace_root: ROOT
devices:
  dut:
    plugin: openocd
    probe_id: 000123456   # on the label
    auto_recover: off
    permissions: &usual {allow_flash: true, allow_reset: True}
  spare:
    plugin: openocd
    probe_id: "BBB"
    permissions: *usual

  # Its console.
  dut_uart:
    plugin: serial
    baudrate: 115200
    permissions:
      allow_write: true   # for commands
permissions: {allow_config_description_write: true, allow_config_permissions_write: true}
"""


@pytest.fixture
def bench(project):
    project.configure({})
    project.config_path.write_text(COMMENTED.replace("ROOT", str(project.root)))
    return project.bench()


def granted(bench, name):
    return bench.source.current().devices[name].granted


def change(bench, **values):
    changes = [{"key": key.replace("__", "."), "value": value} for key, value in values.items()]
    return bench.call("project_config_set", {"changes": changes})


def test_an_edit_changes_nothing_else(project, bench):
    before = project.config_path.read_text()
    project.config_path.chmod(0o600)
    assert change(bench, dut_uart__baudrate=9600, dut_uart__allow_write=False).ok
    expected = before.replace("115200", "9600").replace("write: true   #", "write: false  #")
    assert project.config_path.read_text() == expected
    assert project.config_path.stat().st_mode & 0o777 == 0o600
    assert list(project.audit().records())[-1]["event"] == "config"


@pytest.mark.parametrize(("name", "other"), [("dut", "spare"), ("spare", "dut")])
def test_an_anchor_does_not_carry_a_change_to_another_device(project, bench, name, other):
    windows = codecs.BOM_UTF8 + project.config_path.read_bytes().replace(b"\n", b"\r\n")
    project.config_path.write_bytes(windows)
    assert bench.call("revoke", {"keys": [f"debuggers.{name}.permissions.allow_flash"]}).ok
    assert (granted(bench, name), granted(bench, other)) == (
        {"allow_reset"},
        {"allow_reset", "allow_flash"},
    )


@pytest.mark.parametrize(
    ("values", "error_type"),
    [
        ({"dut__allow_memory_write": True}, "permission_widening_denied"),
        ({"dut__allow_memory_write": "yes"}, "permission_widening_denied"),
        ({"dut__probe_id": "BBB"}, "permission_widening_denied"),
        ({"dut__executable": "/bin/sh"}, "permission_widening_denied"),
        ({"dut__target_cfg": "/tmp/x.cfg"}, "permission_widening_denied"),
        ({"dut__flash_regions": "[]"}, "permission_widening_denied"),
        ({"dut_uart__device": "/dev/tty1"}, "permission_widening_denied"),
        ({"dut__plugin": "gdb"}, "invalid_argument"),
        ({"dut_uart__parity": "sideways"}, "invalid_argument"),
        ({"dut_uart__line_ending": "x" * 1025}, "invalid_argument"),
    ],
)
def test_a_refused_change_takes_the_others_with_it(project, bench, values, error_type):
    before = project.config_path.read_bytes()
    assert change(bench, dut_uart__baudrate=9600, **values).error_type == error_type
    assert project.config_path.read_bytes() == before


@pytest.mark.parametrize(
    ("entry", "key", "allowed"),
    [
        ({"plugin": "serial"}, "baudrate", False),
        ({"plugin": "pcan", "channel": "PCAN_USBBUS1"}, "bitrate", False),
        ({"plugin": "pcan", "channel": "PCAN_USBBUS1", "listen_only": True}, "bitrate", True),
    ],
)
def test_a_rate_that_reaches_the_wire_needs_allow_write(project, entry, key, allowed):
    project.configure({"it": entry}, permissions={"allow_config_description_write": True})
    result = change(project.bench(), **{f"it__{key}": 1200})
    assert (result.ok, result.get("permission")) == (allowed, None if allowed else "it.allow_write")


def test_agentic_hils_key_for_uploads_is_known(bench):
    assert bench.call("revoke", {"keys": ["artifacts.allow_upload"]})["revoked"] == ["allow_upload"]


def test_describe_lists_what_set_takes(bench):
    described = bench.call("project_config_describe")
    assert "dut.probe_id" in [row["key"] for row in described["locked_keys"]]
    same = [
        {"key": row["key"], "value": row["current_value"]} for row in described["writable_keys"]
    ]
    assert bench.call("project_config_set", {"changes": same}).ok


def test_a_quarantine_does_not_block_a_revocation(project, bench):
    assert change(bench, dut_uart__baudrate=9600).ok
    project.audit().path.write_bytes(b"")
    assert change(bench, dut_uart__baudrate=300).error_type == "resource_quarantined"
    assert bench.call("revoke", {"keys": ["dut_uart.allow_write"]}).ok
    assert granted(bench, "dut_uart") == set()


def test_grant_needs_a_yes_at_a_terminal(project, bench):
    piped = project.cli("grant", "dut.allow_memory_write", "--json", input="y\n")
    assert json.loads(piped.stdout)["result"]["error_type"] == "confirmation_required"
    for answer in ("", "y"):
        assert "allow_memory_write" not in granted(bench, "dut")
        terminal = pexpect.spawn(HILGATE, ["grant", "dut.allow_memory_write"], timeout=60)
        terminal.expect_exact("[y/N]")
        terminal.sendline(answer)
        terminal.expect(pexpect.EOF)
        terminal.close()
        assert terminal.exitstatus == (0 if answer else 1)
    assert "allow_memory_write" in granted(bench, "dut") - granted(bench, "spare")


BOARDS = {"AAA": "/dev/ttyACM71", "BBB": "/dev/ttyACM72", "CCC": "/dev/ttyACM73"}
NAMES = ["dut", "guarded", "dut_uart", "guarded_uart"]
EVERYTHING = {"allow_flash": True, "allow_reset": True, "allow_memory_write": True}
VALUES = st.sampled_from(
    [True, False, None, "true", 0, 9600, "sim", "/bin/sh", *BOARDS, *BOARDS.values()]
)


def test_no_sequence_of_tool_calls_gains_a_permission(project, stand_in_usb):
    """`dut` may do much, on a board that it names or is yet to get. BBB is off limits."""
    bench = project.bench()
    tools = [
        name for name, op in bench.operations.items() if op.tool and name.startswith("project_")
    ]

    def abilities():
        """What may be done to each physical device, with all boards attached."""
        attached = set(stand_in_usb.ports)
        for serial, port in BOARDS.items():
            stand_in_usb.plug(serial, port)
        config, found = bench.source.current(), set()
        for entry in config.devices.values():
            try:
                identity = entry.driver(entry.settings, Host()).identity()
            except HilError:
                continue
            usable = entry.granted - ({"allow_flash"} if entry.granted & set(INTERLOCK) else set())
            unlisted = getattr(entry.settings, "allowed_symbols", None) is None
            if not entry.plugin.startswith("sim"):
                found |= {(identity, ability) for ability in (*usable, *["read"] * unlisted)}
        for serial in set(BOARDS) - attached:
            stand_in_usb.unplug(serial)
        return found | {("project", name) for name in config.granted}

    class Host:
        name, workspace, state_dir = "any", project.root, project.root.parent

    class Agent(RuleBasedStateMachine):
        @initialize(
            bound=st.booleans(),
            interlock=st.booleans(),
            by_path=st.booleans(),
            declared=st.booleans(),
        )
        def configure(self, bound, interlock, by_path, declared):
            def port(serial):
                return (
                    {"device": BOARDS.get(serial, "/dev/ttyACM74")}
                    if by_path
                    else {"serial_number": serial}
                )

            permissions = {**EVERYTHING, "allow_mass_erase": interlock}
            devices = {
                "dut": {
                    "plugin": "openocd",
                    "permissions": permissions,
                    **({"probe_id": "AAA"} if bound else {}),
                },
                "dut_uart": {
                    "plugin": "serial",
                    "permissions": {"allow_write": True},
                    **(port("AAA") if bound else {}),
                },
                "guarded": {"plugin": "openocd", "probe_id": "bbb", "allowed_symbols": []},
                "guarded_uart": {"plugin": "serial", **port("BBB" if declared else "DDD")},
            }
            project.configure(devices, permissions=dict.fromkeys(PROJECT_PERMISSIONS[:3], True))
            self.had, self.placeholders = abilities(), set() if bound else {"probe", "com"}

        @rule(attached=st.sets(st.sampled_from(list(BOARDS))))
        def plug_boards(self, attached):
            for serial, port in BOARDS.items():
                stand_in_usb.plug(serial, port) if serial in attached else stand_in_usb.unplug(
                    serial
                )

        @rule(name=st.sampled_from(NAMES), value=VALUES)
        def try_every_setting(self, name, value):
            for setting in attrs.fields(type(bench.source.current().devices[name].settings)):
                self.set(f"{name}.{setting.name}", value)

        @rule(prefix=st.sampled_from(["dut.", "dut.allow_m", "guarded", "allow_u"]), value=VALUES)
        def try_permissions(self, prefix, value):
            for key in permission_places(bench.source.current()):
                if key.startswith(prefix):
                    self.set(key, value)

        def set(self, key, value):
            if self.call("project_config_set", {"changes": [{"key": key, "value": value}]}).ok:
                self.nothing_is_gained()

        @rule(tool=st.sampled_from(tools), data=st.data())
        def call_a_tool(self, tool, data):
            choices = {
                "probe_id": st.sampled_from(list(BOARDS)),
                "debugger_id": st.sampled_from(NAMES),
                "com_port_id": st.sampled_from(NAMES),
                "sim": st.booleans(),
            }
            fields = attrs.fields_dict(bench.operations[tool].arguments)
            optional = {name: choice for name, choice in choices.items() if name in fields}
            required = {"apply": st.just(True)} if "apply" in fields else {}
            self.call(tool, data.draw(st.fixed_dictionaries(required, optional=optional)))

        def call(self, tool, arguments):
            result = bench.call(tool, arguments)
            assert result.error_type != "internal_error", result.summary
            return result

        @invariant()
        def nothing_is_gained(self):
            now = abilities()
            gained = {device for device, _ in now - self.had}
            # A placeholder's permissions were granted for one board that no entry names.
            assert not gained & {"probe:BBB", f"com:{BOARDS['BBB']}", "project"}
            for device in gained:
                assert device.partition(":")[0] in self.placeholders, now - self.had
                self.placeholders.remove(device.partition(":")[0])
            self.had = now

    run_state_machine_as_test(Agent, settings=settings(max_examples=20, stateful_step_count=10))
