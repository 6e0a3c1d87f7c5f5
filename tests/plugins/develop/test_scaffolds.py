import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from support.environments import Environment

LINES = {"transport": 45, "probe": 110, "bus": 50}


@pytest.mark.parametrize("kind", LINES)
def test_it_installs_and_passes_the_kit_as_it_stands(project, tmp_path, kind):
    result = project.bench().call("new_plugin", {"kind": kind, "name": "Acme-2"}).require()
    folder = project.root / "hilgate-acme-2"
    assert (result["plugin"], result["path"]) == ("acme_2", str(folder))
    assert len((folder / "hilgate_acme_2/backend.py").read_text().splitlines()) <= LINES[kind]
    for check in (["check", "--select", "E,F"], ["format", "--check"]):
        subprocess.run([sys.executable, "-m", "ruff", *check, "--line-length=100"], check=True)

    environment = Environment(tmp_path / "environment")
    environment.install(f"{folder}[test]")
    [installed] = metadata.distributions(name="hilgate-acme-2", path=[str(environment.site)])
    assert "hilgate" not in " ".join(installed.requires)
    output = environment.succeed(environment.python, "-m", "pytest", "-rs", folder)
    skipped = re.findall(r"^SKIPPED .*: (.*)", output, re.MULTILINE)
    assert skipped == (["the backend lacks Checksumming"] if kind == "probe" else [])


@pytest.mark.parametrize(
    ("name", "error_type"),
    [
        *((name, "invalid_argument") for name in ("", "../up", "2fast", "a b", "é", "a_", "a\n")),
        ("x" * 41, "invalid_argument"),
        ("Serial", "name_taken"),
        ("sim-uart", "name_taken"),
        ("sdk", "name_taken"),  # hilgate_sdk would be overwritten
    ],
)
def test_a_bad_name_writes_nothing(project, name, error_type):
    result = project.bench().call("new_plugin", {"kind": "bus", "name": name})
    assert result.error_type == error_type
    assert list(project.root.iterdir()) == []


def test_an_existing_folder_is_left_alone(project):
    project.write("hilgate-acme/README.md", "mine")
    done = project.cli("new-plugin", "probe", "acme")
    assert (done.returncode, "output_exists" in done.stderr) == (1, True)
    assert [file.read_text() for file in project.root.glob("hilgate-acme/*")] == ["mine"]


def test_a_failed_write_leaves_no_folder(project, monkeypatch):
    def full(*_arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    result = project.bench().call("new_plugin", {"kind": "bus", "name": "acme"})
    assert result.error_type == "io_error"
    assert list(project.root.iterdir()) == []
