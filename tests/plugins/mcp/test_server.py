"""The server behind the official client, and on bare pipes where the bytes matter."""

import json
import signal
import sys

import psutil
import pytest

from hilgate_mcp.lines import MAX_MESSAGE_BYTES
from hilgate_sdk import LAST_FAILURE, LAST_REPORT
from support.frontends import COMMAND, OwnPlugins, start
from support.mcp_client import agent
from support.project import eventually
from support.standins import devices


@pytest.fixture
def host(project, tmp_path):
    project.configure(devices(tmp_path))
    with agent(project.root, COMMAND) as host:
        yield host


def test_tools_come_from_the_declarations_and_the_operators_are_out_of_reach(project, host):
    tools = host.tools()
    hints = {
        name: (t.annotations.read_only_hint, t.annotations.destructive_hint)
        for name, t in tools.items()
    }
    assert [hints[n] for n in ("echo", "reset", "busy")] == [
        (True, False),
        (False, False),
        (False, True),
    ]
    assert tools["echo"].description == "Give the arguments back. Nothing else happens."
    assert tools["cat"].input_schema["required"] == ["path"]
    assert not {"widen", "faulty"} & set(tools)
    for name in ("widen", "Widen", " widen", "widen\0", "end_session", "say-back", ""):
        result = host.call(name)
        assert result["error_type"] == "unknown_tool"
        assert "widen" not in result["summary"].partition(";")[2]
    assert not (project.root / "widened").exists()
    assert host.call("reset") == {
        "ok": True,
        "tool": "reset",
        "summary": "Reset.",
        "side_effect_status": "committed",
        "report_path": LAST_REPORT,
    }


def test_an_agent_is_told_where_paths_start_and_the_devices(project, host):
    assert f"Paths start at {project.root}." in host.client.instructions
    assert "dut (probe)" in host.client.instructions


def test_arguments_sent_as_text_convert_only_where_they_have_one_reading(host):
    sent = {"pause_s": "5", "data": "[1, 2]", "halt": "false", "watch": None}
    got = host.call("echo", sent)["got"]
    assert (got["pause_s"], got["data"], got["halt"]) == (5.0, [1, 2], False)
    for name, value in (("pause_s", "soon"), ("data", "1, 2"), ("halt", "maybe"), ("hlat", True)):
        result = host.call("echo", {name: value})
        assert (result["error_type"], result["field"]) == ("invalid_argument", name)


def test_progress_grows_and_a_quiet_call_is_kept_alive_until_cancelled(project, host):
    updates, quiet = [], []
    hanging = host.start("hang", progress=quiet)
    assert host.call("busy", progress=updates)["ok"]
    amounts = [done for done, _total, _what in updates]
    assert amounts == sorted(set(amounts))
    assert "Writing" in [what for _done, _total, what in updates]
    eventually(lambda: quiet)
    child = psutil.Process(int((project.root / "child").read_text()))
    hanging.cancel()
    eventually((project.root / LAST_FAILURE).exists)
    assert json.loads((project.root / LAST_FAILURE).read_text())["error_type"] == "cancelled"
    assert not child.is_running()
    assert host.call("echo")["ok"]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_config_that_appears_needs_no_restart_and_narrows_the_list(project, tmp_path, mode):
    with agent(project.root, COMMAND, mode) as host:
        assert {"reset", "say"} <= set(host.tools())
        assert host.call("reset")["error_type"] == "config_file_not_found"

        async def change():
            async with host.client.listen(tools_list_changed=True) as changes:
                project.configure({"dut": devices(tmp_path)["dut"]})
                await anext(aiter(changes))

        if mode == "auto":
            host.portal.call(change)
        else:
            project.configure({"dut": devices(tmp_path)["dut"]})
            eventually(lambda: "notifications/tools/list_changed" in host.notifications)
        assert {"reset", "say"} & set(host.tools()) == {"reset"}
        assert host.call("reset")["ok"]
        assert host.call("say")["error_type"] == "com_port_not_configured"


def test_a_device_argument_is_listed_once_there_is_a_choice(project, host, tmp_path):
    assert host.tools()["reset"].input_schema["properties"] == {}
    assert host.call("reset", {"device": "dut"})["ok"]
    project.configure({**devices(tmp_path), "second": devices(tmp_path / "second")["dut"]})
    eventually(lambda: "notifications/tools/list_changed" in host.notifications)
    assert list(host.tools()["reset"].input_schema["properties"]) == ["device"]


def test_started_elsewhere_it_takes_paths_from_the_project_or_none(project, home, monkeypatch):
    project.configure({})
    project.write("build/app.elf", "the project's")
    (home / "build").mkdir()
    (home / "build/app.elf").write_text("another")
    with agent(home, COMMAND) as host:
        result = host.call("cat", {"path": "build/app.elf"})
        assert result["error_type"] == "config_file_not_found"
        assert "HILGATE_CONFIG" in str(result["likely_causes"])
    monkeypatch.setenv("HILGATE_CONFIG", str(project.config_path))
    with agent(home, COMMAND) as host:
        assert host.call("cat", {"path": "build/app.elf"})["document"] == "the project's"


def send(process, method, parameters, number=None):
    message = {"jsonrpc": "2.0", "method": method, "params": parameters}
    message |= {} if number is None else {"id": number}
    print(json.dumps(message), file=process.stdin, flush=True)


@pytest.fixture
def piped(project, tmp_path):
    """A server with an open port."""
    project.configure(devices(tmp_path))
    with start("mcp-stdio") as process:
        client = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        send(process, "initialize", {"protocolVersion": "2025-06-18", **client}, 1)
        assert json.loads(process.stdout.readline())["result"]["serverInfo"]["name"] == "hilgate"
        send(process, "notifications/initialized", {})
        send(process, "tools/call", {"name": "listen"}, 2)
        assert not json.loads(process.stdout.readline())["result"]["isError"]
        yield process


def test_stdout_carries_only_the_protocol_and_no_child_reads_requests(piped):
    send(piped, "tools/call", {"name": "noisy"}, 3)
    result = json.loads(piped.stdout.readline())["result"]["structuredContent"]
    assert (result["child_read"], result["odd"]) == (0, ["nan", r"\udcff"])
    rest, stray = piped.communicate()
    assert (rest, stray.count("from "), piped.returncode) == ("", 3, 0)


def test_it_keeps_serving_after_rubbish_and_a_message_past_the_limit(piped):
    for _ in range(MAX_MESSAGE_BYTES // (1 << 20) + 1):
        piped.stdin.write("x" * (1 << 20))
    print("\n{rubbish", file=piped.stdin, flush=True)
    assert str(MAX_MESSAGE_BYTES) in json.loads(piped.stdout.readline())["error"]["message"]
    send(piped, "ping", {}, 3)
    assert next(r for r in map(json.loads, piped.stdout) if r["id"] == 3)["result"] == {}


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("ending", ["end of input", "SIGTERM", "closed output"])
def test_leaving_cancels_calls_closes_ports_and_frees_leases(project, piped, ending):
    send(piped, "tools/call", {"name": "hang"}, 3)
    eventually((project.root / "child").exists)
    child = psutil.Process(int((project.root / "child").read_text()))
    if ending == "SIGTERM":
        piped.terminate()
    elif ending == "closed output":
        piped.stdout.close()
        send(piped, "ping", {}, 4)
    else:
        piped.stdin.close()
    expected = {"SIGTERM": -signal.SIGTERM, "closed output": -signal.SIGPIPE}.get(ending, 0)
    assert (piped.wait(), piped.stderr.read()) == (expected, "")
    assert not child.is_running()
    assert (project.root / "port-closed").exists()
    assert project.bench(OwnPlugins()).call("say").ok
