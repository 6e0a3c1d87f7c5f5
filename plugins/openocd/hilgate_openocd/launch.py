"""OpenOCD's settings, and a command line and environment that keep the workspace out."""

from __future__ import annotations

import os
import re
from pathlib import Path

import attrs

from hilgate_openocd.tcl import Reply, quote
from hilgate_sdk import Found, HilError, Invalid, ProbeConfig, field, usb
from hilgate_sdk.processes import find_program, in_workspace, tool_environment
from hilgate_sdk.tool_hosts import RemoteProbe

_FAMILIES = {"stlink": usb.ST_LINK, "cmsis-dap": usb.CMSIS_DAP, "jlink": usb.J_LINK}
_SCRIPT_FOLDERS = {
    "OPENOCD_SCRIPTS": (".",),
    "XDG_CONFIG_HOME": ("openocd",),
    "HOME": (".config/openocd", ".openocd", "Library/Preferences/org.openocd"),
    "APPDATA": ("OpenOCD",),
}
_PORTS = "catch {gdb_port disabled}; catch {telnet_port disabled}; catch {tcl_port pipe}"
# A script may set a port and call init itself, before anything of ours could take it back.
_KEEP_PORTS = """
foreach name {gdb_port telnet_port tcl_port "gdb port" "telnet port" "tcl port"} {
    if {![catch {rename $name {}}]} {proc $name args {}}
}
"""
_NO_TARGET_PORTS = "foreach name [target names] {catch {$name configure -gdb-port disabled}}"
# init waits out the reset circuit's delay even where it has asserted no reset.
_INIT = """
regexp {\\d+} [adapter srst delay] hilgate_delay
if {![string match *connect_assert_srst* [reset_config]]} {adapter srst delay 0}
init
adapter srst delay $hilgate_delay
poll off
"""

_FAILURES = (
    (
        r"hilgate: .*not found",
        "debugger_not_found",
        "The place's host has no OpenOCD: install it there, or set the device's executable.",
    ),
    (
        r"Can't find ",
        "debugger_config_not_found",
        "A script's name is wrong: give it as under OpenOCD's scripts folder, or absolute.",
    ),
    (
        r"LIBUSB_ERROR_ACCESS|Permission denied",
        "adapter_not_found",
        "This user may not open the probe: install OpenOCD's udev rules, and replug it.",
    ),
    (
        r"LIBUSB_ERROR_BUSY|claim interface|TCP error status|Resource busy",
        "adapter_not_found",
        "Another program has the probe: end the IDE's debug session or the GDB server.",
    ),
    (
        r"open failed|unable to (find|open)|no (device|J-Link)|ST-?Link (detected|matches)"
        r"|cannot connect to stlink|No matching",
        "adapter_not_found",
        "The probe is unplugged, or probe_id is wrong: check with debugger_probes_list.",
    ),
    (
        r"init mode failed|connecting DP|IDCODE|all (ones|zeroes)|examin|voltage may be too low",
        "target_not_detected",
        "The board has no power, is miswired, or has debugging off: check it, and target_cfg.",
    ),
)


@attrs.frozen(kw_only=True)
class OpenOcdConfig(ProbeConfig):
    executable: str = field("The program, by name or absolute path.", "openocd")
    interface_cfg: str = field("The adapter's script, or a board's.", "interface/stlink.cfg")
    target_cfg: str | None = field("The chip's script; null with a board's.", "target/stm32f4x.cfg")
    probe_id: str | None = field("The probe's serial number.", None, minimum=1)
    script_dirs: tuple[str, ...] = field("Further folders to find scripts in.", ())
    transport: str | None = field("Such as swd or jtag, where the scripts choose none.", None)
    speed_khz: int | None = field("A limit on the debug clock.", None, minimum=1)
    place: str | None = field("The labgrid device whose host has the probe and OpenOCD.", None)
    resource: str | None = field("The probe's name there, if the place has several.", None)

    def __attrs_post_init__(self) -> None:
        for name in ("interface_cfg", "target_cfg", "probe_id", "transport"):
            try:
                quote(getattr(self, name) or "")
            except ValueError as error:
                raise Invalid(str(error), name) from None
        for name in ("interface_cfg", "target_cfg"):
            script = _expand(getattr(self, name) or "")
            if ".." in script.parts and not script.is_absolute():
                raise Invalid("must be absolute, or a name under a scripts folder", name)
        if not all(_expand(folder).is_absolute() for folder in self.script_dirs):
            raise Invalid("must be absolute paths", "script_dirs")
        if self.resource and not self.place:
            raise Invalid("needs place", "resource")
        for name in ("executable", "interface_cfg", "target_cfg", "script_dirs"):
            value = getattr(self, name) or ()
            paths = [value] if isinstance(value, str) else value
            if self.place and any(path.startswith("~") for path in paths):
                raise Invalid("is a path on the place's host, so it cannot start with ~", name)

    def carrier(self) -> str | None:
        return self.place

    @property
    def scripts(self) -> list[Path]:
        return [_expand(name) for name in (self.interface_cfg, self.target_cfg) if name]

    @property
    def families(self) -> list[str]:
        """The probes that the adapter's script can open. Empty where its name does not tell."""
        name = Path(self.interface_cfg).name
        return [family for word, family in _FAMILIES.items() if name.startswith(word)]

    def suits(self, found: Found) -> bool:
        # Without a script of its own, the entry takes the one that was found.
        default = attrs.fields(OpenOcdConfig).interface_cfg.default
        return self.interface_cfg == default or self.families in ([], [found.description])


def found_probes() -> list[Found]:
    """The attached probes that OpenOCD has a script for, each with what the defaults lack."""
    needs = {
        usb.ST_LINK: {},
        usb.CMSIS_DAP: {"interface_cfg": "interface/cmsis-dap.cfg"},
        usb.J_LINK: {"interface_cfg": "interface/jlink.cfg", "transport": "swd"},
    }
    return [
        attrs.evolve(found, settings={**found.settings, **settings})
        for family, settings in needs.items()
        for found in usb.found_probes([family])
    ]


def _expand(path: str) -> Path:
    return Path(os.path.expanduser(path))


def program(config: OpenOcdConfig, workspace: Path) -> str:
    hint = "Install OpenOCD 0.12 or later, or set the device's executable."
    return str(find_program(config.executable, workspace, "debugger_not_found", hint))


def command_line(
    config: OpenOcdConfig, workspace: Path, remote: RemoteProbe | None = None
) -> list[str]:
    folders = [_expand(folder) for folder in config.script_dirs]
    own = [folder / script for folder in folders for script in config.scripts]
    named = [Path(config.executable), *config.scripts] if remote else config.scripts
    # A place's host may be this machine.
    for path in (*folders, *own, *filter(Path.is_absolute, named)):
        if in_workspace(path, workspace):
            summary = f"{path} is inside the workspace, and an OpenOCD script is a program."
            raise HilError("config_invalid", summary, ["Move it out of the workspace."])
    adapter, *target = (f"script {quote(script.as_posix())}" for script in config.scripts)
    commands = [_PORTS, _KEEP_PORTS]
    if remote:
        commands.append(f"adapter usb location {quote(remote.usb_location)}")
    commands.append(adapter)
    if config.probe_id:
        # OpenOCD minds letter case, so it gets the probe's own spelling.
        serial = None if remote else usb.select_probe(config.probe_id, config.families)
        commands.append(f"adapter serial {quote(serial or config.probe_id)}")
    if config.transport:
        commands.append(f"transport select {quote(config.transport)}")
    commands += target
    if config.speed_khz:
        commands.append(_speed_limit(config.speed_khz))
    commands += [_NO_TARGET_PORTS, _INIT]
    options = [("-s", str(folder)) for folder in folders] + [("-c", c) for c in commands]
    executable = config.executable if remote else program(config, workspace)
    return [executable, *(word for option in options for word in option)]


def _speed_limit(khz: int) -> str:
    """Target scripts set the speed again at each reset, so the command itself must hold it."""
    return (
        'rename "adapter speed" hilgate_speed\n'
        f'proc "adapter speed" {{{{khz {khz}}}}} '
        f"{{hilgate_speed [expr {{$khz > 0 && $khz < {khz} ? $khz : {khz}}}]}}\n"
        f"adapter speed {khz}"
    )


def environment(config: OpenOcdConfig, workspace: Path) -> dict[str, str]:
    """Ours, without any variable that would lead OpenOCD's search for scripts to the workspace."""
    kept = tool_environment(workspace)
    named = [script for script in config.scripts if not script.is_absolute()]
    for name, below in _SCRIPT_FOLDERS.items():
        folders = [Path(kept[name], folder) for folder in below if name in kept]
        places = [*folders, *(folder / script for folder in folders for script in named)]
        if any(not place.is_absolute() or in_workspace(place, workspace) for place in places):
            del kept[name]
    return kept


def connection_error(reply: Reply) -> HilError:
    summary = f"OpenOCD could not connect: {reply.reason}."
    for pattern, error_type, cause in _FAILURES:
        if re.search(pattern, reply.reason, re.IGNORECASE):
            return HilError(error_type, summary, [cause])
    cause = "The scripts do not suit this probe or this OpenOCD: run them in openocd to see why."
    return HilError("debugger_error", summary, [cause])
