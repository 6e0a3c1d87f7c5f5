import ast
import re
import runpy

import pytest

import hilgate_sdk
from support.project import REPOSITORY

SCRIPT = "plugins/develop/write_references.py"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(REPOSITORY / SCRIPT))


def test_the_references_are_current(script, project):
    written = script["references"]().items()
    stale = [path.name for path, text in written if path.read_text("utf-8") != text]
    assert stale == [], f"run: python {SCRIPT}"


def test_each_operation_is_described_once_with_its_permissions(project):
    page = (REPOSITORY / "docs/reference/operations.md").read_text("utf-8")
    sections = re.findall(r"^### `(\w+)`\n(.*?)(?=^#)", page, re.MULTILINE | re.DOTALL)
    assert sorted(name for name, _ in sections) == sorted(project.bench().operations)
    needs = "- Needs: `allow_flash`\n- Needs, with some arguments: `allow_reset`\n"
    assert needs in dict(sections)["flash_firmware"]


def test_scaffolds_and_examples_import_only_what_is_stable(script, project):
    for kind in ("probe", "transport", "bus"):
        project.bench().call("new_plugin", {"kind": kind, "name": f"acme_{kind}"}).require()
    files = [*project.root.rglob("*.py"), *REPOSITORY.glob("examples/hilgate-*/*/*.py")]
    manual = (REPOSITORY / "docs/plugins.md").read_text("utf-8")
    sources = [file.read_text("utf-8") for file in files]
    sources += re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    names, modules = set(), set()
    for node in (node for source in sources for node in ast.walk(ast.parse(source))):
        if isinstance(node, ast.ImportFrom) and node.module == "hilgate_sdk":
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("hilgate_sdk."):
            modules.add(node.module.removeprefix("hilgate_sdk."))
    assert {"Transport"} < names <= script["STABLE_NAMES"] <= set(hilgate_sdk.__all__)
    assert {"can"} < modules <= script["STABLE_MODULES"]
