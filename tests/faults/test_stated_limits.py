"""The table of limits says what the code does."""

import pkgutil
import re

import attrs
import pytest

from support.project import REPOSITORY

UNITS = {"KiB": 1 << 10, "MiB": 1 << 20}
# For each row, where its numbers live, in order. "@" is a field's default, "<" its maximum.
SOURCES = {
    "YAML file": "hilgate.documents: MAX_BYTES MAX_VALUES MAX_DEPTH",
    "Plan": "hilgate_plans.loading: MAX_STEPS; hilgate_plans.values: MAX_CHARACTERS;"
    "hilgate_plans.model: PlanKeys<values; hilgate_sdk.arguments: MAX_STEP_S",
    "Problems listed": "hilgate_plans.model: MAX_PROBLEMS",
    "Pattern": "hilgate_sdk.comparators: MAX_PATTERN_LENGTH MAX_PATTERN_ITEMS;"
    "hilgate_console.comparator: MAX_TEXT",
    "Search": "hilgate_sdk.comparators: PATTERN_TIMEOUT_S; hilgate_console.search: MAX_MATCH",
    "`fail_on`": "hilgate_console.steps: Open<fail_on",
    "Image": "hilgate_sdk: ProbeConfig@max_image_mb; hilgate_firmware.arguments: MAX_IMAGES",
    "ELF": "hilgate_sdk.image_formats: MAX_ELF_SEGMENTS MAX_ELF_SECTIONS",
    "HEX": "hilgate_sdk.image_formats: MAX_RANGES",
    "Check file": "hilgate_debug.check_file: MAX_BYTES MAX_CHECKS",
    "SVD": "hilgate_debug.svd: MAX_BYTES MAX_MEMBERS MAX_COPIES",
    "DBC": "hilgate_can.dbc: MAX_BYTES MAX_LINE MAX_MESSAGE_BYTES MAX_MULTIPLEXER_VALUES",
    "Read or write": "hilgate_sdk: ProbeConfig@max_dump_size_bytes",
    "Backtrace": "hilgate_debug.backtrace: MAX_DEPTH",
    "Hardware action": "hilgate_sdk: DeviceConfig@timeout_s",
    "Capture": "hilgate_sdk: StreamConfig@max_capture_mb",
    "Write to a port": "hilgate_sdk: TransportConfig@max_write_bytes",
    "`com_read`": "hilgate_console.tools: MAX_WAIT_S MAX_READ_BYTES",
    "`can_read`": "hilgate_can.traffic: MAX_WAIT_S MAX_FRAMES",
    "Periodic": "hilgate_can.periodic: MAX_REPEATERS",
    "Frames waiting": "hilgate_canshare.hub: MAX_QUEUE",
    "RTT": "hilgate_rtt.block: MAX_CHANNELS MAX_BUFFER_BYTES",
    "MCP": "hilgate_mcp.lines: MAX_MESSAGE_BYTES; hilgate_mcp.server: MAX_PARALLEL_CALLS",
    "Line of": "hilgate_cli.session: MAX_LINE_BYTES",
    "Line from": "hilgate_canbridge.protocol: MAX_LINE",
    "Packet": "hilgate_gdb.packets: MAX_PACKET",
    "Report": "hilgate_evidence.reading: MAX_REPORT_BYTES",
    "Unused session": "hilgate_sdk: ConfigFile@lease_idle_s",
    "Warm probe": "hilgate_sdk: ProbeConfig@keep_warm_s",
    "Logs": "hilgate_sdk: ConfigFile@keep_logs_mb",
    "States": "hilgate_plans.registry: KEPT_RUNS",
    "Parsed DBC": "hilgate_can.dbc: CACHED_FILES",
}
PAGE = (REPOSITORY / "docs/limits.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| (.+?) \| (.*?\d.*?) \|", PAGE, re.MULTILINE)


def in_code(module, name):
    owner, how, key = re.fullmatch(r"(\w+)([@<]?)(\w*)", name).groups()
    value = pkgutil.resolve_name(f"{module}:{owner}")
    if how:
        field = attrs.fields_dict(value)[key]
        value = field.default if how == "@" else field.metadata["maximum"]
    return value * (UNITS["MiB"] if key.endswith("_mb") else 1)


@pytest.mark.parametrize(("what", "limit"), ROWS, ids=[what for what, _ in ROWS])
def test_a_stated_limit_is_the_real_one(what, limit):
    [source] = [source for start, source in SOURCES.items() if what.startswith(start)]
    places = [place.split(":") for place in source.split(";")]
    real = [in_code(module.strip(), name) for module, names in places for name in names.split()]
    stated = re.findall(r"(\d[\d,]*)(?: ([KM]iB))?", limit)
    assert [int(number.replace(",", "")) * UNITS.get(unit, 1) for number, unit in stated] == real


def test_no_row_is_missing():
    assert len(ROWS) == len(SOURCES)
