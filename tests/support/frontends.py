"""`hilgate` with stand-in devices and operations of its own, to test the front-ends alone."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

import attrs

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])

from hilgate_cli.program import run
from hilgate_mcp import FRONTEND
from hilgate_sdk import (
    Command,
    Frontend,
    HilError,
    Misuse,
    Plugins,
    Result,
    Unmet,
    field,
    operation,
)
from hilgate_sdk.processes import Child
from support.standins import Rig

COMMAND = (sys.executable, __file__)


@attrs.frozen(kw_only=True)
class Watch:
    port_id: str = field("The port.")
    until: str | list[str] | None = field("What ends it.", None)
    max_bytes: int = field("How much.", 64)


@attrs.frozen(kw_only=True)
class Everything:
    images: list[str] = field("The images.", attrs.Factory(list), path=True)
    mode: Literal["run", "halt"] = field("How.", "run")
    words: int = field("How many.", 1, maximum=8)
    pause_s: float = field("How long.", 1.0)
    data: list[int] = field("Bytes.", attrs.Factory(list))
    halt: bool = field("Halt.", False)
    reset: bool = field("Reset.", False)
    values: dict[str, str] = field("Values.", attrs.Factory(dict))
    watch: Watch | None = field("What to watch.", None)


@operation(
    Everything,
    command=Command(
        "echo",
        "hilgate echo a.elf",
        positional=("images",),
        options={
            "--watch": "watch.port_id",
            "--until": "watch.until",
            "--set": "values",
            "--image": "images",
        },
        defaults={"reset": True},
        aliases=("say-back",),
    ),
)
def echo(call, arguments):
    """Give the arguments back. Nothing else happens."""
    return Result("Echoed.", got=attrs.asdict(arguments))


@attrs.frozen
class Ending:
    code: int = field("The exit code.")


@operation(Ending, command=Command("end with", "hilgate end with 3", positional=("code",)))
def end_with(call, arguments):
    """Fail."""
    family = {1: HilError, 2: Misuse, 3: Unmet}[arguments.code]
    raise family("made_up", "It said \x1b[2Jno.", ["It is a test: carry on."])


@operation(command=Command("hang", "hilgate hang"), reported=True)
def hang(call, _arguments):
    """Wait for a tool that never ends, whose process id is in the file `child`."""
    child = Child([sys.executable, "-c", "import time; time.sleep(300)"])
    call.workspace.write("child", str(child.process.pid).encode())
    child.output(call.deadline, "The tool")


@operation(command=Command("noisy", "hilgate noisy"))
def noisy(call, _arguments):
    """Misbehave on the standard streams, and return what JSON cannot carry."""
    print("from a library")
    os.write(1, b"from its C part\n")
    script = "import sys; print('from a child'); sys.exit(len(sys.stdin.read()))"
    child = subprocess.run([sys.executable, "-c", script], check=False)
    return Result("Noisy.", child_read=child.returncode, odd=[float("nan"), "\udcff"])


@operation(command=Command("busy", "hilgate busy"), effect="destructive")
def busy(call, _arguments):
    """Report progress in two phases, and leave the file `finished`."""
    for phase in ("Erasing [/x]", "Writing"):
        for done in (0, 50):
            call.progress(done, 100, phase)
            call.deadline.sleep(0.12)
    call.workspace.write("finished", b"")
    return Result("Finished.")


@attrs.frozen
class File:
    path: str = field("The file.", path=True)


@operation(File, command=Command("cat", "hilgate cat a.txt", positional=("path",)))
def cat(call, arguments):
    """Read a file of the project."""
    call.config  # noqa: B018
    return Result("Read.", document=call.workspace.read(arguments.path, 1000).decode())


@operation(tool=False, command=Command("widen", "hilgate widen"))
def widen(call, _arguments):
    """For the operator only."""
    call.workspace.write("widened", b"")
    return Result("Widened.")


@attrs.frozen
class Undeclarable:
    value: complex = field("No schema has this.")


@operation(Undeclarable)
def faulty(call, _arguments):
    """Its declaration is wrong."""


def _stream(bench, _arguments):
    bench.call("listen").require()
    while True:
        print("tick", flush=True)


class OwnPlugins(Plugins):
    """Nothing that is installed is loaded."""

    installed = ()

    def __init__(self):
        rig = Rig()
        rig.on["close port"] = lambda: Path("port-closed").touch()
        own = rig.plugins(echo, end_with, hang, noisy, busy, cat, widen, faulty)
        super().__init__(own._own_backends, own._own_operations)

    def frontends(self):
        return [FRONTEND, Frontend(Command("stream", "hilgate stream"), "Tick.", _stream)]


def start(*words, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *words], text=True, **{**pipes, **options})


def finish(*words, **options):
    options = {"input": "", "text": True, **options}
    return subprocess.run([*COMMAND, *words], capture_output=True, check=False, **options)


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:], OwnPlugins()))
