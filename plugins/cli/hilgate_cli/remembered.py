"""The text of `--help` and `--version`, kept so that showing it again loads no plugin.

Like bytecode, it is dropped when a file that it came from changes. It is only ever printed.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys

import platformdirs

FORMAT_VERSION = 1


def recall(option: str) -> str | None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError), open(_file(option)) as f:
        kept = json.load(f)
        same = kept["format"] == FORMAT_VERSION and kept["path"] == sys.path
        if same and all(_stamp(name) == stamp for name, stamp in kept["stamps"].items()):
            return str(kept["text"])
    return None


def remember(option: str, text: str) -> None:
    from pathlib import Path

    from hilgate_sdk import replace_file

    # Installing or removing a package changes the folder that holds it.
    modules = [vars(module).get("__file__") for module in list(sys.modules.values()) if module]
    stamps = {name: _stamp(name) for name in (*sys.path, *filter(None, modules))}
    kept = {"format": FORMAT_VERSION, "path": sys.path, "stamps": stamps, "text": text}
    with contextlib.suppress(OSError):
        file = Path(_file(option))
        file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(file, json.dumps(kept).encode())


def _file(option: str) -> str:
    folder = platformdirs.user_cache_dir("hilgate", appauthor=False)
    return os.path.join(folder, f"{option.lstrip('-')}.json")


def _stamp(name: str) -> list[int] | None:
    try:
        status = os.stat(name)
    except OSError:
        return None
    return [status.st_mtime_ns, status.st_size]
