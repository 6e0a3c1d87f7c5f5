"""Running a backend's tool so that the workspace cannot reach it and it cannot outlive us."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from hilgate_sdk import Deadline, HilError

# Its input ends when we do, even by SIGKILL. PR_SET_PDEATHSIG would instead fire when the thread
# that started the tool ends, and would miss the tool's own children.
_GUARDIAN = 'read -r group; read -r _; kill -s KILL -- "-$group"; rm -rf -- "$1"'
# TMPDIR may lead into the workspace.
_SCRATCH = None if sys.platform == "win32" else "/tmp"


def in_workspace(path: Path, workspace: Path) -> bool:
    """Whether the file, or the link that names it, is one that an agent could have written."""
    real = os.path.realpath  # Path.resolve raises on a loop of links
    steps = (Path(real(step.parent), step.name) for step in (path, *path.parents))
    return any(place.is_relative_to(workspace) for place in (Path(real(path)), *steps))


def search_path(workspace: Path) -> list[str]:
    """PATH without its relative entries and those in the workspace."""
    folders = os.get_exec_path()
    return [f for f in folders if os.path.isabs(f) and not in_workspace(Path(f), workspace)]


def tool_environment(workspace: Path) -> dict[str, str]:
    """Our environment, without the entries of any variable that point into the workspace."""
    kept = {}
    for name, value in os.environ.items():
        entries = value.split(os.pathsep)
        if outside := [
            e for e in entries if not (os.path.isabs(e) and in_workspace(Path(e), workspace))
        ]:
            kept[name] = os.pathsep.join(outside)
    return {**kept, "PATH": os.pathsep.join(search_path(workspace))}


def find_program(
    name: str, workspace: Path, error_type: str, hint: str, also_in: Iterable[Path] = ()
) -> Path:
    """A configured absolute path, or a name on PATH or in `also_in`. Never in the workspace."""
    given = Path(os.path.expanduser(name))
    if given.is_absolute():
        candidates = [given]
    elif given.name == name:
        candidates = [
            Path(folder, name) for folder in (*search_path(workspace), *map(str, also_in))
        ]
    else:
        raise HilError("config_invalid", f"{name} must be an absolute path or a bare name.", [hint])
    for found in filter(None, map(shutil.which, map(str, candidates))):
        if not in_workspace(Path(found), workspace):
            return Path(found)
        if given.is_absolute():
            summary = f"{name} is inside the workspace, where nothing is executed."
            raise HilError("config_invalid", summary, ["Install it outside the workspace."])
    raise HilError(error_type, f"The program {name} was not found.", [hint])


def python_command(module: str) -> list[str]:
    """Run one of our own modules, without the current folder or PYTHON* variables on its path."""
    return [sys.executable, "-E", "-m", module]


class Child:
    """A tool in an empty private folder, on pipes of its own, that ends when this process does."""

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        stderr: int = subprocess.PIPE,
        cwd: Path | None = None,
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="hilgate-", dir=_SCRATCH))
        self._guardian: subprocess.Popen[bytes] | None = None
        try:
            if sys.platform != "win32":
                self._guardian = subprocess.Popen(
                    ["/bin/sh", "-c", _GUARDIAN, "hilgate-guardian", self.folder],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    cwd="/",
                    env={"PATH": os.defpath},
                    start_new_session=True,
                )
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                bufsize=0,
                cwd=cwd or self.folder,
                env=env,
                start_new_session=True,
            )
        except BaseException:
            self._dismiss_guardian()
            raise
        if sys.platform == "win32":
            from hilgate_sdk.windows import Job

            self._job = Job(self.process.pid)
        elif self._guardian and self._guardian.stdin:
            self._guardian.stdin.write(b"%d\n" % self.process.pid)

    def output(self, deadline: Deadline, doing: str) -> tuple[int, bytes]:
        """Wait for a one-shot tool's exit status and standard output, then end its whole tree."""
        try:
            waits = deadline.slices(doing=doing)
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output = self.process.communicate(timeout=next(waits))[0]
                    return self.process.returncode, output
        finally:
            self.end(0)

    def end(self, grace_s: float = 1.0) -> None:
        """Close its input and give it `grace_s` to leave. Then kill its whole tree, and reap it."""
        process = self.process
        if process.stdin:
            with contextlib.suppress(OSError):
                process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(grace_s)
        if sys.platform == "win32":
            self._job.end()
        elif self._guardian:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        for pipe in filter(None, (process.stdout, process.stderr)):
            pipe.close()
        self._dismiss_guardian()

    def _dismiss_guardian(self) -> None:
        guardian, self._guardian = self._guardian, None
        if guardian:
            guardian.kill()
            guardian.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)
