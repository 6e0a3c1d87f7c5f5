"""Which installed plugins load, seen from a process of their own environment."""

import json
import os

import pytest

from support.environments import Environment, plant

HEAD = """
import attrs
from hilgate_sdk import *

def family(name="acme_tool", *arguments, **declared):
    def run(call, _arguments):
        "A vendor's."
        return Result("A vendor's.")
    run.__name__ = name
    return [operation(*arguments, **declared)(run)]

def frontend(name):
    return Frontend(Command(name, "hilgate " + name), "A vendor's.", lambda *_: 0)

class Kindless(Driver):
    identity = open = close = lambda self: "acme"

class Port(Kindless, Transport):
    read = write = lambda self, *_: b""

@attrs.frozen
class Unresolved:
    size: "Missing" = field("A size.")
"""
REFUSED = [
    ("backends", "serial", "Port", "'serial' is taken by hilgate"),
    ("operations", "firmware", "family()", "'firmware' is taken by hilgate"),
    ("frontends", "mcp-stdio", "frontend('acme')", "'mcp-stdio' is taken by hilgate"),
    ("operations", "a", "family('reset_target')", "taken: operation reset_target"),
    ("operations", "b", "family(action='flash')", "taken: action flash"),
    ("operations", "c", "family(action='delay')", "taken: action delay"),
    ("operations", "d", "family(command=Command('flash', ''))", "taken: command flash"),
    ("operations", "e", "family(command=Command('e', '', aliases=('run',)))", "command run"),
    ("operations", "f", "family(command=Command('mcp-stdio', ''))", "taken: command mcp-stdio"),
    ("operations", "g", "family(command=Command('call', ''))", "taken: command call"),
    ("operations", "h", "family() + family()", "taken: operation acme_tool"),
    ("frontends", "i", "frontend('flash')", "taken: command flash"),
    ("frontends", "j", "frontend('monitor')", "taken: command monitor"),
    ("backends", "k", "__import__('acme_driver')", "No module named 'acme_driver'"),
    ("operations", "l", "__import__('sys').exit(3)", "SystemExit"),
    ("backends", "m", "Transport", "it lacks close, identity, open, read, write"),
    ("backends", "n", "Kindless", "kind"),
    ("backends", "o", "42", "subclass of Driver"),
    ("frontends", "p", "42", "must be a Frontend"),
    ("operations", "q", "[42]", "list of Operation"),
    ("operations", "r", "family('acme_sized', Unresolved)", "Missing"),
]
TRIPWIRE = "import pathlib\npathlib.Path(__file__).with_suffix('.ran').touch()\nPLUGIN = []\n"
LOAD_ALL = """
import os
from hilgate import Bench

def test_loading():
    with Bench.open(workspace=os.environ["WORKSPACE"]) as bench:
        assert bench.call("list_plugins").ok
"""


def entry_point(role, name, module, api=1):
    return f"[hilgate.v{api}.{role}]\n{name} = {module}:PLUGIN\n"


def ask(environment, *words):
    return json.loads(environment.run(*environment.hilgate, *words, "--json").stdout)["result"]


def problems(environment):
    return {row["package"]: row["problem"] for row in ask(environment, "plugins")["plugins"]}


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "environment")


def test_a_bad_plugin_is_refused_by_name_and_harms_nothing_else(environment, project, board):
    # Their packages sort before hilgate, so the alphabet cannot be what saves the bundled names.
    for number, (role, name, source, _reason) in enumerate(REFUSED):
        module = f"acme{number}"
        environment.plant(module, f"{HEAD}\nPLUGIN = {source}", entry_point(role, name, module))
    project.configure({"dut": board.probe(), "one": {"plugin": "k"}, "two": {"plugin": "n"}})

    rows = ask(environment, "plugins")["plugins"]
    assert all(row["ok"] for row in rows if row["package"].startswith("hilgate "))
    found = {row["package"]: row["problem"] or "" for row in rows}
    assert [case for n, case in enumerate(REFUSED) if case[3] not in found[f"acme{n} 1.0"]] == []

    assert "A vendor's" not in ask(environment, "--help")["document"]
    assert ask(environment, "test-schema")["ok"]
    before = board.counters()["resets"]
    assert ask(environment, "reset")["ok"]
    assert board.counters()["resets"] == before + 1
    broken = ask(environment, "call", "com_session_start", '{"port_id": "one"}')
    assert broken["error_type"] == "plugin_unavailable"
    assert "acme_driver" in broken["summary"]


def test_another_api_version_is_refused_without_importing_it(environment, project):
    environment.plant("acme", TRIPWIRE, entry_point("backends", "acme", "acme", api=2))
    project.configure({"port": {"plugin": "acme"}})
    assert problems(environment)["acme 1.0"] == "it is built for API 2, not 1"
    result = ask(environment, "call", "com_session_start", '{"port_id": "port"}')
    assert "'acme' of acme 1.0 does not load: it is built for API 2" in result["summary"]
    assert not (environment.site / "acme.ran").exists()


def test_of_two_vendors_the_first_by_name_keeps_a_name(environment, project):
    for module in ("zenith", "acme"):
        source = f"{HEAD}\nPLUGIN = Port"
        environment.plant(module, source, entry_point("backends", "port", module))
    found = problems(environment)
    assert found["acme 1.0"] is None
    assert found["zenith 1.0"] == "the name 'port' is taken by acme 1.0"


@pytest.mark.parametrize(
    ("how", "planted", "start", "on_path"),
    [
        ("-c", ".", ".", False),
        ("-m pytest", ".", ".", False),
        ("hilgate", ".", ".", True),
        ("hilgate", ".", "src", True),
        ("hilgate", "lib", "src", True),
        ("hilgate", "lib/site-packages", ".", True),
        ("-c", ".", "../elsewhere", True),
        ("HILGATE_CONFIG", ".", "../elsewhere", True),
    ],
)
def test_metadata_in_the_workspace_is_not_used(environment, project, how, planted, start, on_path):
    points = entry_point("operations", "planted", "planted")
    plant(project.root / planted, "planted", TRIPWIRE, points)
    project.configure({})
    project.write("test_loading.py", LOAD_ALL)
    (project.root / start).mkdir(exist_ok=True)
    variables = {"WORKSPACE": str(project.root)}
    if on_path:
        variables["PYTHONPATH"] = os.path.normpath(project.root / planted)
    if how == "HILGATE_CONFIG":
        variables[how] = str(project.config_path.rename(project.root.with_name("config.yaml")))
    command = {
        "-c": [environment.python, "-c", f"{LOAD_ALL}\ntest_loading()"],
        "-m pytest": [environment.python, "-m", "pytest", "test_loading.py"],
    }.get(how, [*environment.hilgate, "plugins"])
    environment.succeed(*command, cwd=project.root / start, env=variables)
    assert list(project.root.rglob("*.ran")) == []


def test_an_environment_inside_the_project_keeps_its_plugins(project):
    environment = Environment(project.root / ".venv")
    environment.plant("acme", TRIPWIRE, entry_point("operations", "acme", "acme"))
    project.configure({})
    assert problems(environment)["acme 1.0"] is None
    assert (environment.site / "acme.ran").exists()
