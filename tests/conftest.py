import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from support.project import Project
from support.standins import Rig

pytest_plugins = [
    "pytester",
    "support.board",
    "support.qemu",
    "support.usb",
    "support.can_fixtures",
]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the user's own config, state or agents."""
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("XDG_", "HILGATE_", "CLAUDE", "CODEX_", "OPENCODE_", "GITHUB_")):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    return folder


@pytest.fixture
def project(home, tmp_path, monkeypatch):
    """An empty workspace, as the current folder."""
    made = Project(tmp_path / "firmware")
    monkeypatch.chdir(made.root)
    yield made
    made.close()


@pytest.fixture
def rig():
    return Rig()


@pytest.fixture
def tag():
    """Leases are machine-wide, so each test's stand-ins need identities of their own."""
    return uuid.uuid4().hex
