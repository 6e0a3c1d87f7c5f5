import click
from hypothesis import given
from hypothesis import strategies as st

from hilgate_cli.readable import MAX_ROWS, readable
from hilgate_sdk import Result, Unmet


def shown(result):
    return click.unstyle(readable(result)).split("\n")


def test_a_failure_leads_with_its_summary_and_next_steps():
    steps = [
        {"index": 1, "action": "reset", "result": Result("Reset.", mode="run")},
        {"index": 2, "action": "uart_read", "result": Unmet("unmet", "No banner.").result()},
    ]
    tail = {"text": "boot\r\nfault\r\n", "hex": "00"}
    fields = {"steps": steps, "tail": tail, "nothing": [], "count": 0, "warnings": ["Slow."]}
    assert shown(Unmet("unmet", "Step 2 failed.", ["It hangs: look."], **fields).result()) == [
        "unmet: Step 2 failed.",
        "  - It hangs: look.",
        "warning: Slow.",
        "  steps:",
        "          index  action     summary",
        "    ok    1      reset      Reset.",
        "    FAIL  2      uart_read  No banner.",
        "  tail:",
        "    | boot",
        "    | fault",
        "  count: 0",
    ]


def test_a_long_table_is_cut_but_keeps_every_failure():
    rows = [{"ok": n != 900, "n": n} for n in range(1000)]
    lines = shown(Result("Done.", rows=rows))
    assert lines[-2].split() == ["FAIL", "900"]
    assert f"and {1000 - MAX_ROWS - 1} more" in lines[-1]


def test_no_part_of_a_result_reaches_the_terminal_raw():
    bad = "\x1b]0;x\x07\r"
    fields = {bad: bad, "a": [{bad: bad}], "b": {bad: {bad: bad}}, "c": f"{bad}\n", "d": [bad]}
    for result in (
        Unmet(bad, bad, [bad], warnings=[bad], **fields).result(),
        Result("Done.", document=bad),
    ):
        assert not set("\x1b\x07\r") & set(click.unstyle(readable(result)))


KEYS = st.sampled_from(["ok", "summary", "result", "text", "hex", "name", "a"])
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1.5, "", "a\nb", "x" * 200]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(VALUES)
def test_any_shape_of_field_can_be_shown(value):
    assert shown(Result("Done.", value=value, last="here"))[-1] == "  last: here"


def test_a_document_stands_alone():
    assert readable(Result("Done.", document={"a": 1})) == '{\n  "a": 1\n}'


def test_a_single_problem_is_said_once():
    place = {"line": 2, "summary": "a tab"}
    invalid = Unmet("invalid", "x:2: a tab", problems=["x:2: a tab"], validation_error=place)
    assert shown(invalid.result()) == ["invalid: x:2: a tab"]
