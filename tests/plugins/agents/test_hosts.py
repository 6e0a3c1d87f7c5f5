import codecs
import json
import stat
import sys
from pathlib import PurePosixPath, PureWindowsPath

import pytest
import tomlkit

from hilgate_agents import installation, jsonc
from hilgate_agents.hosts import ClaudeCode
from hilgate_agents.settings_file import SettingsFile
from hilgate_sdk import Bench, HilError
from support.project import HILGATE

FILES = {
    "claude-code": (".claude.json", "mcpServers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "opencode": (".config/opencode/opencode.jsonc", "mcp"),
}
JSON = """\
// my settings
{
    "theme": "café", /* kept */
    "SECTION": {
        "other": {"command": "http://x//y"}, // the other one
    },
    "cost": 1.50,
}
"""
TOML = """\
# my settings
model = "café"

[mcp_servers.other] # the other one
command = "x"

# about profiles
[profiles.fast]
cost = 1.50
"""


@pytest.fixture
def call(project):
    return project.bench().call


def plant(home, name, content):
    path = home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(path):
    text = path.read_text("utf-8-sig")
    return tomlkit.parse(text).unwrap() if path.suffix == ".toml" else jsonc.loads(text)


@pytest.mark.skipif(sys.platform == "win32", reason="links and modes")
@pytest.mark.parametrize(("mark", "newline"), [(b"", "\n"), (codecs.BOM_UTF8, "\r\n")])
@pytest.mark.parametrize("agent", FILES)
def test_a_lived_in_config_survives_two_installs_and_an_uninstall(call, home, agent, mark, newline):
    name, section = FILES[agent]
    text = TOML if agent == "codex" else JSON.replace("SECTION", section)
    original = mark + text.replace("\n", newline).encode()
    real, link = plant(home, "dotfiles/real", original), home / name
    real.chmod(0o600)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(real)

    assert call("agent_install", {"agent": [agent]}).require()["agents"][0]["changed"]
    once = real.read_bytes()
    assert not call("agent_install", {"agent": [agent]}).require()["agents"][0]["changed"]
    assert real.read_bytes() == once
    assert list(read(link)[section]) == ["other", "hilgate"]
    assert read(link)[section]["hilgate"]["command"] in (HILGATE, [HILGATE, "mcp-stdio"])
    assert set(original.splitlines(keepends=True)) <= set(once.splitlines(keepends=True))
    assert once.count(b"\n") == once.count(newline.encode())
    assert len(list(home.rglob("hilgate/SKILL.md"))) == 1

    call("uninstall").require()
    assert list(filter(bytes.strip, real.read_bytes().splitlines())) == list(
        filter(bytes.strip, original.splitlines())
    )
    assert (link.readlink(), stat.S_IMODE(real.stat().st_mode)) == (real, 0o600)
    assert list(home.rglob("SKILL.md")) == []


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = { other = { command = "x" } }\n',
        'mcp_servers.other.command = "x"\nmodel = "m"\n',
        '[mcp_servers]\nother = { command = "x" }',
        '[mcp_servers.other]\ncommand = "x"\n[a]\nb = 1\n[mcp_servers.third]\ncommand = "y"\n',
    ],
)
def test_each_way_to_write_a_toml_table_is_edited(call, home, text):
    path = plant(home, FILES["codex"][0], text)
    before = read(path)
    call("agent_install", {"agent": ["codex"]}).require()
    after = read(path)
    assert after["mcp_servers"].pop("hilgate")["args"] == ["mcp-stdio"]
    assert after == before
    call("uninstall").require()
    assert read(path) == before


@pytest.mark.parametrize(
    ("agent", "content"),
    [
        ("claude-code", '{"mcpServers": {"other": '),
        ("claude-code", "[]"),
        ("claude-code", "[" * 100_000),
        ("claude-code", '{"mcpServers": {}, "mcpServers": {}}'),
        ("opencode", "{}".encode("utf-16")),
        ("codex", "[a]\n[a]\n"),
    ],
    ids=range(6),
)
def test_a_file_that_does_not_parse_is_reported_and_stops_no_other_host(call, home, agent, content):
    path = plant(home, FILES[agent][0], content)
    before = path.read_bytes()
    for name in ("agent_install", "uninstall"):
        result = call(name, {"agent": list(FILES)})
        assert result.error_type == "agent_config_invalid"
        assert str(path) in result.summary
        assert [row["agent"] for row in result["agents"] if not row["ok"]] == [agent]
        assert path.read_bytes() == before


def test_what_the_host_wrote_meanwhile_is_not_overwritten(home):
    file = SettingsFile(plant(home, ".claude.json", "{}"))
    file.data["ours"] = 1
    file.path.write_text('{"theirs": 1}')
    with pytest.raises(HilError, match="meanwhile"):
        file.save()
    assert read(file.path) == {"theirs": 1}


def test_a_stale_entry_is_repaired_and_keeps_the_users_keys(call, home):
    text = '[mcp_servers.hilgate]\ncommand = "/gone/hilgate"\ntool_timeout_sec = 5 # mine\n'
    path = plant(home, FILES["codex"][0], text + '[mcp_servers.hilgate.env]\nA = "b"\n')
    call("agent_install", {"agent": ["codex"]}).require()
    entry = read(path)["mcp_servers"]["hilgate"]
    assert (entry["command"], entry["args"], entry["env"]) == (HILGATE, ["mcp-stdio"], {"A": "b"})
    assert "tool_timeout_sec = 5 # mine" in path.read_text()


def test_what_is_not_ours_is_replaced_only_by_force(call, home):
    foreign = {"mcpServers": {"hilgate": {"command": "ssh", "args": ["bench"]}}}
    path = plant(home, ".claude.json", json.dumps(foreign))
    skill = plant(home, ".claude/skills/hilgate/SKILL.md", "mine")
    assert call("agent_install", {"agent": ["claude-code"]}).error_type == "agent_entry_exists"
    call("uninstall").require()
    assert (read(path), skill.read_text()) == (foreign, "mine")
    call("agent_install", {"agent": ["claude-code"], "force": True}).require()
    assert read(path)["mcpServers"]["hilgate"]["command"] == HILGATE
    assert "name: hilgate" in skill.read_text()


def test_hosts_are_found_on_path_and_follow_their_variables(call, home, monkeypatch):
    monkeypatch.setenv("PATH", str(home / "bin"))
    assert call("agent_install").error_type == "agent_not_found"
    for program in ("claude", "codex"):
        plant(home, f"bin/{program}{'.exe' * (sys.platform == 'win32')}", "").chmod(0o755)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "a"))
    monkeypatch.setenv("CODEX_HOME", str(home / "b"))
    configs = [row["config"] for row in call("agent_install").require()["agents"]]
    assert configs == [str(home / "a/.claude.json"), str(home / "b/config.toml")]
    assert (home / "a/skills/hilgate/SKILL.md").exists()


def test_a_command_in_the_repository_is_never_registered(project, home, monkeypatch):
    project.write(".git/HEAD", "")
    project.write("src/main.c", "")
    monkeypatch.setattr(installation, "executable", lambda: project.root / ".venv/bin/hilgate")
    with Bench.open(workspace=project.root / "src") as bench:
        assert bench.call("mcp_config").error_type == "executable_in_workspace"
        result = bench.call("agent_install", {"agent": ["claude-code"]})
    assert result.error_type == "executable_in_workspace"
    assert not (home / ".claude.json").exists()


def test_a_command_that_does_not_run_is_never_registered(call, home, monkeypatch):
    monkeypatch.setattr(installation, "executable", lambda: home / "hilgate")
    assert call("agent_install", {"agent": ["codex"]}).error_type == "executable_not_found"


def test_mcp_config_names_the_absolute_command(project):
    entry = json.loads(project.cli("mcp-config").stdout)["mcpServers"]["hilgate"]
    assert entry == {"command": HILGATE, "args": ["mcp-stdio"]}


def test_setup_protects_the_config_and_uninstall_takes_only_that_back(call, project, home):
    claude = plant(home, ".claude/settings.json", '{"permissions": {"deny": ["Read(.env)"]}}')
    opencode = plant(home, FILES["opencode"][0], '{"permission": {"edit": "ask"}}')
    for _ in range(2):
        result = call("setup", {"agent": list(FILES)}).require()
    assert result["protection"][1].startswith("No rule keeps codex")
    rule = ClaudeCode.rule(project.config_path.parents[2])
    assert read(claude)["permissions"]["deny"] == ["Read(.env)", rule]
    rules = read(opencode)["permission"]["edit"]
    assert list(rules.items()) == [("*", "ask"), ("*/hilgate/projects/*", "deny")]
    call("uninstall").require()
    assert claude.read_text() == '{"permissions": {"deny": ["Read(.env)"]}}'
    assert read(opencode)["permission"] == {"edit": {"*": "ask"}}
    assert project.config_path.exists()


def test_protection_is_not_claimed_where_it_would_not_hold(project, home, monkeypatch):
    plant(home, FILES["opencode"][0], '{"permission": {"edit": "ask", "*": "allow"}}')
    assert not project.bench().call("agent_protect_config", {"agent": "opencode"})["protected"]
    monkeypatch.setenv("HILGATE_CONFIG", str(home / "bench.yaml"))
    assert "NOT covered" in project.bench().call("init", {"agent": "claude"})["agent"]


def test_claudes_rule_takes_the_folder_literally():
    assert ClaudeCode.rule(PurePosixPath("/home/a[1]/h")) == r"Edit(//home/a\[1\]/h/**)"
    assert ClaudeCode.rule(PureWindowsPath(r"C:\Users\me\h")) == "Edit(//c/Users/me/h/**)"
