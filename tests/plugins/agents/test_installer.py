"""install.sh for real, once. scripts/test-install has the other shells, pip and PowerShell."""

import functools
import hashlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading

import pytest

from hilgate_sdk import __version__
from support.mcp_client import agent
from support.project import HILGATE, REPOSITORY
from support.tools import need

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")


@pytest.fixture
def shell(project, home):
    """A user's shell, with no hilgate and no agent on its PATH."""
    tools = home / "tools"
    tools.mkdir()
    (tools / "python3").symlink_to(os.path.realpath(sys.executable))
    (tools / "uv").symlink_to(need("uv"))
    environment = {**os.environ, "PATH": f"{tools}:{os.defpath}", "SHELL": "/bin/sh"}

    def run(*words, **variables):
        return subprocess.run(
            ["/bin/sh", *words], env={**environment, **variables}, capture_output=True, text=True
        )

    run.tools = tools
    return run


@pytest.fixture
def downloads(tmp_path):
    """A folder, and its address on a local web server."""
    folder = tmp_path / "downloads"
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_release_installs_and_an_agent_can_upgrade_it(shell, project, home, downloads):
    folder, address = downloads
    subprocess.run([REPOSITORY / "scripts/release", folder], check=True)
    (wheel,) = folder.glob("*.whl")
    for file in (wheel, folder / "install.sh", folder / "install.ps1"):
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        assert (folder / f"{file.name}.sha256").read_text() == f"{digest}  {file.name}\n"

    installer = REPOSITORY / "install.sh"
    for options in (["--from", f"{address}/{wheel.name}", "--no-agent-install"], ["--agent=codex"]):
        ran = shell(installer, *options)
        assert ran.returncode == 0, ran.stderr
        assert f"from {address}/" in ran.stdout
    assert (home / ".profile").read_text().count("# hilgate") == 1
    assert shell("-c", ". ~/.profile; hilgate --version").stdout.strip() == __version__
    assert list(project.root.iterdir()) == []

    project.configure({}, permissions={"allow_upgrade": True})
    skill = home / ".agents/skills/hilgate/SKILL.md"
    (packaged,) = (home / ".local").glob("share/**/lib/**/SKILL.md")
    skill.unlink()
    packaged.unlink()
    shutil.copy(shell.tools / "uv", home / ".local/bin", follow_symlinks=False)
    with agent(project.root, [str(home / ".local/bin/hilgate")]) as client:
        assert client.call("server_upgrade").get("refreshed") == ["codex"]
        assert "name: hilgate" in skill.read_text()
        wheel.unlink()
        assert client.call("server_upgrade")["error_type"] == "upgrade_failed"
    assert json.loads(shell("-c", "~/.local/bin/hilgate uninstall --json").stdout)["ok"]


def test_a_development_install_is_kept(shell, home):
    (shell.tools / "hilgate").symlink_to(HILGATE)
    assert "development install, which is kept" in shell(REPOSITORY / "install.sh").stdout
    assert not (home / ".local/bin").exists()


@pytest.mark.parametrize(
    "options",
    [
        ["--from", "hilgate"],
        ["--from"],
        ["--agent", "other"],
        ["--unknown"],
        ["--from", "file:///hilgate-1.0-py3-none-any.whl", "--version", "2.0"],
    ],
)
def test_wrong_usage_installs_nothing(shell, home, options):
    ran = shell(REPOSITORY / "install.sh", *options)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert not (home / ".local/bin").exists()
