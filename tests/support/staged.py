"""`hilgate`, with one fault that strikes at a named stage of its work. No timing is involved."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import psutil

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))

from support import forked

VARIABLE = "STAGED_FAULT"
COMMAND = (sys.executable, "-I", __file__)
CAP_BYTES, CAP_CPU_S = 400 << 20, 10


class Staged(forked.Forker):
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._server = subprocess.Popen(COMMAND, **pipes)


@contextlib.contextmanager
def fault(kind, stage, witness, board_pid=None):
    """Arms what starts inside this. When it strikes, `witness` gets the pids of its children."""
    witness.unlink(missing_ok=True)
    os.environ[VARIABLE] = json.dumps([kind, stage, str(witness), board_pid])
    try:
        yield
    finally:
        del os.environ[VARIABLE]
    assert witness.exists(), f"the stage '{stage}' never came"


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def limit_files(size):
    """Stands in for a full disk: no file takes a byte past this size. None ends that."""
    most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.setrlimit(resource.RLIMIT_FSIZE, (most if size is None else size, most))


def _reached(stage, call=None):
    kind, wanted, witness, board_pid = json.loads(os.environ.get(VARIABLE, "[0, 0, 0, 0]"))
    if stage != wanted or os.path.exists(witness):
        return
    children = psutil.Process().children(recursive=True)
    Path(witness).write_text(json.dumps([child.pid for child in children]))
    if kind == "cap":
        used = psutil.Process().memory_info().vms
        resource.setrlimit(resource.RLIMIT_AS, (used + CAP_BYTES,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (CAP_CPU_S,) * 2)
    elif kind == "full disk":
        limit_files(0)
    elif kind in ("debugger", "board"):
        [pid] = [board_pid] if kind == "board" else [c.pid for c in children if _is_debugger(c)]
        os.kill(pid, signal.SIGKILL)
        while not is_gone(pid):
            os.sched_yield()
    else:
        if kind != "cancel":
            signal.raise_signal(getattr(signal, kind))
        assert call is None or call.root.deadline.cancel.wait(30)


def _is_debugger(process):
    return process.name() == "openocd"


def _around(owner, name, before=None, after=None):
    original = getattr(owner, name)

    def wrapper(*arguments, **named):
        if before:
            before(*arguments, **named)
        value = original(*arguments, **named)
        if after:
            after(*arguments, **named)
        return value

    setattr(owner, name, wrapper)


def _set_stages():
    from hilgate_sdk import Audit, Bench, Call

    def event(fields, name):
        return fields.get("action", name)

    def show_progress(call, *_arguments, **_named):
        _around(call, "progress", lambda done, _total, what: done and _reached(what, call))

    def intent(call, name, **fields):
        call.latest = event(fields, name)
        _reached(f"recorded {call.latest}", call)

    _around(Call, "__init__", after=show_progress)
    _around(Call, "audit", lambda c, name, **f: _reached(f"before {event(f, name)}", c), intent)
    _around(Call, "note_effect", after=lambda call, _: _reached(f"after {call.latest}", call))
    _around(Audit, "append", after=lambda _chain, name, **_: _reached(f"chained {name}"))
    _around(
        Path,
        "replace",
        lambda _draft, path: _reached(f"drafted {path.name}"),
        lambda _draft, path: _reached(f"replaced {path.name}"),
    )
    _around(Bench, "call", lambda *_, **__: _reached("start"))
    # The output of the command goes to a file too.
    _around(Bench, "call", after=lambda *_, **__: limit_files(None))


if __name__ == "__main__":
    _set_stages()
    if sys.argv[1:]:
        from hilgate_cli.main import main

        sys.exit(main())
    import hilgate_serial.transport  # noqa: F401

    forked._serve()
