import json
import sys
from pathlib import Path

import pytest

from hilgate_agents import installation
from hilgate_sdk import Misuse
from support.mcp_client import agent

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="install.ps1 upgrades there")


def record(folder, url, **more):
    info = folder / "hilgate-1.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Name: hilgate\nVersion: 1\n")
    (info / "direct_url.json").write_text(json.dumps({"url": url, **more}))


def test_only_server_upgrade_is_a_tool_and_it_needs_permission_and_no_open_run(project, board):
    project.configure({"dut": board.probe()})
    with agent(project.root) as client:
        assert {"upgrade", "uninstall", "setup", "agent_install"}.isdisjoint(client.tools())
        assert client.call("server_upgrade")["error_type"] == "permission_denied"
        project.configure({"dut": board.probe()}, permissions={"allow_upgrade": True})
        assert client.call("server_upgrade", {"source": "."})["error_type"] == "invalid_argument"
        started = client.call("bench_run_start", {"devices": [{"kind": "debugger", "id": "dut"}]})
        assert started["ok"], started
        assert client.call("server_upgrade")["error_type"] == "upgrade_in_open_run"


def test_a_development_install_is_kept_whatever_record_is_planted(project, home, monkeypatch):
    monkeypatch.setattr(installation, "PACKAGES", home)
    record(project.root, project.root.as_uri())
    monkeypatch.syspath_prepend(project.root)
    assert "development install" in project.bench().call("upgrade").summary


def test_an_agent_cannot_upgrade_from_what_it_can_write(project, home, monkeypatch):
    project.configure({}, permissions={"allow_upgrade": True})
    monkeypatch.setattr(installation, "PACKAGES", home)
    record(home, (project.root / "vendor").as_uri(), vcs_info={"vcs": "git"})
    assert "could have changed" in project.bench().call("server_upgrade").summary


@pytest.mark.parametrize(
    ("url", "reachable"),
    [
        ("file:///usr/my%20work/fw/hilgate-1-py3-none-any.whl", True),
        ("git+file://localhost/usr/my%20work/fw@main", True),
        ("file:///usr/lib/../my%20work/fw/vendor", True),
        ("file:///usr/my%20work", True),
        ("file:///tmp/gone/hilgate-1-py3-none-any.whl", True),
        ("git+file:///usr/my%20work/hilgate@v1", False),
        ("git+ssh://git@example.invalid/usr/my%20work/fw", False),
    ],
)
def test_which_sources_an_agent_can_reach(url, reachable):
    assert installation.within_an_agents_reach(url, Path("/usr/my work/fw")) is reachable


def test_the_record_keeps_its_revision(home, monkeypatch):
    monkeypatch.setattr(installation, "PACKAGES", home)
    record(home, "https://example.invalid/h", vcs_info={"vcs": "git", "requested_revision": "v1"})
    url = installation.recorded_source(installation.distribution())
    assert url == "git+https://example.invalid/h@v1"


def test_a_source_is_never_a_bare_name(project):
    for name in ("hilgate", "hilgate==1.0", "hilgate-1-py3-none-any.whl"):
        with pytest.raises(Misuse):
            installation.source_url(name)
    assert installation.source_url("git@host:a/b.git") == "git+ssh://git@host/a/b.git"
