"""Writing a new backend's package from the templates."""

from __future__ import annotations

import importlib.util
import shutil
from importlib import resources
from pathlib import Path
from string import Template

from hilgate_sdk import API_VERSION, HilError, Plugins, Result

_PERMISSIONS = {"probe": "allow_flash: true, allow_reset: true"}


def write_scaffold(plugins: Plugins, kind: str, typed_name: str) -> Result:
    name = typed_name.lower().replace("-", "_")
    module = f"hilgate_{name}"
    folder = Path(module.replace("_", "-"))
    _check_unused(plugins, name, module)
    words = {
        "name": name,
        "module": module,
        "package": folder.name,
        "kind": kind,
        "Class": "".join(word.capitalize() for word in (*name.split("_"), kind)),
        "api": API_VERSION,
        "permissions": _PERMISSIONS.get(kind, "allow_write: true"),
    }
    files = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"{module}/__init__.py": "__init__.py",
        f"{module}/backend.py": f"{kind}/backend.py",
        f"{module}/standin.py": f"{kind}/standin.py",
        "tests/test_conformance.py": f"{kind}/test_conformance.py",
    }
    try:
        folder.mkdir()
    except FileExistsError:
        hint = "Choose another name, or run this in another folder."
        raise HilError("output_exists", f"{folder} exists.", [hint]) from None
    try:
        for target, source in files.items():
            template = resources.files("hilgate_develop") / f"templates/{source}.template"
            (folder / target).parent.mkdir(exist_ok=True)
            text = Template(template.read_text("utf-8")).substitute(words)
            (folder / target).write_text(text, "utf-8")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    summary = f"Wrote the {kind} '{name}' to {folder}. Its README.md has the next steps."
    return Result(summary, plugin=name, path=str(folder.resolve()), files=list(files))


def _check_unused(plugins: Plugins, name: str, module: str) -> None:
    owners = [p.package for p in plugins.installed if (p.role, p.name) == ("backends", name)]
    if owners:
        summary = f"The name '{name}' is taken by {owners[0]}."
    elif importlib.util.find_spec(module):
        summary = f"The module {module} exists, and installing this one would overwrite it."
    else:
        return
    raise HilError("name_taken", summary, ["Choose another name, such as your product's."])
