import os
import shutil

import pytest


def need(program):
    """The path of a real tool. Without it the test is skipped, or fails when CI=true."""
    found = shutil.which(program, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {program}")
    return found
