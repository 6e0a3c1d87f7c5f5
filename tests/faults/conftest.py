import contextlib
import json

import pytest

from support import staged


@pytest.fixture(scope="session")
def hilgate():
    """Runs one command in a process of its own, and returns its exit status and its result."""
    with contextlib.closing(staged.Staged()) as forker:

        def run(*words):
            done = forker.run([*words, "--json"])
            assert "Traceback" not in done.stderr, done.stderr
            return done.returncode, json.loads(done.stdout)["result"] if done.stdout else None

        yield run
