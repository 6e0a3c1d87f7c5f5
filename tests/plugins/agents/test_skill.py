import json
import re

import attrs

from hilgate_agents.skills import SKILL
from hilgate_sdk import __version__
from support.project import REPOSITORY

TEXT = SKILL.read_text("utf-8")


def test_it_is_short_and_names_only_real_tools_and_arguments(project):
    assert len(TEXT) < 3000
    operations = project.bench().operations
    spans = re.findall(r"`([^`\n]+)`", TEXT)
    assert len(spans) > 10
    for span in spans:
        name, arguments = re.fullmatch(r"(\w+)\((.*)\)", span).groups()
        declared = attrs.fields_dict(operations[name].arguments)
        required = {key for key in declared if declared[key].default is attrs.NOTHING}
        assert operations[name].tool
        assert required <= set(re.findall(r"\w+", arguments)) <= set(declared), span


def test_its_plan_passes_and_fails_on_a_wrong_expectation(project, board, firmware):
    plan = re.sub(r"(?m)^   ", "", re.search(r"(?s)```yaml\n(.*?) *```", TEXT)[1])
    project.configure({"dut": board.probe(), "dut_uart": board.port()})
    project.write("build/app.elf", firmware.read_bytes())
    bench = project.bench()
    for text, exit_code in ((plan, 0), (plan.replace("pong}", "pang}, timeout_s: 0.2"), 3)):
        result = bench.call("test_reactor_run", {"test_config_path": project.write("p.yaml", text)})
        assert result.exit_code == exit_code, result


def test_the_marketplace_carries_this_skill_alone():
    (listed,) = json.loads((REPOSITORY / ".claude-plugin/marketplace.json").read_text())["plugins"]
    folder = REPOSITORY / listed["source"]
    manifest = folder / ".claude-plugin/plugin.json"
    assert {path for path in folder.rglob("*") if path.is_file()} == {manifest, SKILL}
    assert json.loads(manifest.read_text())["version"] == __version__


def test_the_command_writes_it_and_spares_an_edited_one(project):
    path = project.root / "skills/hilgate/SKILL.md"
    assert project.cli("skill-install", "--dir", "skills").returncode == 0
    assert path.read_text("utf-8") == TEXT
    path.write_text("mine")
    assert project.cli("skill", "--dir", "skills").returncode == 1
    assert path.read_text() == "mine"
