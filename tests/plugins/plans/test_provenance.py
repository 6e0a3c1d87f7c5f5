import os
import subprocess

import pytest

from hilgate_plans.provenance import git_head
from support.tools import need


@pytest.fixture
def git(project):
    def run(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        command = [need("git"), *identity, *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    run("init", "--initial-branch=main")
    return run


def test_the_commit_is_found_however_git_stores_it(git, project, tmp_path):
    assert git_head(project.root) == {}
    git("commit", "--allow-empty", "-m", "one")
    git("pack-refs", "--all")
    first = git("rev-parse", "HEAD")
    assert git_head(project.root) == {"commit": first, "ref": "refs/heads/main"}
    git("worktree", "add", "-b", "side", tmp_path / "side")
    git("commit", "--allow-empty", "-m", "two")
    assert git_head(project.root / "a" / "subfolder")["commit"] == git("rev-parse", "HEAD")
    assert git_head(tmp_path / "side") == {"commit": first, "ref": "refs/heads/side"}
    git("checkout", "--detach", first)
    assert git_head(project.root) == {"commit": first}


def test_the_workspaces_git_config_runs_nothing(git, standin, project):
    git("commit", "--allow-empty", "-m", "one")
    commit = git("rev-parse", "HEAD")
    for key in ("core.fsmonitor", "core.pager", "filter.x.clean"):
        git("config", key, "touch planted #")
    assert standin.report(standin.run("- action: restart"))["git"]["commit"] == commit
    assert not (project.root / "planted").exists()


def test_only_a_repository_that_points_back_is_read(git, project, tmp_path):
    git("commit", "--allow-empty", "-m", "one")
    commit, theirs, mine = git("rev-parse", "HEAD"), project.root / ".git", tmp_path / "mine"
    git("-c", "protocol.file.allow=always", "submodule", "add", project.root, "part")
    assert git_head(project.root / "part")["commit"] == commit
    mine.mkdir()
    (mine / ".git").write_text(f"gitdir: {theirs}")
    assert git_head(mine) == {}
    (mine / ".git").unlink()
    (mine / ".git" / "refs").mkdir(parents=True)
    (mine / ".git" / "commondir").write_text(str(theirs))
    for ref in (
        "refs/heads/main",
        f"refs/{os.path.relpath(theirs, mine / '.git/refs')}/refs/heads/main",
    ):
        (mine / ".git" / "HEAD").write_text(f"ref: {ref}")
        assert git_head(mine) == {}
