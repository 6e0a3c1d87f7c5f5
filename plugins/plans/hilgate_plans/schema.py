"""The JSON Schema of a plan, for editors, derived from the actions' declarations."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from hilgate_plans.model import BUILT_IN, PlanKeys, actions, routing_keys
from hilgate_sdk import Operation
from hilgate_sdk.schema import Schema, json_schema

_STEP = {"$ref": "#/definitions/step"}
# What an editor's YAML reader makes of `${count}`, `0x10` in JSON, or an unquoted `text: 42`.
_SPELT_AS_TEXT = r"\$\{|^0[xXbB][0-9a-fA-F_]+$"


def plan_schema(operations: Mapping[str, Operation]) -> Schema:
    declared: dict[str, Operation | None] = {**actions(operations), **dict.fromkeys(BUILT_IN)}
    steps = {name: _action_schema(name, declared[name]) for name in sorted(declared)}
    plan = _as_written(json_schema(PlanKeys))
    plan["properties"]["steps"]["items"] = steps["repeat"]["properties"]["steps"]["items"] = _STEP
    plan["properties"]["$schema"] = {"type": "string"}
    step = {
        "type": "object",
        "required": ["action"],
        "properties": {"action": {"enum": list(steps)}},
        "allOf": [
            {
                "if": {"properties": {"action": {"const": name}}, "required": ["action"]},
                "then": schema,
            }
            for name, schema in steps.items()
        ],
    }
    dialect = "http://json-schema.org/draft-07/schema#"
    return {"$schema": dialect, "title": "hilgate test plan", **plan, "definitions": {"step": step}}


def _action_schema(action: str, operation: Operation | None) -> Schema:
    model = operation.arguments if operation else BUILT_IN[action]
    schema = _as_written(json_schema(model))
    description = (operation.description if operation else model.__doc__ or "").split("\n\n")[0]
    properties = {"action": {"const": action, "description": description}, **schema["properties"]}
    if routing := routing_keys(action, operation):
        for key in routing:
            text = "The device, by its name in the config." if key == "device" else "As device."
            properties[key] = {"type": ["string", "integer"], "description": text}
        if routing[-1] in schema.get("required", ()):
            schema["required"].remove(routing[-1])
            schema["anyOf"] = [{"required": [key]} for key in routing]
    return schema | {"properties": properties}


def _as_written(schema: Schema) -> Schema:
    """Widen each scalar to the other spellings that the loader converts."""
    for inner in (
        *schema.get("properties", {}).values(),
        *schema.get("anyOf", ()),
        *(schema.get(key) for key in ("items", "additionalProperties")),
    ):
        if isinstance(inner, dict):
            _as_written(inner)
    kinds: Any = schema.get("type", [])
    kinds = [kinds] if isinstance(kinds, str) else kinds
    if "enum" in schema:
        schema["anyOf"] = [{"enum": schema.pop("enum")}, {"type": "string", "pattern": r"\$\{"}]
        del schema["type"]
    elif "string" in kinds:
        schema["type"] = list(dict.fromkeys([*kinds, "number", "boolean"]))
    elif {"integer", "number", "boolean"} & {*kinds}:
        schema |= {"type": [*kinds, "string"], "pattern": _SPELT_AS_TEXT}
    return schema
