"""A workspace with a config, used as its users would use it."""

import json
import subprocess
import sys
import time
from pathlib import Path

from hilgate import Bench
from hilgate_sdk import Audit, project_config_path

HILGATE = str(Path(sys.executable).with_name("hilgate"))
REPOSITORY = Path(__file__).parents[2]


class Project:
    def __init__(self, root):
        root.mkdir(parents=True, exist_ok=True)
        self.root = root.resolve()
        self.config_path = project_config_path(self.root)
        self._benches = []

    def configure(self, devices, **top_level):
        """Write the config, as JSON, which is YAML too."""
        self.config_path.parent.mkdir(parents=True, exist_ok=True)
        config = {"version": 1, "workspace_root": str(self.root), "devices": devices, **top_level}
        draft = self.config_path.with_suffix(".draft")
        draft.write_text(json.dumps(config, indent=1))
        draft.replace(self.config_path)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def bench(self, plugins=None):
        """A bench that is closed when the test ends."""
        self._benches.append(Bench.open(workspace=self.root, plugins=plugins))
        return self._benches[-1]

    def cli(self, *arguments, **options):
        options = {"capture_output": True, "text": True, "cwd": self.root, **options}
        return subprocess.run([HILGATE, *map(str, arguments)], check=False, **options)

    def audit(self):
        return Audit(self.bench().source.usable().state_dir)

    def close(self):
        for bench in self._benches:
            bench.close()


def eventually(condition, seconds=20):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "it never came true"
        time.sleep(0.01)
    return value
