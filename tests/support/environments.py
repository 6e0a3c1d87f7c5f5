"""Throwaway Python environments, so that tests install packages without touching the real one."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from support.project import HILGATE

SITE = Path(sysconfig.get_path("purelib"))


class Environment:
    """It borrows every package of the running environment, and hilgate unless told not to."""

    def __init__(self, folder, with_hilgate=True):
        venv.create(folder, symlinks=True)
        paths = sysconfig.get_paths(vars={"base": str(folder), "platbase": str(folder)})
        self.site = Path(paths["purelib"])
        self.python = str(Path(paths["scripts"], Path(sys.executable).name))
        self.hilgate = [str(Path(paths["scripts"], "hilgate"))]
        if with_hilgate:
            self.hilgate = [self.python, HILGATE]
        for package in SITE.iterdir():
            if package.name != "__pycache__" and (with_hilgate or "hilgate" not in package.name):
                (self.site / package.name).symlink_to(package)

    def run(self, *command, env=(), **options):
        environment = {**os.environ, **dict(env)}
        options = {"capture_output": True, "text": True, "env": environment, **options}
        return subprocess.run(list(map(str, command)), check=False, **options)

    def succeed(self, *command, **options):
        """The output of a command that must work."""
        done = self.run(*command, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self, *sources):
        """With no index, so that a requirement that would be fetched fails."""
        offline = ["--no-index", "--no-build-isolation", "--disable-pip-version-check"]
        self.succeed(self.python, "-m", "pip", "install", *offline, *sources)

    def plant(self, name, source, entry_points):
        plant(self.site, name, source, entry_points)


def plant(folder, name, source, entry_points):
    """What installing a one-module package leaves. `entry_points` is the text of that file."""
    metadata = folder / f"{name}-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(entry_points)
    (folder / f"{name}.py").write_text(source)
