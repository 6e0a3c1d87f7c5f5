"""Declared fields as command-line parameters, and typed words back into arguments."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import attrs
import click
from click.shell_completion import CompletionItem

from hilgate_sdk import Bench, Command, HilError, Uses
from hilgate_sdk.schema import declared_fields, default_of, members


@attrs.frozen
class Target:
    """The field that a parameter fills. The kernel converts its words, as it does a plan's."""

    key: str  # dotted, for a field of a field
    field: attrs.Attribute[Any]

    def takes(self, *origins: object) -> bool:
        return any((get_origin(each) or each) in origins for each in members(self.field.type))

    @property
    def is_flag(self) -> bool:
        return members(self.field.type) == [bool]

    @property
    def is_list(self) -> bool:
        return self.takes(list, tuple)

    @property
    def is_mapping(self) -> bool:
        return self.takes(dict, Mapping)

    @property
    def is_path(self) -> bool:
        return bool(self.field.metadata.get("path"))

    @property
    def choices(self) -> list[str]:
        kinds = members(self.field.type)
        kinds += [get_args(each)[0] for each in kinds if get_origin(each) in (list, tuple)]
        literals = [each for each in kinds if get_origin(each) is Literal]
        return [str(choice) for literal in literals for choice in get_args(literal)]

    @property
    def metavar(self) -> str:
        if self.is_mapping:
            return "KEY=VALUE"
        if self.choices:
            return "|".join(self.choices)
        if self.is_path:
            return "PATH"
        if all(map(attrs.has, members(self.field.type))):
            return "JSON"
        if self.key.endswith("_id"):
            return "NAME" if not self.takes(int) else "ID"
        return "N" if self.takes(int, float) and not self.takes(str) else "TEXT"


class Parameters:
    def __init__(self, bench: Bench, model: type, command: Command, uses: Uses | None) -> None:
        self._bench, self._model, self._command, self._uses = bench, model, command, uses
        self._targets: dict[click.Parameter, Target] = {}
        self.positional_help: list[tuple[str, str]] = []
        spellings: dict[str, list[str]] = {}
        for option, key in command.options.items():
            spellings.setdefault(key, []).append(option)
        for key in _other_keys(model, {*command.positional, *spellings}):
            spellings[key] = ["--" + key.replace("_", "-").replace(".", "-")]
        for key in command.positional:
            self._add_positional(self._target(key), alone=key not in spellings)
        for key, options in spellings.items():
            self._add_option(self._target(key), options)

    @property
    def declared(self) -> list[click.Parameter]:
        return list(self._targets)

    def arguments(self, parsed: Mapping[str, Any]) -> dict[str, Any]:
        given: dict[str, list[Any]] = {}
        targets = {}
        for parameter, target in self._targets.items():
            if (value := parsed[str(parameter.name)]) not in (None, ()):
                given.setdefault(target.key, []).extend(value if type(value) is tuple else [value])
                targets[target.key] = parameter, target
        values = {key: self._value(*targets[key], words) for key, words in given.items()}
        arguments: dict[str, Any] = {}
        for key, value in (*copy.deepcopy(dict(self._command.defaults)).items(), *values.items()):
            *parents, name = key.split(".")
            functools.reduce(lambda at, p: at.setdefault(p, {}), parents, arguments)[name] = value
        return arguments

    def _value(self, parameter: click.Parameter, target: Target, words: Sequence[Any]) -> Any:
        if target.is_mapping:
            pairs = {
                key: value for key, equals, value in (w.partition("=") for w in words) if equals
            }
            if len(pairs) < len(words):
                raise click.BadParameter("it takes KEY=VALUE, and each key once.", param=parameter)
            return pairs
        if target.is_path:
            words = [self._from_here(word) for word in words]
        if target.is_list:
            return words[0] if len(words) == 1 and target.takes(str, int) else list(words)
        if len(words) > 1:  # keeping only the last could drop an expectation
            raise click.BadParameter("it is given more than once.", param=parameter)
        return words[0]

    def _from_here(self, name: str) -> str:
        """Operations take paths from the workspace's root, and users from where they stand."""
        here, root = Path.cwd().resolve(), self._bench.workspace.root
        if here == root or not here.is_relative_to(root) or name in ("", "-"):
            return name
        return os.path.join(here.relative_to(root), name)

    def _target(self, key: str) -> Target:
        *parents, name = key.split(".")
        model = self._model
        for parent in parents:
            model = _nested(declared_fields(model)[parent])
        return Target(key, declared_fields(model)[name])

    def _required(self, target: Target) -> bool:
        has_default = target.field.default is not attrs.NOTHING
        return not (has_default or "." in target.key or target.key in self._command.defaults)

    def _default(self, target: Target) -> Any:
        return self._command.defaults.get(target.key, default_of(target.field))

    def _help(self, target: Target) -> str:
        default, doc = self._default(target), target.field.metadata.get("doc", "")
        if default is None or default is False:
            return str(doc)
        shown = " ".join(map(str, default)) if isinstance(default, list) else default
        return f"{doc} [default: {'on' if default is True else shown}]"

    def _add_positional(self, target: Target, alone: bool) -> None:
        many, required = target.is_list or target.is_mapping, alone and self._required(target)
        name = target.field.name.removesuffix("s") if many else target.field.name
        name = name.removesuffix("_path").removesuffix("_id").upper()
        name = "KEY=VALUE" if target.is_mapping else name
        argument = click.Argument(
            [f"field_{len(self._targets)}"],
            nargs=-1 if many else 1,
            required=required,
            metavar=(name if required else f"[{name}]") + ("..." if many else ""),
            shell_complete=functools.partial(self._complete, target),
        )
        self._targets[argument] = target
        choices = f" One of {', '.join(target.choices)}." if target.choices else ""
        self.positional_help.append((name, self._help(target) + choices))

    def _add_option(self, target: Target, options: Sequence[str]) -> None:
        name = f"field_{len(self._targets)}"
        if target.is_flag:
            if self._default(target) is not False:
                options = [f"{o}/--no-{o[2:]}" if o.startswith("--") else o for o in options]
            option = click.Option([*options, name], is_flag=True, default=None)
        else:
            option = click.Option(
                [*options, name],
                multiple=True,
                required=self._required(target) and target.key not in self._command.positional,
                metavar=target.metavar,
                shell_complete=functools.partial(self._complete, target),
            )
        option.help = self._help(target)
        if target.is_list or target.is_mapping:
            option.help += " Repeat it for more."
        self._targets[option] = target

    def _complete(
        self, target: Target, _context: object, _parameter: object, begun: str
    ) -> list[CompletionItem]:
        if target.is_path:
            return [CompletionItem(begun, type="file")]
        names = target.choices
        if self._uses and target.key == self._uses.argument:
            with contextlib.suppress(HilError):
                entries = self._bench.source.usable().devices.values()
                names = [e.name for e in entries if issubclass(e.driver, self._uses.interface)]
        return [CompletionItem(name) for name in names if name.startswith(begun)]


def _nested(field: attrs.Attribute[Any]) -> type:
    model: type = next(filter(attrs.has, members(field.type)))
    return model


def _other_keys(model: type, spelt: set[str], prefix: str = "") -> Iterator[str]:
    for name, field in declared_fields(model).items():
        key = prefix + name
        if any(other.startswith(f"{key}.") for other in spelt):
            yield from _other_keys(_nested(field), spelt, f"{key}.")
        elif key not in spelt:
            yield key
