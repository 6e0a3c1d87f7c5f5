import os
import re
from pathlib import Path

from ruamel.yaml import YAML

from support.environments import Environment
from support.project import REPOSITORY
from support.tools import need

PAGE = REPOSITORY / "docs" / "plugins.md"


def test_every_example_works_in_the_order_of_the_page(project, tmp_path, tag):
    environment = Environment(tmp_path / "environment")
    scripts = Path(environment.python).parent
    (scripts / "hilgate").write_text(f'#!/bin/sh\nexec {" ".join(environment.hilgate)} "$@"\n')
    (scripts / "hilgate").chmod(0o755)
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}  # pip reads the 0 as "none"
    variables = {"PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}", **offline}
    output = ""
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", PAGE.read_text(), re.M | re.S):
        if language == "sh":
            output += environment.succeed(need("sh"), "-ec", text, env=variables)
        elif text.startswith("# "):
            project.write(text.splitlines()[0][2:], text)
        else:
            devices = YAML(typ="safe").load(text)["devices"]
            devices["lamp"]["number"] = int(tag[:8], 16) + 1
            project.configure(devices)
    assert re.search(r"ok +backend +acme +uart +hilgate-acme 0.1.0", output)
    switches = [record for record in project.audit().records() if record.get("action") == "switch"]
    assert [record["arguments"] for record in switches] == [[True], [False], [True], [True]]
