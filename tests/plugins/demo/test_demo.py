import json
import runpy
import tempfile
from pathlib import Path

import psutil
import pytest
from elftools.elf.elffile import ELFFile

from hilgate_demo import running
from support.project import REPOSITORY, eventually

refresh = runpy.run_path(str(REPOSITORY / "plugins" / "demo" / "refresh.py"))
STALE = "the example has changed: run plugins/demo/refresh.py"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    eventually(lambda: not boards_in(folder), seconds=5)


def boards_in(folder):
    commands = (" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))
    return [command for command in commands if str(folder) in command]


def test_it_passes_then_fails_and_touches_nothing_of_the_user(project, home, monkeypatch):
    monkeypatch.setenv("HILGATE_CONFIG", str(home / "missing.yaml"))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project.root / "summary.md"))
    done = project.cli("demo", "--json")
    right, wrong = (result := json.loads(done.stdout)["result"])["runs"]
    assert (done.returncode, right["ok"], wrong["ok"]) == (0, True, False)
    assert right["steps"][-1]["result"]["captured_value"] == 23
    for run, outcome in ((right, "success"), (wrong, "failure")):
        assert json.loads(Path(run["report_path"]).read_text())["outcome"] == outcome
        assert "temp=23C" in Path(run["page_path"]).read_text(encoding="utf-8")
        assert run["page_path"] in result["document"]
    assert result["document"].count("FAIL") == 1
    assert not [*project.root.iterdir(), *home.rglob("*.yaml"), *home.rglob("projects")]


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("WRONG_RANGE", "{min: 0, max: 99}", "should be unmet"),
        ("WRONG_RANGE", "{min: many}", "should be unmet"),  # a plan that does not load
        ("IMAGE", "elsewhere/app.elf", "should pass"),
    ],
)
def test_any_other_outcome_fails_the_demo(project, monkeypatch, name, value, complaint):
    monkeypatch.setattr(running, name, value)
    result = project.bench().call("demo")
    assert (result.exit_code, result.error_type) == (1, "demo_failed")
    assert complaint in result.summary


def test_what_it_ships_was_made_from_the_example_as_it_is(firmware):
    with firmware.open("rb") as file:
        stamp = ELFFile(file).get_section_by_name(refresh["DIGEST_SECTION"]).data()
    assert stamp == refresh["source_digest"](), STALE
    shipped, original = (refresh[place] / "testconfig.yaml" for place in ("PACKAGE", "EXAMPLE"))
    assert shipped.read_text() == original.read_text(), STALE
