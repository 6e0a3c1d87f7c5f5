import os

import pytest

from hilgate_sdk import Bench, Refused, Workspace
from support.standins import devices, scripted


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").write_text("secret")
    return tmp_path / "outside"


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("../outside/secret", "outside the workspace"),
        ("link/secret", "outside the workspace"),
        ("loop/secret", "cannot be followed"),
        # From Python 3.13, realpath goes on after a loop.
        ("loop/../link/secret", "cannot be followed|outside the workspace"),
        ("pipe", "not a regular file"),
        (".", "not a regular file"),
        ("absent", "does not exist"),
        ("large", "the limit is 10"),
        ("nul\0", "is no path"),
    ],
)
def test_only_ordinary_files_inside_are_read(project, outside, name, said):
    (project.root / "link").symlink_to(outside)
    (project.root / "loop").symlink_to("loop")
    os.mkfifo(project.root / "pipe")
    project.write("large", bytes(11))
    with pytest.raises(Refused, match=said):
        Workspace(project.root).read(name, 10)


def overlong_way_back(root):
    """A link to `root` itself, by way of a path that is too long for realpath to look at."""
    folder, name, hops = os.open(root, os.O_RDONLY), "d" * 200, []
    for hop in map(str, range(24)):
        os.mkdir(name, dir_fd=folder)
        os.symlink(name, hop, dir_fd=folder)
        outer, folder = folder, os.open(name, os.O_RDONLY, dir_fd=folder)
        os.close(outer)
        hops.append(hop)
    os.close(folder)
    return "/".join([*hops, *[".."] * len(hops)])


def test_no_way_of_hiding_a_link_gets_a_file_written_outside(project, outside):
    (project.root / "link").symlink_to(outside)
    (project.root / "loop").symlink_to("loop")
    (project.root / "hidden").symlink_to("loop/../link")
    (project.root / "dangling").symlink_to(outside / "new")
    long = overlong_way_back(project.root)
    for name in ("link/a", "loop/../link/b", "hidden/c", "dangling", f"{long}/link/d"):
        with pytest.raises(Refused):
            Workspace(project.root).write(name, b"x")
    assert os.listdir(outside) == ["secret"]


def test_a_file_that_is_replaced_as_it_is_opened_is_read(project, monkeypatch):
    workspace, fstat = Workspace(project.root), os.fstat

    def replace_once(descriptor):
        monkeypatch.setattr(os, "fstat", fstat)
        workspace.write("app.bin", b"new")
        return fstat(descriptor)

    project.write("app.bin", "old")
    monkeypatch.setattr(os, "fstat", replace_once)
    assert workspace.read("app.bin", 10) == b"new"


def test_the_users_own_ignore_file_is_kept(project):
    mine = project.root / project.write(".hilgate/.gitignore", "*\n")
    Workspace(project.root).write(".hilgate/logs/a", b"")
    assert mine.read_text() == "*\n"


def test_a_link_does_not_widen_an_allowed_root(project):
    project.write("src/app.bin", "x")
    (project.root / "build").symlink_to("src")
    with pytest.raises(Refused, match="allowed folders: build"):
        Workspace(project.root).read("build/app.bin", 10, ["build"])


def test_nothing_is_written_through_a_linked_output_folder(project, rig, tag, outside):
    project.configure(devices(tag))
    (project.root / ".hilgate").symlink_to(outside)
    result = project.bench(rig.plugins()).call("say")
    assert (result.error_type, result["side_effect_status"]) == ("path_refused", "not_started")
    assert os.listdir(outside) == ["secret"]


def test_old_logs_past_the_limit_are_deleted(project, rig, tag):
    project.configure(devices(tag), keep_logs_mb=1.5)
    for age, name in enumerate(["fresh", "old", "older"]):
        path = project.root / project.write(f".hilgate/logs/{name}", bytes(600_000))
        os.utime(path, (path.stat().st_mtime - age * 7200,) * 2)
    assert project.bench(rig.plugins()).call("reset").ok
    assert sorted(os.listdir(project.root / ".hilgate/logs")) == ["fresh", "old"]


def test_a_worktree_inside_the_project_has_its_own_files_and_the_projects_gate(project, rig, tag):
    project.configure(devices(tag, allow_flash=False))
    project.write("app.bin", "main")
    project.write("wt/x/app.bin", "branch")
    project.write("wt/x/.git", f"gitdir: {project.root}/.git/worktrees/x\n")
    project.write("wt/x/lib/.git", "gitdir: ../../../.git/worktrees/x/modules/lib\n")
    project.write("lib/.git", "gitdir: ../.git/modules/lib\n")
    plugins = rig.plugins(scripted(lambda call: call.workspace.read("app.bin", 10)))
    for start, content in (("lib", b"main"), ("wt/x/lib", b"branch"), ("wt/x", b"branch")):
        with Bench.open(workspace=project.root / start, plugins=plugins) as bench:
            assert bench.call("script")["value"] == content
            assert bench.call("burn").error_type == "permission_denied"
            listening = bench.call("listen")
            for written in (listening["report_path"], listening["capture"].log_path):
                assert (bench.workspace.root / written).exists()
    assert [record["event"] for record in project.audit().records()] == ["refused"] * 3
