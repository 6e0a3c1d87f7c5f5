"""Run this to rewrite docs/reference and docs/plan.schema.json from the declarations."""

from __future__ import annotations

import ast
import inspect
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, get_args, get_origin

import attrs

import hilgate_sdk
from hilgate_sdk import API_VERSION, Bench, ConfigFile, Driver, Operation, Plugins
from hilgate_sdk.schema import declared_fields, default_of, members

DOCS = Path(__file__).parents[2] / "docs"
NOTICE = "<!-- Written by plugins/develop/write_references.py. Edit the source, then run it. -->"
TYPE_NAMES = {str: "text", int: "integer", float: "number", bool: "boolean"}

# A name or a module is not stable until it is listed here.
STABLE_NAMES = {
    *("API_VERSION", "__version__", "Bench", "Plugins", "Result", "Progress", "Frontend"),
    *("HilError", "Misuse", "Unmet", "Declined", "LinkLost", "Expired", "Invalid"),
    *("Driver", "DeviceConfig", "Host", "Found", "effect", "reading", "field", "Deadline", "now"),
    *("Probe", "ProbeConfig", "Flashing", "Checksumming", "Debugging", "CoreState", "ResetMode"),
    *("FlashBank", "Region", "Segment", "INTERLOCK"),
    *("Stream", "StreamConfig", "Transport", "TransportConfig", "Bus", "Frame"),
    *("operation", "Operation", "NoArguments", "Uses", "Command", "Call", "Device", "Session"),
    *("Capture", "Journal", "Position", "Record", "Workspace", "Refused"),
}
STABLE_MODULES = {
    *("can", "can_adapters", "can_polled", "channels", "ports", "power", "processes", "schema"),
    *("sectors", "sessions", "stdio", "text", "usb"),
    *("conformance", "conformance.base", "conformance.bus", "conformance.probe"),
    "conformance.transport",
}
KERNEL_ONLY = {"Call.perform", "Call.note_effect", "Capture.start", "Capture.stop"}


def references() -> dict[Path, str]:
    plugins = Plugins()
    plugins.installed = [p for p in plugins.installed if p.distribution.name == "hilgate"]
    with Bench.open(plugins=plugins) as bench:
        plan_schema = bench.call("test_schema").require()["document"]
    plugins.backends()
    plugins.frontends()
    if problems := [f"{p.name}: {p.problem}" for p in plugins.installed if p.problem]:
        raise SystemExit(f"A reference would lack {'; '.join(problems)}")
    pages = {"operations": _operations(plugins), "settings": _settings(plugins), "sdk": _sdk()}
    return {
        DOCS / "reference" / f"{name}.md": "\n\n".join([NOTICE, *filter(None, blocks)]) + "\n"
        for name, blocks in pages.items()
    } | {DOCS / "plan.schema.json": json.dumps(plan_schema, indent=2) + "\n"}


def _prose(text: str | None) -> str:
    """A docstring on one line, with what Markdown would take for markup escaped."""
    parts = " ".join((text or "").split()).split("`")
    parts[::2] = [part.replace("<", "&lt;").replace("*", r"\*") for part in parts[::2]]
    return "`".join(parts)


def _code(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    text = "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in line)} |" for line in lines)
    return text if len(lines) > 2 else ""


class Fields:
    """Tables of declared fields. A class that fields hold is described once, by `shapes`."""

    def __init__(self) -> None:
        self._shapes: dict[type, str] = {}

    def table(self, fields: Iterable[attrs.Attribute[Any]]) -> str:
        return _table(["Key", "Type", "Default", "Meaning"], map(self._row, fields))

    def shapes(self) -> Iterator[str]:
        yield "## Nested values"
        done: set[type] = set()
        while left := [model for model in self._shapes if model not in done]:
            done.add(left[0])
            yield f"### {self._shapes[left[0]]}"
            yield self.table(declared_fields(left[0]).values())

    def _row(self, field: attrs.Attribute[Any]) -> list[str]:
        kind, default = self._type(field.type), default_of(field)
        numeric = set(members(field.type)) <= {int, float}
        for word, key in (("at least", "minimum"), ("at most", "maximum")):
            if (bound := field.metadata.get(key)) is not None:
                kind += f", {'' if numeric else 'length '}{word} {bound}"
        shown = "" if default is None else f"`{json.dumps(default)}`"
        meaning = _prose(field.metadata.get("doc"))
        return [
            f"`{field.name}`",
            kind,
            "required" if field.default is attrs.NOTHING else shown,
            f"{meaning} Editable." if field.metadata.get("editable") else meaning,
        ]

    def _type(self, declared: Any) -> str:
        if len(choices := members(declared)) > 1:
            return " or ".join(map(self._type, choices))
        origin, parameters = get_origin(choices[0]) or choices[0], get_args(choices[0])
        if origin is Literal:
            return _code(parameters)
        if origin in (list, tuple):
            return f"list of {self._type(parameters[0])}"
        if parameters:
            return f"map of {self._type(parameters[1])}"
        if not attrs.has(origin):
            return TYPE_NAMES.get(origin, "anything")
        if origin not in self._shapes:
            family = origin.__module__.split(".")[0].removeprefix("hilgate_")
            taken = origin.__name__ in self._shapes.values()
            self._shapes[origin] = f"{origin.__name__} of {family}" if taken else origin.__name__
        title = self._shapes[origin]
        return f"[{title}](#{title.lower().replace(' ', '-')})"


def _operations(plugins: Plugins) -> Iterator[str]:
    fields = Fields()
    yield "# Operations"
    yield (
        "`Bench.call` runs each of these by its name, and a tool has that name over MCP.\n"
        "A command spells the same keys as options, which its `--help` lists.\n"
        "In a plan step, `device` stands for the key that names the device."
    )
    for family in sorted(plugins.installed, key=lambda plugin: plugin.name):
        if family.role == "operations" and family.loaded:
            yield f"## {family.name}"
            for operation in family.loaded:
                yield f"### `{operation.name}`"
                yield from map(_prose, operation.description.split("\n\n"))
                yield "\n".join(f"- {fact}" for fact in _facts(operation))
                yield fields.table(declared_fields(operation.arguments).values())
    yield "## Front-ends"
    for frontend in plugins.frontends():
        yield f"### `hilgate {frontend.command.name}`"
        yield _prose(frontend.description)
        yield fields.table(declared_fields(frontend.arguments).values())
    yield from fields.shapes()


def _facts(operation: Operation) -> Iterator[str]:
    yield f"MCP tool: {'yes' if operation.tool else 'no'}"
    if command := operation.command:
        aliases = f", also spelt {_code(command.aliases)}" if command.aliases else ""
        yield f"Command: `{command.example}`{aliases}"
    if operation.action:
        yield f"Plan step: `{operation.action}`"
    if operation.hook:
        yield f"Run by a failed plan, to {operation.hook}"
    if uses := operation.uses:
        yield f"Device: `{uses.argument}`, of the kind {getattr(uses.interface, 'kind', 'any')}"
    always, *others = cases = list(map(set, _permissions(operation)))
    always = always.intersection(*others)
    if always:
        yield f"Needs: {_code(sorted(always))}"
    if sometimes := always.union(*cases) - always:
        yield f"Needs, with some arguments: {_code(sorted(sometimes))}"


def _permissions(operation: Operation) -> Iterator[Sequence[str]]:
    """What it needs by default, and with each other choice of one argument."""
    if not callable(operation.permissions):
        yield operation.permissions
        return
    fields = declared_fields(operation.arguments)
    defaults = {name: field.default for name, field in fields.items()}
    for name, field in fields.items():
        declared = members(field.type)[0]
        choices = get_args(declared) if get_origin(declared) is Literal else (True, False)
        for value in (field.default, *choices):
            yield operation.permissions(SimpleNamespace(**defaults | {name: value}))


def _settings(plugins: Plugins) -> Iterator[str]:
    fields = Fields()
    yield "# Settings"
    yield (
        "The keys of the [config](../configuration.md). Each device has `plugin`, which names\n"
        "its backend, and `permissions`. An agent with `allow_config_description_write` may\n"
        "change the keys that are marked editable."
    )
    yield "## The file"
    yield fields.table(declared_fields(ConfigFile).values())
    backends = dict(sorted(plugins.backends().items()))
    groups: dict[tuple[str, ...], list[attrs.Attribute[Any]]] = {}
    users: dict[str, tuple[attrs.Attribute[Any], list[str]]] = {}
    for name, backend in backends.items():
        for field in declared_fields(backend.config_class).values():
            users.setdefault(fields.table([field]), (field, []))[1].append(name)
    for field, names in users.values():
        groups.setdefault(tuple(names), []).append(field)
    kinds = sorted({backend.kind for backend in backends.values()})
    labels = {tuple(backends): "Every device"} | {
        tuple(n for n in backends if backends[n].kind == kind): f"Every device of the kind {kind}"
        for kind in kinds
    }
    yield "## Shared keys"
    for shared in sorted(groups, key=lambda names: (-len(names), names)):
        if len(shared) > 1:
            yield f"### {labels.get(shared) or _code(shared)}"
            yield fields.table(groups[shared])
    for kind in kinds:
        of_kind = {name: backend for name, backend in backends.items() if backend.kind == kind}
        yield f"## Backends of the kind {kind}"
        yield f"Permissions: {_code(next(iter(of_kind.values())).permissions)}."
        for name, backend in of_kind.items():
            yield f"### `{name}`"
            yield _prose((backend.__doc__ or "").split("\n\n")[0])
            yield fields.table(groups.get((name,), ())) or "It has only shared keys."
    yield from fields.shapes()


def _sdk() -> Iterator[str]:
    yield "# The SDK"
    yield (
        f"What a [plugin](../plugins.md) may import. The stable part keeps working for as long as\n"
        f"`API_VERSION` is {API_VERSION}: names and optional arguments may be added, and none is "
        "removed or changes\nits meaning. The rest serves the bundled plugins, and may change in "
        "any release."
    )
    names = sorted(hilgate_sdk.__all__, key=str.lower)
    yield "## Stable names of `hilgate_sdk`"
    stable = {name: getattr(hilgate_sdk, name) for name in names if name in STABLE_NAMES}
    own = {name: value for name, value in stable.items() if _is_defined_by_us(value)}
    yield f"Constants and type aliases: {_code(name for name in stable if name not in own)}."
    for value in own.values():
        [definition] = ast.parse(inspect.getsource(value)).body
        assert isinstance(definition, ast.ClassDef | ast.FunctionDef)
        yield f"### `{definition.name}`"
        yield from _described(definition)
    root = Path(hilgate_sdk.__file__).parent
    modules = {
        ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): file
        for file in root.rglob("*.py")
        if file != root / "__init__.py"
    }
    trees = {name: ast.parse(modules[name].read_bytes()) for name in sorted(modules)}
    yield "## Stable modules"
    for name in sorted(STABLE_MODULES):
        yield f"### `hilgate_sdk.{name}`"
        yield _summary(trees[name])
        yield _table(["Name", "Meaning"], map(_definition_row, _public(trees[name])))
    yield "## Not stable"
    yield f"In `hilgate_sdk`: {_code(name for name in names if name not in stable)}."
    others = [(f"`{n}`", _summary(tree)) for n, tree in trees.items() if n not in STABLE_MODULES]
    yield _table(["Module", "Holds"], others)


Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def _is_defined_by_us(value: object) -> bool:
    definition = inspect.isclass(value) or inspect.isfunction(value)
    return definition and value.__module__.startswith("hilgate.")


def _public(owner: ast.Module | ast.ClassDef) -> list[Definition]:
    prefix = getattr(owner, "name", "")
    return [
        node
        for node in owner.body
        if isinstance(node, Definition)
        and not node.name.startswith("_")
        and f"{prefix}.{node.name}" not in KERNEL_ONLY
    ]


def _summary(node: ast.Module | Definition) -> str:
    return _prose((ast.get_docstring(node) or "").split("\n\n")[0])


def _signature(node: Definition) -> str:
    """Without types, which an editor shows."""
    if isinstance(node, ast.ClassDef):
        return node.name
    if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
        return node.name
    node.args.args = [each for each in node.args.args if each.arg not in ("self", "cls")]
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{node.name}({ast.unparse(node.args)})"


def _definition_row(node: Definition) -> list[str]:
    marks = [ast.unparse(decorator) for decorator in node.decorator_list]
    rules = [f"`@{mark}`" for mark in marks if mark.startswith(("effect", "reading"))]
    abstract = ["**Abstract.**"] if "abstractmethod" in marks else []
    meaning = _summary(node) if isinstance(node, ast.ClassDef) else _prose(ast.get_docstring(node))
    return [f"`{_signature(node)}`", " ".join([*abstract, *rules, meaning]).strip()]


def _described(node: Definition) -> Iterator[str]:
    docstring = ast.get_docstring(node) or ""
    if not isinstance(node, ast.ClassDef):
        yield f"`{_signature(node)}`"
        for paragraph in docstring.split("\n\n"):
            is_list = "\n    " in paragraph
            yield f"```text\n{paragraph}\n```" if is_list else _prose(paragraph)
        return
    yield from map(_prose, docstring.split("\n\n"))
    value = getattr(hilgate_sdk, node.name)
    if bases := [base.__name__ for base in value.__bases__ if _is_defined_by_us(base)]:
        yield f"Extends {_code(bases)}."
    attributes = [ast.unparse(each.target) for each in node.body if isinstance(each, ast.AnnAssign)]
    if attributes and not issubclass(value, Driver):
        yield f"Fields: {_code(attributes)}."
    yield _table(["Member", "Meaning"], map(_definition_row, _public(node)))


if __name__ == "__main__":
    for path, content in references().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(content, "utf-8", newline="\n")
