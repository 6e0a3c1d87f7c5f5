"""Changing the config file: whole or not at all, with its comments, and one writer at a time."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hilgate_sdk import (
    Audit,
    Call,
    HilError,
    parse_config,
    read_document,
    replace_file,
    unique_name,
)

Key = tuple[str, ...]
Changes = Mapping[Key, Any]  # None removes a key

HEADER = """\
# hilgate's config for one project. It lives outside the workspace, so that an agent cannot edit it.
# A permission that is absent is denied. `hilgate doctor` checks this file against the bench.
"""


def config_path(call: Call) -> Path:
    if call.bench.source.path is None:
        summary = "This bench was configured by its program, and has no file to change."
        raise HilError("not_supported", summary, ["Change the program's settings."])
    return call.bench.source.path


@contextlib.contextmanager
def writer(call: Call) -> Iterator[None]:
    """Decide and write inside this, or a revocation made in between could be overwritten."""
    from filelock import FileLock

    path = config_path(call)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path.resolve()}.lock"):
        yield


def written(call: Call) -> dict[str, Any]:
    """The config's keys as they stand in the file. Raises if it is missing or broken."""
    call.config  # noqa: B018
    data = read_document(config_path(call).read_bytes()).data
    return {**data, "devices": data.get("devices") or {}}


def refuse_in_open_run(call: Call) -> None:
    if busy := [name for name, purpose in call.held().items() if purpose]:
        summary = f"The config stays as it is while {', '.join(busy)} is in a run or a session."
        raise HilError("config_write_in_open_run", summary, ["Stop those, then repeat this."])


def create(call: Call, keys: Mapping[str, Any], header: str = "") -> None:
    root = call.workspace.root
    if config_path(call).resolve().is_relative_to(root):
        summary = f"{root} is no project: it contains the folder where configs are kept."
        hint = "Start hilgate, or the agent that starts it, in the firmware project's folder."
        raise HilError("config_invalid", summary, [hint])
    content = {"version": 1, "workspace_root": str(root), **keys}
    _store(call, (HEADER + header).encode() + _dump(_node(content)), ["*"], narrows=False)


def change(call: Call, changes: Changes, *, narrows: bool = False) -> None:
    """`narrows` says that it only takes permissions away, which not even a quarantine blocks."""
    if not changes:
        return
    source = config_path(call).read_bytes()
    tree, expected = _yaml().load(io.BytesIO(source)), _as_text(read_document(source).data)
    for key, value in changes.items():
        _put(tree, key, None if value is None else _node(value))
        _put(expected, key, _as_text(value))
    edited = _dump(tree)
    if read_document(edited).data != expected:
        summary = "The config shares these keys through YAML anchors, so others would change too."
        raise HilError("config_invalid", summary, ["Ask the operator to edit the file by hand."])
    if b"\r\n" in source:
        edited = re.sub(rb"\r?\n", b"\r\n", edited)
    _store(call, edited, [".".join(key) for key in changes], narrows)


def _store(call: Call, content: bytes, keys: list[str], narrows: bool) -> None:
    path = config_path(call)
    chain = Audit(parse_config(content, path, call.bench.plugins).state_dir)
    with contextlib.suppress(HilError) if narrows else contextlib.nullcontext():
        digest = hashlib.sha256(content).hexdigest()
        chain.append("config", durable=True, operation=call.name, keys=keys, sha256=digest)
    replace_file(path.resolve(), content, durable=True)


def set_aside(call: Call) -> Path:
    """Keep a copy of a config that is about to be replaced."""
    path = config_path(call)
    return Path(shutil.copy2(path, path.with_name(unique_name(path.name))))


def _put(tree: Any, key: Key, value: Any) -> None:
    for name in key[:-1]:
        inner = tree.get(name)
        anchor = getattr(inner, "anchor", None)
        if inner is None or (anchor and anchor.value):  # other entries may refer to this node
            inner = tree[name] = dict(inner or {})
        tree = inner
    if value is None:
        tree.pop(key[-1], None)
    else:
        tree[key[-1]] = value


def _as_text(value: Any) -> Any:
    """A copy, as `read_document` would give it."""
    if isinstance(value, Mapping):
        return {str(key): _as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _node(value: Any) -> Any:
    """Quotes text that a YAML reader could take for something else, such as a serial number."""
    from ruamel.yaml.scalarstring import DoubleQuotedScalarString

    if isinstance(value, Mapping):
        return {str(key): _node(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_node(item) for item in value]
    if isinstance(value, str):
        is_word = re.fullmatch(r"(?i)(?!(y|n|yes|no|on|off|true|false|null)$)[a-z/][\w/.-]*", value)
        return value if is_word else DoubleQuotedScalarString(value)
    return _as_text(value)


def _yaml() -> Any:
    """A round-trip reader and writer that leaves every plain scalar as it was typed."""
    from ruamel.yaml import YAML
    from ruamel.yaml.resolver import VersionedResolver

    class Untyped(VersionedResolver):
        def add_version_implicit_resolver(self, version: Any, tag: Any, *rest: Any) -> None:
            if tag.endswith((":null", ":merge")):
                super().add_version_implicit_resolver(version, tag, *rest)

    yaml = YAML()
    yaml.Resolver, yaml.preserve_quotes, yaml.width = Untyped, True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _dump(tree: Any) -> bytes:
    output = io.BytesIO()
    _yaml().dump(tree, output)
    return output.getvalue()
