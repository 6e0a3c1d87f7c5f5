from __future__ import annotations

from typing import Any, Literal

import attrs
import pytest
from jsonschema import Draft202012Validator

from hilgate_sdk import ConfigFile, Invalid, NoArguments, field, structure
from hilgate_sdk.schema import json_schema, tool_schema


@attrs.frozen(kw_only=True)
class Place:
    line: int = field("A line.", minimum=1)
    next: Place | None = field("Another.", None)


@attrs.frozen(kw_only=True)
class Arguments:
    name: str = field("A name.", maximum=4)
    mode: Literal["run", "halt"] = field("How.", "run")
    wait_s: float = field("How long.", 10.0, minimum=0, maximum=60)
    clear: bool = field("Clear.", True)
    reset: bool = field("Reset.", False)
    until: str | list[str] | None = field("Texts.", None, minimum=1, maximum=2)
    where: str | Place | None = field("Where.", None)
    level: Literal["auto"] | int = field("Level.", "auto")
    values: dict[str, int | float] = field("Values.", attrs.Factory(dict))
    anything: Any = field("Anything.", None)


def test_a_tool_states_defaults_and_limits_in_words():
    schema = tool_schema(Arguments)
    assert schema["required"] == ["name"]
    shown = schema["properties"]
    assert shown["wait_s"] == {"type": "number", "description": "How long. Default 10. Max 60."}
    assert shown["clear"]["description"] == "Clear. Default true."
    assert shown["reset"]["description"] == "Reset."
    assert shown["until"] == {
        "type": ["string", "array"],
        "items": {"type": "string"},
        "description": "Texts.",
    }
    assert "type" in shown["anything"]
    assert "$ref" not in str(schema)
    assert tool_schema(NoArguments) == {"type": "object", "properties": {}}


@pytest.mark.parametrize("model", [Arguments, ConfigFile])
@pytest.mark.parametrize("form", [json_schema, tool_schema])
def test_both_forms_are_schemas(form, model):
    Draft202012Validator.check_schema(form(model))


@pytest.mark.parametrize(
    ("value", "valid"),
    [
        ({"name": "a", "until": ["x"], "level": 3, "values": {"a": 1.5}, "anything": [1]}, True),
        ({"name": "a", "where": {"line": 1, "next": {"line": 2}}}, True),
        ({}, False),
        ({"name": "toolong"}, False),
        ({"name": "a", "nmae": "a"}, False),
        ({"name": "a", "mode": "walk"}, False),
        ({"name": "a", "wait_s": 61}, False),
        ({"name": "a", "until": []}, False),
        ({"name": "a", "level": "high"}, False),
        ({"name": "a", "where": {"line": 0}}, False),
        ({"name": "a", "values": {"a": "x"}}, False),
    ],
)
def test_a_file_schema_agrees_with_the_loader(value, valid):
    assert Draft202012Validator(json_schema(Arguments)).is_valid(value) is valid
    if valid:
        structure(value, Arguments)
    else:
        with pytest.raises(Invalid):
            structure(value, Arguments)
