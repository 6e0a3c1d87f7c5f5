import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilgate_agents import jsonc

KEYS = st.sampled_from(["a", "b", "//", "/*", '"', "é,}"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
GAPS = st.sampled_from(["", " ", "\n", "\r\n\t", " // c, {\n", "/* c ] */", " // [\n  "])


def written(value, draw):
    if isinstance(value, dict):
        members = [f"{json.dumps(key)}:{written(item, draw)}" for key, item in value.items()]
    elif isinstance(value, list):
        members = [written(item, draw) for item in value]
    else:
        return draw(GAPS) + json.dumps(value) + draw(GAPS)
    opener, closer = "{}" if isinstance(value, dict) else "[]"
    trailing = "," if members and draw(st.booleans()) else ""
    body = ",".join(draw(GAPS) + member for member in members) + trailing + draw(GAPS)
    return opener + body + closer + draw(GAPS)


@given(VALUES, VALUES, st.data())
def test_any_text_can_be_patched_to_any_value(old, new, data):
    text = written(old, data.draw)
    assert json.dumps(jsonc.loads(text)) == json.dumps(old)
    assert json.dumps(jsonc.loads(jsonc.patched(text, new))) == json.dumps(new)


@given(st.dictionaries(KEYS, VALUES, max_size=3), st.data())
def test_adding_and_removing_a_key_changes_at_most_white_space(old, data):
    text = written(old, data.draw)
    back = jsonc.patched(jsonc.patched(text, {**old, "new": {"x": [1]}}), old)
    assert "".join(back.split()) == "".join(text.split())


@given(st.text('{}[]",:/*\n 1a\\', max_size=12))
def test_it_reads_what_json_reads_and_refuses_with_value_error(text):
    try:
        expected = json.loads(text)
    except ValueError:
        with contextlib.suppress(ValueError):
            jsonc.loads(text)
    else:
        assert jsonc.loads(text) == expected


@pytest.mark.parametrize("text", ["{,}", '{"a" 1}', "[1 2]", "{1: 2}", "{} x", "[NaN]", "/* {}"])
def test_malformed_text_is_refused(text):
    with pytest.raises(ValueError, match=r"\w"):
        jsonc.loads(text)
