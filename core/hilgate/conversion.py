"""Strict conversion to a declared type: a value converts only where it has one reading."""

from __future__ import annotations

import functools
import json
import math
import re
import reprlib
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import attrs
import cattrs
from cattrs.errors import ClassValidationError, ForbiddenExtraKeysError
from cattrs.gen import make_dict_structure_fn

from hilgate.models import Invalid, KeyPath, Problem, suggest

T = TypeVar("T")
Hook = Callable[[Any, Any], Any]

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_converter = cattrs.Converter()


def convert(value: object, model: type[T]) -> T:
    try:
        return _converter.structure(value, model)
    except (cattrs.BaseValidationError, ValueError) as error:
        first, *others = _problems(error, ())
        raise Invalid(first.message, *first.path, others=others) from None


def _problems(error: BaseException, path: KeyPath) -> Iterator[Problem]:
    if isinstance(error, ClassValidationError):
        fields, rest = error.group_exceptions()
        for inner in rest:  # a misspelt key explains the missing one, so it comes first
            yield from _problems(inner, path)
        for inner, note in fields:
            yield from _problems(inner, (*path, note.name))
    elif isinstance(error, ForbiddenExtraKeysError):
        for key in sorted(map(str, error.extra_fields)):
            yield Problem((*path, key), f"unknown key; {suggest(key, attrs.fields_dict(error.cl))}")
    elif isinstance(error, Invalid):
        yield from (Problem((*path, *p.path), p.message) for p in error.problems)
    else:
        yield Problem(path, "is required" if isinstance(error, KeyError) else str(error))


def _wrong(value: object, wanted: str) -> Invalid:
    return Invalid(f"must be {wanted}, not {'empty' if value is None else reprlib.repr(value)}")


def _text(value: object, _type: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise _wrong(value, "a string")
    return str(value)


def _refuse_octal(value: object) -> None:
    if isinstance(value, str) and re.fullmatch(r"\s*[-+]?0+[1-9]\d*\s*", value):
        raise Invalid(f"{value} could be octal or decimal; drop the zero, or use 0x for hex")


def _integer(value: object, _type: object) -> int:
    _refuse_octal(value)
    if isinstance(value, str):
        try:
            return int(value, 0)
        except ValueError:
            pass
    elif type(value) is int or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise _wrong(value, "an integer")


def _number(value: object, _type: object) -> float:
    _refuse_octal(value)
    try:
        if isinstance(value, str | int | float) and not isinstance(value, bool):
            is_hex = isinstance(value, str) and "x" in value.lower()
            if math.isfinite(number := float(_integer(value, int) if is_hex else value)):
                return number
    except (ValueError, OverflowError):
        pass
    raise _wrong(value, "a finite number")


def _boolean(value: object, _type: object) -> bool:
    if not isinstance(value, bool | str) or str(value).lower() not in _TRUTH:
        raise _wrong(value, "true or false")
    return _TRUTH[str(value).lower()]


def _choice(value: object, literal: object) -> object:
    choices = {str(choice).lower(): choice for choice in get_args(literal)}
    if not isinstance(value, str | int | float) or str(value).lower() not in choices:
        raise _wrong(value, f"one of {', '.join(map(str, get_args(literal)))}")
    return choices[str(value).lower()]


def _container(value: object, shape: Any, wanted: str) -> Any:
    if isinstance(value, str):  # some agent hosts send arrays and objects as JSON text
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise _wrong(value, wanted) from None
    if not isinstance(value, shape):
        raise _wrong(value, wanted)
    return value


def _shape(declared: Any) -> Any:
    origin = get_origin(declared) or declared
    if attrs.has(origin) or origin in (dict, Mapping):
        return Mapping
    return list | tuple if origin in (list, tuple) else None


def _union(value: object, union: object) -> object:
    """The first member that takes the value, among those of the value's own shape."""
    if value is None and types.NoneType in get_args(union):
        return None
    members = [member for member in get_args(union) if member is not types.NoneType]
    if type(value) in members and not isinstance(value, str):
        return _converter.structure(value, type(value))
    shaped = [member for member in members if isinstance(value, _shape(member) or ())]
    *others, last = shaped or [member for member in members if not _shape(member)] or members
    for member in others:
        try:
            return _converter.structure(value, member)
        except (cattrs.BaseValidationError, ValueError):
            continue
    return _converter.structure(value, last)


def _model_hook(model: type) -> Hook:
    @functools.cache  # built on first use, so that a model may contain itself
    def build() -> Hook:
        return make_dict_structure_fn(model, _converter, _cattrs_forbid_extra_keys=True)

    return lambda value, _type: (
        value
        if isinstance(value, model)
        else build()(_container(value, Mapping, "a mapping"), model)
    )


def _items(pairs: Any, declared: Any) -> list[Any]:
    built, problems = [], list[Problem]()
    for key, item in pairs:
        try:
            built.append(_converter.structure(item, declared))
        except (cattrs.BaseValidationError, ValueError) as error:
            problems += _problems(error, (key,))
    if problems:
        raise Invalid(problems[0].message, *problems[0].path, others=problems[1:])
    return built


def _sequence(value: object, declared: Any) -> object:
    items = _container(value, list | tuple, "a list")
    return get_origin(declared)(_items(enumerate(items), get_args(declared)[0]))


def _mapping(value: object, declared: Any) -> object:
    items = _container(value, Mapping, "a mapping")
    keys, values = get_args(declared)
    names = _items(((key, key) for key in items), keys)
    return dict(zip(names, _items(items.items(), values), strict=True))


for _plain, _hook in ((str, _text), (int, _integer), (float, _number), (bool, _boolean)):
    _converter.register_structure_hook(_plain, _hook)
for _origins, _generic in (
    ((Literal,), _choice),
    ((Union, types.UnionType), _union),
    ((list, tuple), _sequence),
    ((dict, Mapping), _mapping),
):
    _converter.register_structure_hook_func(
        functools.partial(lambda origins, t: get_origin(t) in origins, _origins), _generic
    )
_converter.register_structure_hook_factory(attrs.has, _model_hook)
