"""Many commands on one bench, so that connections and leases stay open between them."""

from __future__ import annotations

import functools
import json
import re
import shlex
import signal
from collections.abc import Callable, Iterator
from typing import Any

from hilgate_cli import progress
from hilgate_cli.commands import PROGRAM, Request
from hilgate_cli.output import Output, envelope
from hilgate_cli.runner import Runner
from hilgate_sdk import Bench, HilError, Misuse, Operation, Probe, Result, __version__
from hilgate_sdk.stdio import bounded_lines, claim_stdin

MAX_LINE_BYTES = 1 << 20
QUIT = ("quit", "exit")
_BARE_JSON = re.compile(r"(call\s[^'\"{]*)(\{.*\})([^'\"}]*)", re.DOTALL)


def run_session(runner: Runner, options: Request, output: Output) -> int:
    """Returns the exit code of the first failure."""
    signals, first_failure = runner.signals, 0
    if output.as_json:
        lines = bounded_lines(claim_stdin(), MAX_LINE_BYTES)
        read_line: Callable[[], str] = functools.partial(_read_pipe, lines)
        output.record(_ready(runner.bench))
    else:
        from hilgate_cli.prompt import Prompt

        read_line = Prompt(runner.grammar, ("help", *QUIT)).read
        output.note(f"{PROGRAM} {__version__}. `help` lists the commands, and `quit` leaves.")
    while not output.failure:
        request, words = Request(timeout_s=options.timeout_s, wait_s=options.wait_s), []
        try:
            with signals.interruptible():
                line = read_line()
            words = split_line(line)
            result = _perform(runner, words, request, output)
        except EOFError:
            break
        except KeyboardInterrupt:
            if output.as_json or signals.received != signal.SIGINT:
                break
            signals.forget()  # at a prompt, Ctrl-C ends only the line or the command
            output.note("")
            continue
        except HilError as error:
            result = error.result()
        _report(output, request.command, result)
        first_failure = first_failure or (result.exit_code if result else 0)
        if _quits(words) or (first_failure and options.stop_on_error):
            break
    return first_failure


def _ready(bench: Bench) -> dict[str, Any]:
    record = {"ready": True, "version": __version__, "config": None, "backend": None}
    try:
        config = bench.source.current()
    except HilError as error:
        return record | {"error": error.summary}
    probes = (entry.plugin for entry in config.devices.values() if issubclass(entry.driver, Probe))
    return record | {"config": config.path, "backend": next(probes, None)}


def _read_pipe(lines: Iterator[bytes | None]) -> str:
    if (line := next(lines, b"")) == b"":
        raise EOFError
    if line is None:
        raise _unreadable(f"it is longer than {MAX_LINE_BYTES} bytes")
    try:
        return line.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise _unreadable("it is not UTF-8") from None


def _unreadable(reason: object) -> Misuse:
    hint = "Quote words as a shell does, or send them as a JSON array; nothing was done."
    return Misuse("invalid_usage", f"The line cannot be read: {reason}.", [hint])


def split_line(line: str) -> list[str]:
    line = line.strip().removeprefix(f"{PROGRAM} ")  # as pasted from an example
    try:
        if "\r" in line:  # or a comment would hide every command after it
            raise ValueError("it holds a lone CR, and lines must end with LF or CRLF")
        if line.startswith("["):
            words = json.loads(line)
            if not all(isinstance(word, str) for word in words):
                raise ValueError("an array holds only strings")
            return list(words)
        if line.startswith("#"):
            return []
        if bare := _BARE_JSON.fullmatch(line):
            return [*bare[1].split(), bare[2], *bare[3].split()]
        lexer = shlex.shlex(line, posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        lexer.escape = ""  # a backslash belongs to a Windows path or a pattern
        return list(lexer)
    except (ValueError, RecursionError) as error:
        raise _unreadable(error) from None


def _quits(words: list[str]) -> bool:
    return bool(words) and words[0] in QUIT


def _perform(runner: Runner, words: list[str], request: Request, output: Output) -> Result | None:
    if not words or _quits(words):
        request.command = words[0] if words else ""
        return None
    runner.parse(words, request)
    if isinstance(request.target, Result):
        return request.target
    if isinstance(request.target, Operation):
        showing = progress.as_records if output.as_json else progress.on_stderr
        return runner.call(request.target, request, lambda: showing(output))
    if request.target is None:
        raise Misuse("invalid_usage", "The line has no command.", ["`help` lists them."])
    summary = f"{request.command} streams, which a session cannot carry."
    raise Misuse("invalid_usage", summary, ["Run it as a command of its own."])


def _report(output: Output, command: str | None, result: Result | None) -> None:
    if output.as_json:
        code, error = (result.exit_code, result.summary) if result and not result.ok else (0, None)
        end = {"end": command or "", "ok": not code, "exit_code": code, "error": error}
        output.record(*([envelope(command, result)] if result else []), end)
    elif result:
        output.result(command, result)
