import hashlib
import json
import subprocess
import sys

import psutil
import pytest

from hilgate_sdk import Audit, HilError
from support.standins import devices


@pytest.fixture
def chain(tmp_path):
    audit = Audit(tmp_path / "state")
    for number in range(1, 6):
        audit.append("intent", durable=number == 3, number=number)
    return audit


def rewrite(chain, change):
    chain.path.write_bytes(b"".join(change(chain.path.read_bytes().splitlines(keepends=True))))


def test_each_hash_is_the_documented_one(chain):
    previous = "0" * 64
    for line in chain.path.read_text().splitlines():
        body = line.rpartition(',"hash":')[0]
        previous = hashlib.sha256((previous + body).encode()).hexdigest()
        assert json.loads(line)["hash"] == previous
    assert chain.verify()[:2] == (5, previous)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (
            lambda r: [*r[:2], r[2].replace(b'"number":3', b'"number":9'), *r[3:]],
            "record 3 was edited",
        ),
        (
            lambda r: [*r[:2], r[2].replace(b'"number":3', b'"number":33'), *r[3:]],
            "record 3 was edited",
        ),
        (lambda r: [*r[:4], r[4].replace(b'"number":5', b'"number":55')], "record 5 was edited"),
        (lambda r: [*r[:4], r[4][:-1] + b" "], "record 5"),
        (lambda r: [r[0], *r[2:]], "record 2 was removed or moved"),
        (lambda r: [r[0], r[2], r[1], *r[3:]], "record 2 was removed or moved"),
        (lambda r: r[:4], "cut short: record 5"),
        (lambda r: [*r[:4], r[4][:20]], "cut short: record 5"),
        (lambda r: [], "cut short: record 5"),
        (lambda r: [*r, b"forged\n"], "record 6 was edited"),
    ],
)
def test_tampering_is_named_and_quarantines(chain, change, named):
    rewrite(chain, change)
    tampered = chain.path.read_bytes()
    with pytest.raises(HilError, match=named):
        chain.verify()
    with pytest.raises(HilError, match=named) as refusal:
        chain.append("intent")
    assert refusal.value.error_type == "resource_quarantined"
    assert chain.recover("checked").read_bytes() == tampered
    [first] = chain.records()
    assert first["kept_sha256"] == hashlib.sha256(tampered).hexdigest()
    assert chain.append("intent").seq == chain.verify().seq == 2


@pytest.mark.parametrize(
    "change", [lambda r: [r[0], *r[2:]], lambda r: [r[0], r[1].replace(b":2,", b":2 ,"), *r[2:]]]
)
def test_a_call_that_finds_the_fault_names_the_record_too(chain, change):
    rewrite(chain, change)
    with pytest.raises(HilError, match="record 2 was"):
        chain.append("intent")


def test_a_torn_last_write_is_recovered_and_recorded(chain):
    rewrite(chain, lambda records: [*records, b'{"v":1,"seq":6,"ti'])
    assert chain.verify().seq == 6
    last = list(chain.records())[-1]
    assert (last["event"], bytes.fromhex(last["torn"])) == (
        "crash_recovered",
        b'{"v":1,"seq":6,"ti',
    )


def test_a_record_whose_head_was_never_written_is_kept(chain):
    head = (chain.folder / "audit.head").read_bytes()
    chain.append("intent", number=6)
    (chain.folder / "audit.head").write_bytes(head)
    assert chain.verify().seq == 7
    assert [record.get("number") for record in chain.records()] == [1, 2, 3, 4, 5, 6, None]


@pytest.mark.parametrize(("kept", "survives"), [(3, True), (2, False)])
def test_a_power_cut_may_take_only_unsynced_records(chain, monkeypatch, kept, survives):
    monkeypatch.setattr(psutil, "boot_time", lambda: float("inf"))
    rewrite(chain, lambda records: records[:kept])
    if survives:
        assert chain.verify().seq == 4
        assert list(chain.records())[-1]["lost"] == 2
    else:
        with pytest.raises(HilError, match="cut short"):
            chain.verify()


def test_processes_share_one_chain(chain):
    script = (
        "import pathlib, sys, hilgate_sdk\n"
        "for _ in range(100): hilgate_sdk.Audit(pathlib.Path(sys.argv[1])).append('intent')"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, chain.folder]) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert chain.verify().seq == 305


def test_with_no_record_there_is_no_effect(project, rig, tag):
    project.configure(devices(tag))
    project.audit().path.mkdir(parents=True)
    result = project.bench(rig.plugins()).call("burn")
    assert result.error_type == "audit_unavailable"
    assert "program" not in rig.did
