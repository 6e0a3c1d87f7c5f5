import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.plans import plan

OPEN = "- {device: uart, action: listen}\n"
CLOSE = "{device: uart, action: unlisten}"
TELL = "{device: uart, action: tell, text: hi}"


def outline(standin, text, **values):
    standin.project.write("p.yaml", text)
    result = standin.bench.call("plan_outline", {"plan": "p.yaml", "values": values}).require()
    return [step["arguments"] for step in result["steps"]]


def test_check_plan_needs_no_config_and_no_board(project):
    project.write("a.yaml", plan("- {device: dut, action: reset}"))
    done = project.cli("check-plan", "a.yaml")
    assert done.returncode == 0
    assert "All 1 test plan(s) load through the reactor's loader." in done.stdout

    project.write("b.yaml", plan("- {device: dut, action: rest}"))
    done = project.cli("check-plan", "a.yaml", "b.yaml", "c.yaml", "--json")
    result = json.loads(done.stdout)["result"]
    assert (done.returncode, [each["ok"] for each in result["plans"]]) == (2, [True, False, False])
    assert result["problems"][0] == (
        "b.yaml:3: steps[0].action: unknown action 'rest'; did you mean 'reset'?"
    )
    assert project.cli("run", "b.yaml").returncode == 2


def test_every_problem_is_told_with_its_line(standin):
    text = """\
version: 6
nmae: x
steps:
  - device: uart
    action: tell
    txet: hi
  - {action: listen, devcie: uart}
  - action: repeat
    count: 0
    steps:
      - {device: uart, action: measure, range: {min: 3, max: 2}}
"""
    assert standin.check(text)["problems"] == [
        "p.yaml:2: nmae: unknown key; did you mean 'name'?",
        "p.yaml:4: steps[0].text: is required",
        "p.yaml:4: steps[0]: tell comes while uart is not open: open it first",
        "p.yaml:6: steps[0].txet: unknown key; did you mean 'text'?",
        "p.yaml:7: steps[1].devcie: unknown key; did you mean 'device'?",
        "p.yaml:7: steps[1].device: is required",
        "p.yaml:9: steps[2].count: must be at least 1, not 0",
        "p.yaml:11: steps[2].steps[0].range.min: is above max (2), so nothing can pass",
    ]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (plan("- action: restart") + "steps: []", "4: duplicate key 'steps', also on line 2"),
        (plan(OPEN + "- action: tell\n  text: a\n  text: b"), "6: duplicate key 'text'"),
        ("", "a plan is a mapping"),
        ("steps: [action: restart]", "version: is required"),
        ("version: 1\nsteps: [action: restart]", "version: must be at least 2"),
        ("version: 7\nsteps: [action: restart]", "version: must be at most 6"),
        ("version: 6\nsteps: []", "at least 1"),
        ("version: 6\nsteps: '[1]'", "must be a list of steps"),
        (plan("- restart"), "needs an action"),
        (plan("- {action: restart, device: a, debugger: a}"), "device names the device already"),
        (plan("- {action: restart, port_id: a}"), "port_id: unknown key"),
        (plan("- {action: repeat, steps: [action: restart]}"), "needs count, duration_s or both"),
        (plan("- {action: repeat, count: 2, steps: '[1]'}"), "must be a list of steps"),
        (plan("- {action: delay, duration_ms: .inf}"), "must be an integer"),
        (plan(OPEN + "- device: uart\n  action: tell\n  text: a\n  pattern:"), "pattern: is empty"),
        (plan(OPEN + OPEN), "listen comes while uart is open from line 3"),
        (plan(f"{OPEN}- {CLOSE}\n- {TELL}"), "5: steps[2]: tell comes while uart is not open"),
        (plan(f"- {CLOSE}"), "unlisten comes while uart is not open"),
        (plan(OPEN + "- {device: uart, action: alone}"), "would disturb the session from line 3"),
        (plan(OPEN + "- {device: uart, action: restart}"), "line 3 uses uart as a uart device"),
        (
            plan(f"{OPEN}- {{action: repeat, count: 2, steps: [{TELL}, {CLOSE}]}}"),
            "not open in the second iteration",
        ),
        (
            plan(
                "- {action: restart, device: a}\n- {action: restart, device: b}\n- action: restart"
            ),
            "restart needs a device: the plan has a, b",
        ),
        (plan("- {action: restart, device: '${boadr}'}", "values: {board: a}\n"), "mean 'board'"),
        (plan("- &a {action: restart}\n" + "- *a\n" * 10_000), "limit of 10000 steps"),
        (plan("- " + "{action: repeat, count: 1, steps: [" * 30 + "]}" * 30), "nested deeper"),
        (plan(f"- &a {{action: restart, device: {'x' * 20000}}}\n" + "- *a\n" * 999), "of 16 MiB"),
        ("#" * (2 << 20), "the limit is 1048576"),
        (
            plan(
                "- {action: restart, device: '" + "${a}" * 999 + "'}",
                f"values: {{a: {'x' * 20000}}}\n",
            ),
            "exceed the limit of 16 MiB",
        ),
    ],
    ids=lambda value: re.sub(r"\W+", "-", value[-30:]),
)
def test_a_mistake_is_named(standin, text, problem):
    result = standin.check(text)
    assert result.exit_code == 2
    assert problem in "\n".join(result["problems"])


@pytest.mark.parametrize("version", [2, 3, 4, 5, 6])
def test_older_routing_keys_mean_the_same_in_every_version(standin, version):
    text = f"""\
version: {version}
steps:
- {{action: restart, debugger: dut}}
- {{action: restart, device: dut}}
- {{action: listen, port_id: uart}}
- {{action: delay, duration_ms: 1, port_id: uart}}
"""
    assert outline(standin, text) == [
        {"debugger_id": "dut"},
        {"debugger_id": "dut"},
        {"port_id": "uart"},
        {"device": "uart", "duration_ms": "1"},
    ]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}...\n".encode(),
        lambda text: text.replace("tell", "TELL").encode(),
    ],
)
def test_a_plan_as_people_save_it_means_the_same(standin, save):
    steps = [f"- {{device: 007, action: tell, text: {text}}}" for text in ("on", "1.10", "é")]
    text = plan("\n".join(["- {device: 007, action: listen}", *steps]))
    assert outline(standin, save(text))[1:] == [
        {"port_id": "007", "text": text} for text in ("on", "1.10", "é")
    ]


def test_values_stay_data(standin):
    text = plan(
        OPEN + "- {device: uart, action: tell, text: '${a} ${b} $${a}', pattern: '^v${a}$'}",
        "values: {a: default, b: kept}\n",
    )
    hostile = "1.2'}\n- action: restart ${b} \\1"
    _, step = outline(standin, text, a=hostile)
    assert step["text"] == hostile + " kept ${a}"
    assert re.search(step["pattern"], "v" + hostile)
    assert not re.search(step["pattern"], "v" + hostile.replace(".", "x"))
    misspelt = standin.check(text, values={"aa": "1"})
    assert misspelt["problems"] == ["p.yaml:1: --set aa: no step uses it; did you mean 'a'?"]


def test_an_undeclared_device_fails_only_a_strict_check(standin):
    text = plan("- {device: uatr, action: listen}")
    lenient, strict = standin.check(text), standin.check(text, strict=True)
    assert (lenient.ok, lenient["plans"][0]["unconfigured_devices"]) == (True, ["uatr"])
    assert strict["problems"] == ["p.yaml:3: the config has no device uatr; did you mean 'uart'?"]


def test_no_document_gives_a_traceback(project):
    bench = project.bench()
    declared = [each for each in bench.operations.values() if each.action]
    keys = {"device", "steps", "count", "values", "name", "pattern", "equals", "range", "min", "id"}
    keys |= {field.name for each in declared for field in each.arguments.__attrs_attrs__}
    key = st.sampled_from(sorted(keys))
    leaf = st.sampled_from([None, "1", "-1", "a", "(", "${a}", "[1]", "{}", "", "1e999", "\0"])
    value = st.recursive(leaf, lambda v: st.lists(v) | st.dictionaries(key, v), max_leaves=4)
    action = st.sampled_from(["repeat", "delay", *(each.action for each in declared)])
    step = st.builds(
        lambda a, k: {**k, "action": a}, action, st.dictionaries(key, value, max_size=3)
    )

    @settings(max_examples=150)
    @given(st.lists(step | value, max_size=4), st.dictionaries(key, value, max_size=1))
    def check(steps, top):
        project.write("p.json", json.dumps({"version": 6, "steps": steps, **top}))
        result = bench.call("check_plan", {"plans": ["p.json"]})
        assert result.error_type in (None, "test_config_invalid"), result

    check()
