"""Many runs of `hilgate`, each a process of its own, forked from one that has done the imports."""

import json
import os
import signal
import subprocess
import sys
import tempfile

PATIENCE_S = 60


class Forker:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._server = subprocess.Popen([sys.executable, "-I", __file__], **pipes)

    def run(self, words):
        """As `hilgate WORDS` with no input, in the current folder and environment."""
        with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as errors:
            order = [words, os.getcwd(), dict(os.environ), out.name, errors.name]
            print(json.dumps(order), file=self._server.stdin, flush=True)
            code = int(self._server.stdout.readline())
            return subprocess.CompletedProcess(words, code, out.read(), errors.read())

    def close(self):
        self._server.communicate()


def _serve():
    import gc

    import filelock  # noqa: F401

    import hilgate_cli.program  # noqa: F401
    from hilgate_cli.main import main
    from hilgate_sdk import ConfigFile, Plugins, read_document, structure

    plugins = Plugins()
    for plugin in plugins.installed:
        plugins.load(plugin)
    structure(read_document(b"{version: 1, workspace_root: /}").data, ConfigFile)
    gc.freeze()
    for line in sys.stdin:
        words, folder, environment, *files = json.loads(line)
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        for descriptor, name in enumerate((os.devnull, *files)):
            os.dup2(os.open(name, os.O_RDWR), descriptor)
        signal.alarm(PATIENCE_S)  # a command that never ends fails its own test and no other
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        sys.argv = [os.path.join(os.path.dirname(sys.executable), "hilgate"), *words]
        sys.exit(main())


if __name__ == "__main__":
    _serve()
