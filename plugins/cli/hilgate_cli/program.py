"""One run of the program, from its words to its exit code."""

from __future__ import annotations

import gc
import itertools
import os
import signal
import sys
from collections.abc import Sequence

from hilgate_cli import progress
from hilgate_cli.commands import COMPLETE_VARIABLE, PROGRAM, Grammar, Request
from hilgate_cli.output import Output
from hilgate_cli.runner import Runner, failure
from hilgate_cli.signals import Signals, die
from hilgate_sdk import Bench, Frontend, HilError, Misuse, Operation, Plugins, Result

SIGPIPE = getattr(signal, "SIGPIPE", 13)


def run(words: Sequence[str], plugins: Plugins | None = None) -> int:
    _fill_closed_streams()
    signals, request = Signals(), Request()
    seems_json = "--json" in itertools.takewhile("--".__ne__, words)
    try:
        bench = Bench.open(plugins=plugins)
    except Exception as error:  # such as a current folder that is gone
        return _report(Output(seems_json), signals, request, failure(error))
    with bench:
        runner = Runner(bench, Grammar(bench), signals)
        if instruction := os.environ.get(COMPLETE_VARIABLE):
            from click.shell_completion import shell_complete

            return shell_complete(runner.grammar.root, {}, PROGRAM, COMPLETE_VARIABLE, instruction)
        runner.parse(words, request)
        gc.freeze()
        gc.set_threshold(50_000)  # at the usual 700, collecting doubles the time to read an SVD
        gc.enable()
        output = Output(request.json or (seems_json and isinstance(request.target, Result)))
        code = _carry_out(runner, request, output)
    if words in (["--version"], ["--help"], ["-h"]):
        _remember(words[0], request, bench)
    if signals.received:
        die(signals.received)
    if isinstance(output.failure, BrokenPipeError):
        die(SIGPIPE)
    if output.failure:
        output.note(f"{PROGRAM}: the output was not written: {output.failure}")
    return code or (HilError.exit_code if output.failure else 0)


def _fill_closed_streams() -> None:
    """After `>&-` the next file to open, which may be a port, would get all that is printed."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _carry_out(runner: Runner, request: Request, output: Output) -> int:
    target = request.target
    if isinstance(target, Operation):
        target = runner.call(target, request, lambda: progress.on_stderr(output))
    elif isinstance(target, Frontend):
        try:
            ended = runner.serve(target, request)
        except BrokenPipeError as error:
            output.failure = error
            return 0
        if isinstance(ended, int) and not output.as_json:
            return ended
        target = _stream_end(ended) if isinstance(ended, int) else ended
    elif target is None:
        if output.as_json or sys.stdin.isatty():
            from hilgate_cli.session import run_session

            return run_session(runner, request, output)
        hints = [f"See `{PROGRAM} --help`.", "For a session on a pipe, add --json."]
        target = Misuse("invalid_usage", "No command was given.", hints).result()
    return _report(output, runner.signals, request, target)


def _stream_end(code: int) -> Result:
    summary, hint = f"The stream ended with code {code}.", "Standard error says why."
    result = HilError("stream_failed", summary, [hint]).result() if code else Result(summary)
    result.exit_code = code
    return result


def _report(output: Output, signals: Signals, request: Request, result: Result) -> int:
    if signals.received and output.as_json:
        result.exit_code = 128 + signals.received  # as a shell will report it
    output.result(request.command, result)
    return result.exit_code


def _remember(option: str, request: Request, bench: Bench) -> None:
    from hilgate_cli.remembered import remember

    # A plugin that is broken now could be mended with no change to a file that was loaded.
    whole = option == "--version" or not any(p.problem for p in bench.plugins.installed)
    if whole and isinstance(request.target, Result) and request.target.ok:
        remember(option, request.target["document"])
