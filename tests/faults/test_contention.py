"""Sixteen processes of two users, who share nothing but the machine, contend for four boards."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from hilgate_sdk import Audit
from support import crowd


@pytest.fixture
def common():
    """A folder that every user can reach, which pytest's own are not."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o1777)
        yield Path(name).resolve()


def run_crowd(common, scenario):
    command = [sys.executable, "-I", crowd.__file__, common, scenario]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_nobody_shares_a_board_or_starves(common):
    reports = run_crowd(common, "contend")
    assert [report["failures"] for report in reports] == [[]] * crowd.PROCESSES
    assert len({report["uid"] for report in reports}) == (2 if os.getuid() == 0 else 1)
    chains = [Audit(head.parent) for head in common.glob("home-*/**/audit.head")]
    assert len(chains) == 2
    intents = [r for chain in chains for r in chain.records() if r["event"] == "intent"]
    assert sum(chain.verify().seq for chain in chains) == 2 * len(intents)
    resets = [line for log in common.glob("board-*.log") for line in log.read_text().split()]
    assert sorted(resets) == sorted(str(intent["pid"]) for intent in intents)
    assert len(resets) == sum(report["resets"] for report in reports) >= 8 * crowd.PROCESSES


def test_a_read_only_state_folder_allows_reads_and_no_effect(common):
    [report] = run_crowd(common, "read_only")
    assert report == {
        "probe_target": None,
        "reset": "audit_unavailable",
        "listen": "io_error",
        "test_reactor_run": "io_error",
        "resets": 0,
        "held": {},
        "afterwards": [None, None],
    }
