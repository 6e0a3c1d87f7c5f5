"""The benchmark counts only right results, and judges its targets as it says."""

import sys

import pytest

from support.project import REPOSITORY
from support.tools import need

if sys.platform != "linux":
    pytest.skip("the benchmark runs on Linux", allow_module_level=True)

sys.path.insert(0, str(REPOSITORY))
from benchmarks import __main__ as program
from benchmarks import comparison, rig
from benchmarks.contenders import Server
from benchmarks.figures import Wrong, replace_section


def turn(board, *rows):
    need("openocd")
    samples = {row: [] for row in comparison.ROWS}
    with rig.workspace() as root:
        comparison.Turn(comparison.OURS, board, root, rows, 1, samples).take()
    return samples


def test_a_turn_takes_the_samples_that_are_asked_for(board):
    samples = turn(board, "loop", "bytes")
    assert [len(samples[row]) for row in ("loop", "bytes", "flash")] == [1, 1, 0]


@pytest.mark.parametrize("row", ["flash", "reset"])
def test_a_tool_that_only_claims_success_ends_the_run(board, monkeypatch, row):
    monkeypatch.setattr(Server, row, lambda *_: None)
    with pytest.raises(Wrong, match=r"flash differs|did not reach the board"):
        turn(board, row)


@pytest.mark.parametrize(
    ("row", "medians", "verdict"),
    [
        ("flash", [10, 20, 20, None], "2x: met"),
        ("flash", [10, 20, 19, None], "2x: met, **not** against tuned"),
        ("flash", [10, 19, 19, None], "2x: **missed**"),
        ("repeat", [1000, 100, 100, None], "10x: met"),
        ("large", [116, 200, 200, 100], "1x: met; floor + 15%: **missed**"),
        ("session", [2.9, None, None, 1], "floor + 2 ms: met"),
        ("session", [3.1, None, None, 1], "floor + 2 ms: **missed**"),
        ("flash", [10, None, None, None], ""),
    ],
)
def test_a_target_is_judged(row, medians, verdict):
    assert comparison._line(comparison.ROWS[row], medians)[-1] == verdict


def test_each_table_has_its_place_in_the_manual(tmp_path):
    (page := tmp_path / "page.md").write_bytes(program.PAGE.read_bytes())
    for name in ("machine", *program.PARTS):
        replace_section(page, name, "old")
        replace_section(page, name, rf"new \1 {name}")
        assert f"<!-- {name} -->\nnew \\1 {name}\n<!-- end -->" in page.read_text()
    assert "\nold\n" not in page.read_text()
