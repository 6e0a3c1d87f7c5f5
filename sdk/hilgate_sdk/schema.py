"""JSON Schema from declared fields: one form for files, and a shorter one for agent hosts."""

from __future__ import annotations

import json
import types
from collections.abc import Mapping
from typing import Any, Literal, Union, get_args, get_origin

import attrs

Schema = dict[str, Any]

_SCALARS: dict[Any, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}
_BOUNDS = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
}


def json_schema(model: Any) -> Schema:
    """For editors and validators: with defaults and bounds, and closed to unknown keys."""
    return _schema(model, False, ())


def tool_schema(model: type) -> Schema:
    """For agent hosts, some of which drop `default` and `maximum`: descriptions state those."""
    return _schema(model, True, ())


def declared_fields(model: type) -> dict[str, attrs.Attribute[Any]]:
    """A class's fields by name, with their annotations resolved to types."""
    return {field.name: field for field in attrs.fields(attrs.resolve_types(model)) if field.init}


def members(declared: Any) -> list[Any]:
    """The types that a field takes, other than None."""
    union = get_args(declared) if get_origin(declared) in (Union, types.UnionType) else [declared]
    return [member for member in union if member is not types.NoneType]


def default_of(field: attrs.Attribute[Any]) -> Any:
    """The field's default as JSON, or None if it has none worth showing."""
    value = field.default
    if isinstance(value, tuple) and all(type(item) in _SCALARS for item in value):
        return list(value) or None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if type(value) in _SCALARS and value != "" else None


def _schema(declared: Any, tool: bool, within: tuple[type, ...]) -> Schema:
    choices = members(declared)
    if float in choices and int in choices:
        choices.remove(int)
    if len(choices) > 1:
        return _either([_schema(choice, tool, within) for choice in choices])
    declared = choices[0]
    origin, parameters = get_origin(declared) or declared, get_args(declared)
    if origin in _SCALARS:
        return {"type": _SCALARS[origin]}
    if origin is Literal:
        return {"type": _types([_SCALARS[type(p)] for p in parameters]), "enum": list(parameters)}
    if origin in (list, tuple):
        return {"type": "array", "items": _schema(parameters[0], tool, within)}
    if origin in (dict, Mapping):
        values = _schema(parameters[1], tool, within)
        loose = parameters[1] in (Any, object)
        return {"type": "object"} | ({} if loose else {"additionalProperties": values})
    if attrs.has(origin):
        return {"type": "object"} if origin in within else _object(origin, tool, (*within, origin))
    if origin in (Any, object):  # a host would guess a missing type
        return {"type": ["string", "number", "boolean", "object", "null"]} if tool else {}
    raise TypeError(f"{declared} has no JSON Schema")


def _types(names: list[str]) -> str | list[str]:
    distinct = list(dict.fromkeys(names))
    return distinct if len(distinct) > 1 else distinct[0]


def _either(schemas: list[Schema]) -> Schema:
    """One schema with several types, where each keyword still speaks of just one of them."""
    names = [schema.get("type") for schema in schemas]
    plain = [name for name in names if isinstance(name, str)]
    if len(set(plain)) < len(names) or any("enum" in schema for schema in schemas):
        return {"anyOf": schemas}
    return {key: value for schema in schemas for key, value in schema.items()} | {"type": plain}


def _object(model: type, tool: bool, within: tuple[type, ...]) -> Schema:
    fields = declared_fields(model)
    properties = {name: _property(field, tool, within) for name, field in fields.items()}
    schema: Schema = {"type": "object", "properties": properties}
    if required := [name for name, field in fields.items() if field.default is attrs.NOTHING]:
        schema["required"] = required
    return schema if tool else schema | {"additionalProperties": False}


def _property(field: attrs.Attribute[Any], tool: bool, within: tuple[type, ...]) -> Schema:
    schema = _schema(field.type, tool, within)
    words, default = [field.metadata.get("doc")], default_of(field)
    bounds = field.metadata.get("minimum"), field.metadata.get("maximum")
    if tool:
        if default is not None and default is not False:
            words.append(f"Default {default if isinstance(default, str) else json.dumps(default)}.")
        # A bare number after a text or a list would be taken for its value, not its length.
        if (most := bounds[1]) is not None and set(members(field.type)) <= {int, float}:
            words.append(f"{bounds[0]:.12g} to {most:.12g}." if bounds[0] else f"Max {most:.12g}.")
    else:
        names = schema.get("type", [])
        for name in [names] if isinstance(names, str) else names:
            keywords = zip(_BOUNDS.get(name, ()), bounds, strict=False)
            schema |= {keyword: bound for keyword, bound in keywords if bound is not None}
        if default is not None:
            schema["default"] = default
    if description := " ".join(filter(None, words)):
        schema["description"] = description
    return schema
