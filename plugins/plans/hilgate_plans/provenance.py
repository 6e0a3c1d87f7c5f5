"""What a run was made with: the commit, and the versions of the tools."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from hilgate_sdk import Call, HilError, Probe, Refused, Workspace, __version__

MAX_REFS_BYTES = 64 << 20
_COMMIT = "[0-9a-f]{40}(?:[0-9a-f]{24})?"


def tool_versions(call: Call, names: Iterable[str]) -> dict[str, str]:
    tools = {"hilgate": __version__, "python": sys.version.split()[0], "system": sys.platform}
    for name in names:
        with contextlib.suppress(HilError):  # also for a device that is no probe
            probe = call.device(Probe, name)
            if probe.plugin not in tools and (version := probe.driver.describe().get("version")):
                tools[probe.plugin] = str(version)
    return tools


def git_head(workspace: Path) -> dict[str, str]:
    """The `commit` and `ref`, from git's files: git itself obeys the workspace's git config."""
    root = next((p for p in (workspace, *workspace.parents) if os.path.exists(p / ".git")), None)
    if root is None or not (folders := _git_folders(root.resolve())):
        return {}
    own, common = folders
    head = _text(own, "HEAD")
    if re.fullmatch(_COMMIT, head):
        return {"commit": head}
    if not (named := re.fullmatch(r"ref: (refs/\S{1,200})", head)):
        return {}
    ref = named[1]
    listing = f"{_text(common, ref)} {ref}\n{_text(common, 'packed-refs')}"
    found = re.search(f"^({_COMMIT}) {re.escape(ref)}$", listing, re.MULTILINE)
    return {"commit": found[1], "ref": ref} if found else {}


def _git_folders(root: Path) -> tuple[Path, Path] | None:
    """Those of HEAD and of the refs. Another repository's count only if it points back here."""
    link = root / ".git"
    pointer = _text(root, ".git").removeprefix("gitdir: ")
    folder = Path(os.path.realpath(root / (pointer or ".git")))
    if folder.is_relative_to(root):
        return folder, folder
    if Path(os.path.realpath(folder / _text(folder, "gitdir"))) == link:  # a worktree
        return folder, folder.parents[1]
    submodule = re.search(r"^\s*worktree = (.+)$", _text(folder, "config"), re.MULTILINE)
    if submodule and Path(os.path.realpath(folder / submodule[1])) == root:
        return folder, folder
    return None


def _text(folder: Path, name: str) -> str:
    with contextlib.suppress(Refused, OSError, ValueError):
        text = Workspace(folder).read(name, MAX_REFS_BYTES).decode().strip()
        return "" if "\0" in text else text
    return ""
