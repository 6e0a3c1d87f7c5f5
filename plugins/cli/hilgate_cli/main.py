"""The entry point. It imports nothing until it knows what is asked."""

from __future__ import annotations

import gc
import sys


def main() -> int:
    words = sys.argv[1:]
    if words in (["--version"], ["--help"], ["-h"]):
        from hilgate_cli.remembered import recall

        if answer := recall(words[0]):
            try:
                print(answer, flush=True)
                return 0
            except (OSError, UnicodeError):
                pass  # the ordinary path below knows how to end when output fails
    gc.disable()  # imports make many objects and little garbage
    try:
        from hilgate_cli.program import run

        return run(words)
    except KeyboardInterrupt:
        import signal

        from hilgate_cli.signals import die

        return die(signal.SIGINT)
