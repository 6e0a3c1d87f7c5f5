"""An agent host's own settings file, of which hilgate changes a few keys and nothing else."""

from __future__ import annotations

import codecs
import difflib
import os
import re
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from hilgate_agents import jsonc
from hilgate_sdk import HilError, replace_file

MAX_BYTES = 64 << 20
Table = MutableMapping[str, Any]


class SettingsFile:
    """Change `data`, then `save`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_toml = path.suffix == ".toml"
        self._stored = self._read()
        try:
            self._text = self._stored.decode("utf-8-sig")
            if not self._is_toml and not self._text.strip():
                self._text = "{}\n"
            self.data: Table = (tomlkit.parse if self._is_toml else jsonc.loads)(self._text)
        except (ValueError, TOMLKitError, RecursionError) as error:
            raise self.unusable(f"it does not parse ({error})") from None
        if not isinstance(self.data, dict):
            raise self.unusable("it holds no object")

    def _read(self) -> bytes:
        try:
            size = self.path.stat().st_size
        except FileNotFoundError:
            return b""
        if size > MAX_BYTES or not self.path.is_file():
            raise self.unusable(f"it is no ordinary file of at most {MAX_BYTES >> 20} MiB")
        return self.path.read_bytes()

    def unusable(self, reason: str) -> HilError:
        summary = f"{self.path} was left untouched: {reason}."
        hint = "Correct the file, then repeat this."
        return HilError("agent_config_invalid", summary, [hint], path=str(self.path))

    def find(self, *keys: str) -> Any:
        """The value under these keys, or None."""
        value: Any = self.data
        for key in keys:
            value = value.get(key) if isinstance(value, MutableMapping) else None
        return value

    def table(self, *keys: str) -> Table:
        """The table under these keys, which is added if it is missing."""
        table = self.data
        for key in keys:
            if table.get(key) is None:
                table[key] = {}
            if not isinstance(table := table[key], MutableMapping):
                raise self.unusable(f"its {key} is no table")
        return table

    def save(self) -> bool:
        """Returns whether anything had changed."""
        text = self._as_toml() if self._is_toml else jsonc.patched(self._text, self.data)
        if text == self._text:
            return False
        target = self.path.resolve()
        if target.exists() and not os.access(target, os.W_OK):
            raise self.unusable("it is read-only")
        if self._read() != self._stored:
            summary = f"{self.path} was left untouched: its agent wrote to it meanwhile."
            raise HilError("resource_busy", summary, ["Repeat this."])
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch(0o600)  # hosts keep credentials in these files
        mark = codecs.BOM_UTF8 if self._stored.startswith(codecs.BOM_UTF8) else b""
        replace_file(target, mark + text.encode(), durable=True)
        return True

    def _as_toml(self) -> str:
        text = tomlkit.dumps(self.data)
        if "\r\n" in self._text and "\n" not in self._text.replace("\r\n", ""):
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        try:
            if tomlkit.parse(text).unwrap() == tomlkit.item(self.data).unwrap():
                return text
        except TOMLKitError:
            pass
        raise self.unusable("the layout of its tables cannot be edited safely")

    def add(self, section: str, key: str, entry: dict[str, Any]) -> None:
        value: Any = entry
        if self._is_toml and re.search(rf"(?m)^\s*{section}\s*\.", self._text):
            # Among dotted keys, a [header] would capture the keys that follow it.
            value = tomlkit.inline_table()
            value.update(entry)
        self.table(section)[key] = value

    def remove(self, section: str, key: str) -> None:
        """tomlkit counts the comments after a table as part of it, so those are put back."""
        table = self.table(section)
        if not self._is_toml:
            del table[key]
            return
        before = tomlkit.dumps(self.data).splitlines(keepends=True)
        del table[key]
        after = tomlkit.dumps(self.data).splitlines(keepends=True)
        lines = []
        for change, start, end, new_start, new_end in difflib.SequenceMatcher(
            None, before, after, autojunk=False
        ).get_opcodes():
            if change != "equal":
                lines += [line for line in before[start:end] if line.lstrip().startswith("#")]
            lines += after[new_start:new_end]
        self.data = tomlkit.parse("".join(lines))
