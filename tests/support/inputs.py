"""Each kind of file that hilgate reads from a workspace: how to make one, and what reads it."""

from collections.abc import Callable
from typing import NamedTuple

from support.image_files import FLASH, hex_file


class Input(NamedTuple):
    name: str
    make: Callable[[int], str]  # a valid file with this many items
    tool: str
    arguments: Callable[[str], dict]
    limit_bytes: int


def _plan(count):
    step = "  - {device: dut_uart, action: uart_write, text: line %d}\n"
    start = "version: 6\nsteps:\n  - {device: dut_uart, action: uart_open}\n"
    return start + "".join(step % n for n in range(count))


def _checks(count):
    check = '[[check]]\nname = "n%d"\naddress = 0x08000000\nmask = 1\nequals = 0\n'
    return "version = 1\n" + "".join(check % n for n in range(count))


def _hex(count):
    return hex_file(*((FLASH + 64 * n, bytes(32)) for n in range(count)))


def _dbc(count):
    message = 'BO_ %d M%d: 8 N\n SG_ S : 0|8@1+ (1,0) [0|0] "" N\n\n'
    return 'VERSION ""\nBU_: N\n\n' + "".join(message % (n, n) for n in range(count))


def _svd(count):
    register = "<register><name>R%d</name><addressOffset>%d</addressOffset></register>\n"
    return (
        "<device><size>32</size><peripherals><peripheral><name>P</name>\n"
        "<baseAddress>0x20010000</baseAddress><registers>\n"
        + "".join(register % (n, 4 * n) for n in range(count))
        + "</registers></peripheral></peripherals></device>\n"
    )


INPUTS = {
    "plan": Input(
        "p.yaml", _plan, "test_reactor_run", lambda path: {"test_config_path": path}, 1 << 20
    ),
    "checks": Input(
        "c.toml", _checks, "check_target", lambda path: {"checks_path": path}, 256 << 10
    ),
    "hex": Input("a.hex", _hex, "artifact_upload", lambda path: {"image_path": path}, 256 << 20),
    "dbc": Input(
        "b.dbc", _dbc, "can_send", lambda _: {"message": "M0", "signals": {"S": 1}}, 8 << 20
    ),
    "svd": Input("d.svd", _svd, "debug_read_memory", lambda _: {"location": "P.R0"}, 64 << 20),
}


def configure(project, board, path):
    """The bus takes `path` for its DBC file, and the probe for its SVD file."""
    named = {key: {key: path} if path.endswith(key) else {} for key in ("svd", "dbc")}
    entries = {"dut": board.probe(**named["svd"]), "dut_can": board.bus(**named["dbc"])}
    project.configure(entries | {"dut_uart": board.port()}, permissions={"allow_upload": True})


def read(bench, kind, path):
    if kind == "dbc":
        bench.call("can_session_start").require()
    try:
        return bench.call(INPUTS[kind].tool, INPUTS[kind].arguments(path))
    finally:
        if kind == "dbc":
            bench.call("can_session_stop")
