import json
import re

from hypothesis import given
from hypothesis import strategies as st

from hilgate_debug.check_file import MAX_BYTES, read_checks
from hilgate_sdk import Invalid
from support.project import REPOSITORY

CHECKS = """
[[check]]
name = "température"
symbol = "sensor.temperature_c"
range = { min = 20, max = 30 }

[[check]]
symbol = "ticks"
changes = true
watch_ms = 60000

[[check]]
symbol = "sensor.mode"
equals = "ON"
changes = false
watch_ms = 20

[[check]]
address = 0x0800_0000
equals = 0x2000_0000
mask = 0xF000_0000

[[check]]
symbol = "marker"
equals = 0x1234
variants.debug.range = { min = 1, max = 2 }
"""


def verdicts(result):
    return [row["ok"] for row in result["checks"]]


def test_conditions_pass_however_the_file_was_saved(dut, project):
    for text in (CHECKS, "\ufeff" + CHECKS.replace("\n", "\r\n")):
        result = dut("check_target", checks_path=project.write("mes checks/é.toml", text))
        assert verdicts(result) == [True] * 5
        assert (result["checks"][0]["name"], result["checks"][0]["value"]) == ("température", 21.7)


def test_all_are_reported_and_any_unmet_exits_3(dut, project):
    more = """
        [[check]]
        symbol = "samples[0]"
        changes = true
        watch_ms = 20
        [[check]]
        symbol = "ticks"
        changes = false
        watch_ms = 60000
        [[check]]
        symbol = "last.next->value"
        equals = 0
        [[check]]
        address = 0x30000000
        equals = 0
    """
    project.write("c.toml", CHECKS + more)
    dut.bench.close()
    ran = project.cli("check", "c.toml", "--variant", "debug", "--json")
    assert ran.returncode == 3
    assert verdicts(json.loads(ran.stdout)["result"]) == [True] * 4 + [False] * 5


def test_registers_need_halt_and_the_core_runs_on(dut, project):
    pc = '[[check]]\nregister = "pc"\nrange = { min = 0x08000000, max = 0x08010000 }'
    path = project.write("c.toml", CHECKS + pc)
    dut.fails("target_running", "check_target", checks_path=path)
    assert dut("check_target", checks_path=path, halt=True)["passed"] == 6
    dut.await_change().configure("allow_debug_execution")
    dut.fails("permission_denied", "check_target", checks_path=path, halt=True)


def test_a_halted_core_does_not_pass_for_steady(dut, project):
    dut("run_until", location="tick")
    unmet = dut.fails("checks_unmet", "check_target", checks_path=project.write("c.toml", CHECKS))
    assert verdicts(unmet) == [True, False, False, True, True]


def test_a_file_that_cannot_be_judged_says_why(dut, project):
    one = '[[check]]\nsymbol = "ticks"\n'
    for text, words in {
        "": "check: is required",
        "check = []": "at least 1",
        one: "needs equals, range or changes",
        one + "equal = 1": "did you mean 'equals'",
        one + "equals = 1\nequals = 2": "already exists",
        one + "equals = ON": "line 3",
        one + "equals = 2\nmask = 1": "outside mask",
        one + "variants.debug.equals = 1": "only for the variants debug",
        one + "equals = 1\nvariants.debug.equal = 1": "did you mean 'equals'",
        one + "equals = 1\naddress = 4": "one of symbol, address or register",
        one[1:].replace("]]", "]") + "equals = 1": "double brackets",
        "version = 2\n" + one + "equals = 1": "version 1",
        "#" * (MAX_BYTES + 1): "limit",
        "a = " + "[" * 5000: "not TOML",
        CHECKS.encode("utf-16"): "UTF-8",
    }.items():
        refused = dut.fails(
            "checks_invalid", "check_target", checks_path=project.write("c.toml", text)
        )
        assert (words in refused.summary, refused.exit_code) == (True, 2), refused
    path = project.write("c.toml", CHECKS)
    assert (
        "'debug'"
        in dut.fails("checks_invalid", "check_target", checks_path=path, variant="debgu").summary
    )


def test_the_projects_default_variant_applies(dut, project):
    images = "version: 1\nvariants: {debug: a.elf, release: b.elf}\ndefault_variant: debug"
    project.write(".hilgate/images.yaml", images)
    path = project.write("c.toml", CHECKS)
    assert dut.fails("checks_unmet", "check_target", checks_path=path)["variant"] == "debug"
    dut("check_target", checks_path=path, variant="release")


def test_the_manuals_example_loads():
    page = (REPOSITORY / "docs" / "checks.md").read_text(encoding="utf-8")
    checks = read_checks(re.findall(r"(?s)```toml\n(.*?)```", page)[0].encode())
    assert len(checks.conditions("debug", [])) > 3


@given(st.integers(0, len(CHECKS)), st.integers(0, 12), st.text("[]{}=.,\"'\n0x-:é\0e", max_size=5))
def test_no_edit_gives_a_traceback(at, cut, inserted):
    try:
        conditions = read_checks((CHECKS[:at] + inserted + CHECKS[at + cut :]).encode()).conditions(
            None, []
        )
    except Invalid as error:
        sound = error.problems[0].message
    else:
        sound = all(c.expected or c.changes is not None for c in conditions)
    assert sound
