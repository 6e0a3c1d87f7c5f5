"""What a user gets: the built wheel, in an environment that cannot see this repository."""

import json
import subprocess
import sys
import zipfile

import pytest

from support.environments import Environment
from support.mcp_client import agent
from support.project import REPOSITORY

PLAN = """
version: 6
steps:
  - {device: probe, action: flash, image_path: app.elf}
  - {device: port, action: uart_open}
  - {device: port, action: uart_command, text: ping, comparator: {equals: ping}}
  - {device: bus, action: can_open}
  - {device: bus, action: can_send, frame_id: 0x123, data_hex: "01"}
"""
TEST = """
def test_it_echoes(uart):
    uart.command("ping", equals="ping")
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, REPOSITORY]
    subprocess.run(build, check=True)  # by way of the source archive, which must be whole too
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    made = Environment(tmp_path_factory.mktemp("environment"), with_hilgate=False)
    assert "No module named 'hilgate'" in made.run(made.python, "-Ic", "import hilgate").stderr
    made.install("--no-compile", wheel)
    return made


def test_the_wheel_holds_every_file_of_every_package(wheel):
    packages = ["core/hilgate", "sdk/hilgate_sdk", "plugins/*/hilgate_*"]
    files = {
        file.relative_to(package.parent).as_posix()
        for pattern in packages
        for package in REPOSITORY.glob(pattern)
        for file in package.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == files
    assert "hilgate_sdk/py.typed" in files


def test_the_demo_passes_in_an_empty_folder(environment, tmp_path):
    assert json.loads(environment.succeed(*environment.hilgate, "demo", "--json", cwd=tmp_path))[
        "ok"
    ]


def test_a_scaffolded_plugin_is_served_like_a_bundled_one(environment, project, firmware, tag):
    def hilgate(*words):
        return json.loads(environment.run(*environment.hilgate, *words, "--json").stdout)["result"]

    def configure(granted):
        kinds = {"probe": "allow_flash", "port": "allow_write", "bus": "allow_write"}
        entries = {
            name: {"plugin": f"acme_{name}", "serial_number": tag, "permissions": {key: granted}}
            for name, key in kinds.items()
        }
        project.configure(entries)

    def over_pytest():
        return environment.run(environment.python, "-m", "pytest", "test_echo.py")

    def intents():
        records = project.audit().records()
        return [(r["device"], r["action"]) for r in records if r["event"] == "intent"]

    kinds = {"probe": "probe", "port": "transport", "bus": "bus"}
    environment.install(*(hilgate("new-plugin", kinds[n], f"acme-{n}")["path"] for n in kinds))
    assert all(plugin["ok"] for plugin in hilgate("plugins")["plugins"])
    project.write("app.elf", firmware.read_bytes())
    project.write("plan.yaml", PLAN)
    project.write("test_echo.py", TEST)
    exchange = ["exchange", "port", "ping", "--equals", "ping"]
    request = {"text": "ping\n", "comparator": {"equals": "ping"}}

    configure(granted=False)
    with agent(project.root, environment.hilgate) as client:
        assert client.call("com_exchange", request)["permission"] == "port.allow_write"
        assert hilgate(*exchange)["permission"] == "port.allow_write"
        assert "port.allow_write is not granted" in over_pytest().stdout
        assert hilgate("run", "plan.yaml")["error_type"] == "permission_denied"
        assert intents() == []
        assert "refused" in [record["event"] for record in project.audit().records()]

        configure(granted=True)
        assert client.call("com_session_start")["ok"]
        assert client.call("com_exchange", request)["ok"]
        busy = hilgate(*exchange)
        assert busy["error_type"] == "device_busy"
        assert "a session" in busy["summary"]

    assert hilgate(*exchange)["ok"]
    assert over_pytest().returncode == 0
    result = hilgate("run", "plan.yaml")
    assert result["ok"], result
    assert intents().count(("port", "send")) == 4
    assert {("probe", "flash"), ("bus", "send")} <= set(intents())
    assert hilgate("audit", "verify")["ok"]
