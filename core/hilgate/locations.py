"""Where a project's config and state live: always outside its workspace."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

import platformdirs

CONFIG_VARIABLE = "HILGATE_CONFIG"


def project_key(workspace: Path) -> str:
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", workspace.name).strip(".-") or "workspace"
    digest = hashlib.sha256(os.fsencode(os.path.normcase(workspace))).hexdigest()
    return f"{name[:60]}-{digest[:10]}"


def project_config_path(workspace: Path) -> Path:
    folder = platformdirs.user_config_path("hilgate", appauthor=False, roaming=True)
    return folder / "projects" / project_key(workspace) / "config.yaml"


def find_config(start: Path) -> Path:
    """The config in force at `start` or, if there is none, where to create it."""
    if chosen := os.environ.get(CONFIG_VARIABLE):
        return Path(chosen).expanduser().absolute()
    candidates = map(project_config_path, (start, *start.parents))
    return next((path for path in candidates if path.exists()), project_config_path(start))


def user_name() -> str:
    return (os.environ.get("USER") or os.environ.get("USERNAME") or "unknown")[:64]


def user_state_root() -> Path:
    return platformdirs.user_state_path("hilgate", appauthor=False)
