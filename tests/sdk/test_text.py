import unicodedata
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilgate_sdk.text import json_ready, printable


@pytest.mark.parametrize(
    ("text", "one_line", "lines"),
    [
        ("23 °C\t→ ok", "23 °C\t→ ok", "23 °C\t→ ok"),
        ("a\r\nb\n", r"a\r\nb\n", "a\nb\n"),
        ("FAIL\rPASS", r"FAIL\rPASS", r"FAIL\rPASS"),
        ("\x1b]0;title\x07\x9b2J", r"\x1b]0;title\x07\x9b2J", r"\x1b]0;title\x07\x9b2J"),
        ("\u202eSSAP\udcff", r"\u202eSSAP\udcff", r"\u202eSSAP\udcff"),
    ],
)
def test_controls_are_spelt_out(text, one_line, lines):
    assert printable(text) == one_line
    assert printable(text, lines=True) == lines


@given(st.text(st.characters(exclude_categories=())))
def test_any_text_becomes_one_writable_line(text):
    shown = printable(text)
    assert not [c for c in shown if unicodedata.category(c) in ("Cc", "Cs") and c != "\t"]
    assert len(shown.splitlines()) <= 1


def test_what_json_cannot_carry_becomes_text():
    value = {1: (float("nan"), -float("inf"), 1.5), "é": "\udcff", "path": PurePosixPath("a/b")}
    assert json_ready(value) == {"1": ["nan", "-inf", 1.5], "é": r"\udcff", "path": "a/b"}
