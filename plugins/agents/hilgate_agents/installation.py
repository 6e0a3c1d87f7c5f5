"""This installation: its command, where it came from, and what replaces it."""

from __future__ import annotations

import contextlib
import importlib.metadata
import importlib.util
import json
import os
import re
import shlex
import shutil
import stat
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from hilgate_sdk import Call, HilError, Misuse, __version__
from hilgate_sdk.processes import Child, find_program, in_workspace, tool_environment

PACKAGES = Path(__file__).parents[1]


def project_root(call: Call) -> Path:
    """The repository that we stand in. A home folder is none, even if git tracks it."""
    root, home = call.workspace.root, Path.home().resolve()
    folders = [folder for folder in (root, *root.parents) if not home.is_relative_to(folder)]
    repository = next((folder for folder in folders if (folder / ".git").exists()), None)
    return repository or next(iter(folders), Path(os.devnull))


def run(call: Call, command: Sequence[str | Path], doing: str) -> tuple[int, str]:
    child = Child(command, env=tool_environment(project_root(call)), stderr=subprocess.STDOUT)
    status, output = child.output(call.deadline, doing)
    return status, output.decode(errors="replace").strip()


def _scripts() -> str:
    user = sysconfig.get_preferred_scheme("user")
    if Path(sysconfig.get_path("purelib", user)) == PACKAGES:
        return sysconfig.get_path("scripts", user)
    return sysconfig.get_path("scripts")


def executable() -> Path:
    return Path(_scripts(), "hilgate.exe" if sys.platform == "win32" else "hilgate")


def verified_executable(call: Call) -> Path:
    """The command for a host to start: ours, working, and not the agent's to rewrite."""
    path, root = executable(), project_root(call)
    if in_workspace(path, root) or in_workspace(PACKAGES, root):
        summary = f"This hilgate is installed inside {root}, where an agent can change it."
        hints = [
            "Install it for your user with install.sh or install.ps1, and use that command.",
            "If this folder is not a firmware project, repeat this from another one.",
        ]
        raise HilError("executable_in_workspace", summary, hints)
    try:
        answer = run(call, [path, "--version"], "Checking the command")[1]
    except OSError as error:
        answer = str(error)
    if __version__ not in answer.split():
        summary = f"{path} does not run as hilgate {__version__}: {answer[-300:]}"
        raise HilError("executable_not_found", summary, ["Run the installer again to repair it."])
    return path


def distribution() -> importlib.metadata.Distribution:
    """The one beside this very code, so that no variable or current folder can offer another."""
    for found in importlib.metadata.distributions(name="hilgate", path=[str(PACKAGES)]):
        return found
    summary = "This hilgate runs from a checkout, as a development install, which is kept."
    raise HilError("upgrade_failed", summary, ["Update the checkout with git."])


def recorded_source(installed: importlib.metadata.Distribution) -> str:
    """The URL that pip or uv noted when it installed us (PEP 610)."""
    if not (text := installed.read_text("direct_url.json")):
        summary = "This installation does not record where it came from."
        raise HilError("upgrade_failed", summary, ["Run `hilgate upgrade --from SOURCE`."])
    record = json.loads(text)
    url, origin = str(record["url"]), record.get("vcs_info", {})
    if origin:
        url = f"{origin['vcs']}+{url}"
    if revision := origin.get("requested_revision"):
        url += f"@{revision}"
    if folder := record.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return url


def source_url(source: str) -> str:
    """Always a URL, so that no installer can take it for a name on a package index."""
    if re.match(r"git\+\w+://|(https?|file)://.*\.whl(#|$)", source):
        return source
    if re.match(r"(https?|ssh|file)://", source):
        return f"git+{source}"
    if scp := re.fullmatch(r"([\w.-]+@[\w.-]+):(.+)", source):
        return f"git+ssh://{scp[1]}/{scp[2]}"
    path = Path(source).expanduser().absolute()
    if (path / "pyproject.toml").is_file() or (path.suffix == ".whl" and path.is_file()):
        return path.as_uri()
    summary = f"{source} is no checkout, wheel or git URL."
    raise Misuse(
        "invalid_argument", summary, ["hilgate is on no package index: name one of those."]
    )


def without_credentials(text: str) -> str:
    return re.sub(r"(https?://)[^/@\s]+@", r"\1", text)


def within_an_agents_reach(url: str, workspace: Path) -> bool:
    """Whether an agent in this workspace could have changed the source, or the record of it."""
    if in_workspace(PACKAGES, workspace):
        return True
    parts = urlsplit(url)
    if parts.scheme.rpartition("+")[2] != "file":
        return False
    path = Path(url2pathname(parts.path.rsplit("@", 1)[0] if "+" in parts.scheme else parts.path))
    if in_workspace(path, workspace) or workspace.is_relative_to(path.resolve()):
        return True
    # Agents' sandboxes leave folders such as /tmp open.
    places = {path, *path.parents, *path.resolve().parents}
    return any(place.exists() and place.stat().st_mode & stat.S_IWOTH for place in places)


def install_commands(call: Call, url: str) -> list[list[str]]:
    """These replace hilgate in place, so plugins and extras that were added to it stay."""
    requirement = f"hilgate @ {url}"
    if importlib.util.find_spec("pip"):
        pip = [sys.executable, "-E", "-m", "pip", "install", "--quiet", "--no-input"]
        pip += ["--user"] * (_scripts() != sysconfig.get_path("scripts"))
        if url.startswith("git+file:///"):  # an older pip refuses the other form with no host
            requirement = f"{url}{'&' if '#' in url else '#'}egg=hilgate"
        # pip skips a source whose version number has not changed, unless it is forced.
        return [[*pip, requirement], [*pip, "--force-reinstall", "--no-deps", requirement]]
    hint = "This installation has no pip: put uv on PATH, or run the installer again."
    uv = find_program(
        "uv", project_root(call), "upgrade_failed", hint, [Path.home() / ".local/bin"]
    )
    options = ["--quiet", "--python", sys.executable, "--reinstall-package", "hilgate"]
    return [[str(uv), "pip", "install", *options, requirement]]


def removal_line() -> str:
    prefix = Path(sys.prefix)
    if (prefix / "uv-receipt.toml").exists():
        return "uv tool uninstall hilgate"
    if prefix.parts[-2:] != ("hilgate", "venv"):
        python = f'& "{sys.executable}"' if sys.platform == "win32" else shlex.quote(sys.executable)
        return f"{python} -m pip uninstall hilgate"
    made = [str(prefix)]  # by our installer, for hilgate alone
    if sys.platform == "win32":
        return f'Remove-Item -Recurse "{prefix}"'
    with contextlib.suppress(OSError):
        if (link := shutil.which("hilgate")) and Path(link).readlink() == executable():
            made.append(link)
    return shlex.join(["rm", "-r", *made])
