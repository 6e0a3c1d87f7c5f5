"""Reading commands from a terminal, with history and completion where Python has readline."""

from __future__ import annotations

import contextlib
import glob
import os
import sys
from collections.abc import Sequence

from click.shell_completion import ShellComplete, split_arg_string

from hilgate_cli.commands import COMPLETE_VARIABLE, PROGRAM, Grammar
from hilgate_sdk import user_state_root

HISTORY_LINES = 1000

if sys.platform != "win32":  # its console keeps a history by itself
    import readline


class Prompt:
    def __init__(self, grammar: Grammar, own_words: Sequence[str]) -> None:
        self._completer = ShellComplete(grammar.root, {}, PROGRAM, COMPLETE_VARIABLE)
        self._own_words = own_words
        self._matches: list[str] = []
        self._history = user_state_root() / "history"
        if sys.platform != "win32":

            def complete(begun: str, index: int) -> str | None:
                if index == 0:
                    before = readline.get_line_buffer()[: readline.get_begidx()]
                    self._matches = self._complete(split_arg_string(before), begun)
                return self._matches[index] if index < len(self._matches) else None

            readline.set_completer(complete)
            readline.set_completer_delims(" \t")
            libedit = "libedit" in (readline.__doc__ or "")
            readline.parse_and_bind("bind ^I rl_complete" if libedit else "tab: complete")
            readline.set_history_length(HISTORY_LINES)
            with contextlib.suppress(OSError):
                readline.read_history_file(self._history)

    def read(self) -> str:
        try:
            line = input(f"{PROGRAM}> ")
        except EOFError:
            print()
            raise
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                self._history.parent.mkdir(parents=True, exist_ok=True)
                readline.write_history_file(self._history)
        return line

    def _complete(self, words: list[str], begun: str) -> list[str]:
        matches = (
            [] if words else [f"{word} " for word in self._own_words if word.startswith(begun)]
        )
        for item in self._completer.get_completions(words, begun):
            if item.type == "file":
                paths = sorted(glob.glob(glob.escape(begun) + "*"))
                matches += [path + (os.sep if os.path.isdir(path) else " ") for path in paths]
            else:
                matches.append(f"{item.value} ")
        return matches
