"""Any damage to a file that hilgate keeps or glances at is named or harmless, and no traceback.

The parsers of plans, configs, images, check files, DBC, SVD and DWARF have such tests beside them.
"""

import contextlib
import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hilgate import leases
from hilgate_plans.provenance import git_head
from hilgate_sdk import Audit, Deadline, Frame, HilError, Journal, Lease, Position
from hilgate_sdk.notes import Note
from support.board import FIRMWARE, Board

PIECES = [b"", b"0", b"-1", b"1e999", b"null", b"true", b"[]", b"{}", b'""', b'"\\ud800"', b"\xff"]
PIECES += [b"\0", b"\n", b": ", b"- ", b"[", b"]", b"{", b"}", b",", b'"']
VALUES = [None, True, -1, 1e300, "", "x", "\0", [], [1], [[]], {}, {"a": None}]


@st.composite
def with_other_bytes(draw, content):
    start = draw(st.integers(0, len(content)))
    length = draw(st.sampled_from([0, 1, 2, 5, 20, len(content)]))
    return content[:start] + draw(st.sampled_from(PIECES)) + content[start + length :]


@st.composite
def with_another_value(draw, value):
    if not (isinstance(value, dict | list) and value and draw(st.integers(0, 4))):
        return draw(st.sampled_from(VALUES))
    changed = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if draw(st.integers(0, 4)):
        changed[key] = draw(with_another_value(value[key]))
    else:
        del changed[key]
    return changed


def damaged(content):
    """JSON also gets values of the wrong type, which changed bytes seldom make."""
    with contextlib.suppress(ValueError):
        values = with_another_value(json.loads(content))
        return values.map(lambda value: json.dumps(value).encode()) | with_other_bytes(content)
    return with_other_bytes(content)


def survives(path, use, examples=60):
    content = path.read_bytes()

    @settings(max_examples=examples)
    @given(damaged(content))
    def run(changed):
        path.write_bytes(changed)
        use()

    run()
    path.write_bytes(content)


def calls(bench, *steps):
    def use():
        for name, arguments in steps:
            result = bench.call(name, arguments)
            assert result.error_type not in ("internal_error", "debugger_error"), result

    return use


@pytest.mark.parametrize("name", ["audit.jsonl", "audit.head", "quarantine.json"])
def test_the_audit_chain_is_whole_or_can_be_recovered(tmp_path, name):
    sound = Audit(tmp_path / "sound")
    written = [sound.append("intent", durable=True, number=n) for n in range(3)]
    records = sound.path.read_bytes()
    if name == "quarantine.json":
        (sound.folder / name).write_text('{"quarantine_id": "1", "reason": "a test"}')

    def use():
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        chain = Audit(shutil.copytree(sound.folder, tmp_path / "copy"))
        try:
            assert chain.verify().seq >= written[-1].seq
            assert chain.path.read_bytes().startswith(records)
        except HilError:
            assert chain.recover("checked")
        assert chain.append("intent") == chain.verify()

    survives(sound.folder / name, use)


def test_the_record_of_a_holder(project, tag):
    held = Lease(tag, project.root)
    held.acquire("dut", "a test", 0, Deadline())

    def use():
        assert isinstance(leases.holder(tag), dict)

    survives(leases._folder(tag) / "holder", use)
    held.release()


def test_a_capture_log(tmp_path):
    log = tmp_path / "log"
    log.write_text('{"format":1}\n{"t":1.5,"rx":"a"}\n{"t":2,"mark":""}\n{"t":3,"tx_hex":"ff"}\n')

    def use():
        with contextlib.suppress(ValueError):
            journal = Journal.from_log(log.read_bytes().splitlines())
            assert len(journal.read(Position())) <= 3
            journal.close()

    survives(log, use, 200)


@given(st.booleans(), st.booleans(), st.integers(0, 0x7FF), st.binary(max_size=64))
def test_a_frame_reads_back(extended, fd, can_id, data):
    frame = Frame(can_id, data, extended, fd=fd)
    assert Frame.decode(frame.encode()) == frame


@pytest.fixture(scope="module")
def board():
    with Board() as shared:
        yield shared


@pytest.fixture
def bench(project, board):
    project.configure({"dut": board.probe()})
    project.write("app.elf", FIRMWARE.read_bytes())
    project.write("p.yaml", "version: 6\nsteps: [{action: delay, duration_ms: 1}]")
    return project.bench()


def test_the_note_of_what_was_flashed(project, bench):
    verify = ("verify_firmware", {"image_path": "app.elf"})
    assert bench.call("flash_firmware", verify[1]).ok
    use = calls(bench, ("debug_symbol_value", {"symbol": "uptime_ms"}), verify)
    survives(Note(project.audit().folder, "dut", "flashed")._path, use)


def test_the_state_of_a_run(project, bench):
    run = bench.call("test_reactor_run", {"test_config_path": "p.yaml"}).require()["run"]
    use = calls(bench, ("test_reactor_status", {}), ("test_reactor_status", {"run": run}))
    survives(project.audit().folder / "runs" / run / "end.json", use, 150)


def test_the_last_failure(project, bench):
    failed = bench.call("verify_firmware", {"image_path": "absent.elf"})
    use = calls(bench, ("classify_last_error", {}), ("get_last_report", {}))
    survives(project.root / failed["report_path"], use)
    survives(project.root / ".hilgate/reports/last-report.json", use)


def test_the_list_of_images(project, bench):
    listed = {"version": 1, "images": ["app.elf"], "variants": {"a": "b"}, "default_variant": "a"}
    path = project.root / project.write(".hilgate/images.yaml", json.dumps(listed))
    survives(path, calls(bench, ("verify_firmware", {})))


@pytest.mark.parametrize("name", [".git", "real/HEAD", "real/packed-refs"])
def test_the_files_of_git(project, name):
    project.write(".git", "gitdir: real\n")
    project.write("real/HEAD", "ref: refs/heads/main\n")
    project.write("real/packed-refs", f"{'a' * 40} refs/heads/main\n")
    assert git_head(project.root)["commit"] == "a" * 40
    survives(project.root / name, lambda: json.dumps(git_head(project.root)))


@pytest.mark.filterwarnings("ignore::ruamel.yaml.error.MantissaNoDotYAML1_1Warning")
def test_a_config_to_import(project, home):
    granted = {"permissions": {"allow_write": True}}
    old = {
        "version": 3,
        "workspace_root": str(project.root),
        "debuggers": {"dut": {"probe_id": "066F", "flash_address": "0x08000000"}},
        "debug": {"allowed_symbols": ["counter"]},
        "com_ports": {"dut": {"device": "/absent", "vid": "0483", **granted}},
        "can_buses": {"bus": {"adapter": "socketcan", "channel": "c", "shares": {"a": granted}}},
    }
    (home / "old.yaml").write_text(json.dumps(old))
    bench, arguments = project.bench(), {"file": str(home / "old.yaml")}
    assert bench.call("import_config", arguments).ok

    def use():
        project.config_path.unlink(missing_ok=True)
        calls(bench, ("import_config", arguments))()

    survives(home / "old.yaml", use)
