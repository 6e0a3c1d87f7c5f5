import contextlib
import os

import cantools.database
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilgate_can import dbc
from hilgate_sdk import Frame, HilError

CLIMATE = {"Outside": -20, "Mode": "Heat", "Ratio": 0.5}
PAYLOAD = bytes.fromhex("ff3851000000003f")


def test_a_message_is_sent_and_read_in_physical_units(wire, call):
    call("can_send", message="Climate", signals=CLIMATE).require()
    call("can_send", message="Diagnosis", signals={"Page": 1, "Voltage": "12.5"}).require()
    assert wire.sent == [Frame(0x100, PAYLOAD), Frame(0x200, b"\x01\xd4\x30", extended=True)]
    wire.send(*wire.sent)
    assert [frame["signals"] for frame in call("can_read")["frames"]] == [
        {**CLIMATE, "Fan": 20},
        {"Page": 1, "Voltage": 12.5},
    ]


@pytest.mark.parametrize(
    ("message", "signals", "words"),
    [
        ("Climate", {"Outside": 1}, "Mode, Ratio must be given"),
        ("Climate", {**CLIMATE, "Fan": 401}, "outside the DBC's 10 to 400"),
        ("Climate", {**CLIMATE, "Outside": 3276.8}, "holds -3276.8 to 3276.7"),
        ("Climate", {**CLIMATE, "Ratio": 1e300}, "does not fit"),
        ("Climate", {**CLIMATE, "fan": 20}, "did you mean 'Fan'"),
        ("Diagnosis", {"Page": 2, "Faults": 0, "Voltage": 1}, "does not select Voltage"),
    ],
)
def test_values_that_do_not_make_the_message_are_refused(wire, call, message, signals, words):
    assert words in call("can_send", message=message, signals=signals).summary
    assert not wire.sent


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("cp1252"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", " \t\n").rstrip().encode(),
        lambda text: text.replace("\n", "\r").encode(),
    ],
)
def test_a_file_as_editors_save_it(wire, project, connect_bus, vehicle_dbc, save):
    name = project.write("Données CAN/véhicule 2.DBC", save(vehicle_dbc.decode()))
    call = connect_bus(wire.entry(dbc=name), wire.plugins())
    call("can_session_start").require()
    call("can_send", message="Climate", signals=CLIMATE).require()
    assert wire.sent == [Frame(0x100, PAYLOAD)]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: text.encode("utf-16"), "save it as UTF-8"),
        (lambda text: text.replace("7|16@0-", "7/16").encode(), "line 10"),
        (lambda text: text.replace("7|16@", "7|99999999999@").encode(), "99999999999 bits"),
        (lambda text: text.replace("Diagnosis", "Climate").encode(), "several messages"),
        (lambda text: text.replace("18|10", "17|10").encode(), "overlaps"),
        (lambda text: text.encode() + b"x" * (dbc.MAX_LINE + 1), "characters"),
        (lambda text: text.replace(": 8 ECU", ": 8000000000 ECU").encode(), "limit is 1785"),
        (lambda text: f"{text}SG_MUL_VAL_ 256 Fan Mode 0-4294967295;".encode(), "ranges have over"),
        (lambda _: b"", "no message"),
    ],
)
def test_a_broken_file_is_named_with_its_fault(wire, call, project, vehicle_dbc, spoil, words):
    project.write("vehicle.dbc", spoil(vehicle_dbc.decode()))
    assert words in call("can_send", message="Climate", signals=CLIMATE).summary
    assert not wire.sent
    wire.send("001#")
    assert call("can_read")["frames_read"] == 1


def test_a_file_that_is_too_large_or_outside_is_not_read(call, project, tmp_path, vehicle_dbc):
    path = project.root / "vehicle.dbc"
    os.truncate(path, dbc.MAX_BYTES + 1)
    assert "the limit is" in call("can_send", message="Climate", signals=CLIMATE).summary
    (tmp_path / "outside.dbc").write_bytes(vehicle_dbc)
    path.unlink()
    path.symlink_to(tmp_path / "outside.dbc")
    assert call("can_send", message="Climate", signals=CLIMATE).error_type == "path_refused"


def test_a_file_is_parsed_once_and_an_edit_counts_at_once(wire, call, project, monkeypatch):
    call("can_send", message="Climate", signals=CLIMATE).require()
    dbc._load.cache_clear()  # as in a new process
    with monkeypatch.context() as patch:
        patch.setattr(dbc, "parse", None)
        call("can_send", message="Climate", signals=CLIMATE).require()
    project.write("vehicle.dbc", 'VERSION ""\nBO_ 7 Climate: 0 ECU\n')
    call("can_send", message="Climate").require()
    assert wire.sent == [Frame(0x100, PAYLOAD), Frame(0x100, PAYLOAD), Frame(7)]


@given(st.data(), st.booleans(), st.booleans(), st.binary(min_size=8, max_size=8))
def test_bits_lie_where_cantools_has_them(data, big, signed, payload):
    first = data.draw(st.integers(0, 63))
    bits = data.draw(st.integers(1, 64 - first))
    layout = f"{first ^ 7 if big else first}|{bits}@{int(not big)}{'-' if signed else '+'}"
    text = f'VERSION ""\nBO_ 1 M: 8 X\n SG_ S : {layout} (1,-3) [0|0] "" X\n'
    theirs = cantools.database.load_string(text, "dbc").get_message_by_name("M")
    ours = dbc.Dbc("", dbc.parse(text.encode())).named("M", "message")
    values = ours.decode(payload)
    assert values == theirs.decode(payload)
    assert ours.encode(values) == theirs.encode(values)


@given(st.data())
def test_no_damage_gives_a_traceback(vehicle_dbc, data):
    at = data.draw(st.integers(0, len(vehicle_dbc)))
    patch = data.draw(st.text('019-.eMm|@+" \n', max_size=3)).encode()
    try:
        entries = dbc.parse(
            vehicle_dbc[:at] + patch + vehicle_dbc[at + data.draw(st.integers(0, 3)) :]
        )
    except ValueError:
        return
    for entry in entries:
        message = dbc.Dbc("", entries).describing(Frame(entry["id"], extended=entry["extended"]))
        values = message.decode(b"\1" * 8)
        with contextlib.suppress(HilError):
            assert len(message.encode(values)) == message.size
