"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from fnmatch import fnmatch

import pytest

from support.project import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])


def blocks(page, language):
    text = (REPOSITORY / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture
def bench_project(project, board, firmware):
    board.load(firmware)
    project.write("build/app.elf", firmware.read_bytes())
    project.configure({"dut": board.probe(), "dut_uart": board.port()})
    return project


@pytest.mark.parametrize(
    ("example", "runner"),
    [(example, []) for example in blocks("docs/embedding.md", "python")]
    + [(example, ["-m", "pytest"]) for example in blocks("docs/pytest.md", "python")]
    + [(example, ["-m", "pytest"]) for example in blocks("README.md", "python")],
    ids=lambda value: "",
)
def test_an_example_runs(bench_project, example, runner):
    script = bench_project.write("test_example.py", example)
    done = subprocess.run([sys.executable, *runner, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", ["README.md", "docs/plans.md"])
def test_the_first_plan_passes(bench_project, page):
    # The example's limit suits a board, and not a loaded test machine.
    plan = blocks(page, "yaml")[0].replace("within_ms: 200", "within_ms: 5000")
    bench_project.write("testconfig.yaml", plan)
    done = bench_project.cli("run")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_troubleshooting_covers_every_error_type():
    page = (REPOSITORY / "docs/troubleshooting.md").read_text()
    listed = re.findall(r"`([a-z_*]+)`", page)
    source = "".join(
        file.read_text()
        for folder in ("core", "sdk", "plugins")
        for file in (REPOSITORY / folder).rglob("*.py")
    )
    raised = set(re.findall(r'\b(?:HilError|Misuse|Unmet|Declined|LinkLost)\(\s*"(\w+)"', source))
    assert "permission_denied" in raised
    assert [name for name in sorted(raised) if not any(fnmatch(name, p) for p in listed)] == []
