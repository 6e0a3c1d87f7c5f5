"""A script that forks users of stand-in boards. As root, it gives them user ids of their own.

It drops the id after the imports, as those users may be unable to read this Python.
"""

import json
import os
import sys
import threading
import time
import traceback
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))

from hilgate import Bench, leases
from support.project import Project
from support.standins import Rig, devices, scripted

PROCESSES, BOARDS, ROUNDS = 16, 4, 3
USER_IDS = (61001, 61002)


def become(common, user):
    if os.getuid() == 0:
        os.setgroups([])
        os.setgid(USER_IDS[user])
        os.setuid(USER_IDS[user])
    os.umask(0o077)
    os.environ["HOME"] = str(common / f"home-{user}")
    return Project(common / f"home-{user}" / "firmware")


def boards_that_notice_two_holders(common):
    def pair(call):
        reservation = call.reserve(wanted, "a pair")
        for name in wanted:
            call.run("reset", {"device": name})
        reservation.release()

    wanted = []
    plugins = Rig().plugins(scripted(pair))
    probe = plugins.backend("probe")

    def reset(self, _mode):
        time.sleep(0.002)
        with (common / f"{self.config.serial}.log").open("a") as log:
            print(os.getpid(), file=log)

    probe.open = lambda self: (common / f"{self.config.serial}.open").mkdir()
    probe.close = lambda self: (common / f"{self.config.serial}.open").rmdir()
    probe.reset = reset
    return plugins, wanted


def contend(common, plugins, wanted, number):
    project, results, resets = become(common, number % 2), [], 0
    entry = {"plugin": "probe", "permissions": {"allow_reset": True}}
    entries = {f"dut{n}": entry | {"serial": f"board-{n}"} for n in range(BOARDS)}
    config = {"version": 1, "workspace_root": str(project.root), "devices": entries}
    with Bench.open(config, plugins=plugins) as bench:
        for turn in range(ROUNDS):
            one, other = (f"dut{(number // 2 + turn + n) % BOARDS}" for n in range(2))
            wanted[:] = [other, one] if number % 3 else [one, other]
            results.append(bench.call("reset", {"device": one}, wait_s=120))
            results.append(bench.call("script", wait_s=120))
            resets += 3
    failures = [result.summary for result in results if not result.ok]
    return {"uid": os.getuid(), "failures": failures, "resets": resets}


def read_only(common, rig, plugins, user):
    project = become(common, user) if user is not None else Project(common / "rehearsal")
    project.configure(devices(common.name))
    plan = {"test_config_path": project.write("p.yaml", "version: 6\nsteps: [{action: reset}]")}
    with project.bench(plugins) as bench:
        state = project.audit().folder
        state.mkdir(parents=True, mode=0o500)
        names = ("probe_target", "reset", "listen")
        report = {name: bench.call(name).error_type for name in names}
        report["test_reactor_run"] = bench.call("test_reactor_run", plan).error_type
        report["resets"] = rig.did.count("reset run")
        with bench.enter("look") as call:
            report["held"] = {name: purpose for name, purpose in call.held().items() if purpose}
        state.chmod(0o700)
        report["afterwards"] = [bench.call(name).error_type for name in names[1:]]
    rig.did.clear()
    return report


def fork(function, *arguments):
    if child := os.fork():
        return child
    try:
        os.write(1, json.dumps(function(*arguments)).encode() + b"\n")
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def main(common, scenario):
    leases.FOLDER = common / "rehearsed-leases"
    rig = Rig()
    plugins = rig.plugins()
    read_only(common, rig, plugins, None)  # for the imports that wait until they are needed
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()  # a closed bench's keeper is still ending, and a fork would copy its locks
    leases.FOLDER = common / "leases"  # so that the users race to make this too
    if scenario == "read_only":
        children = [fork(read_only, common, rig, plugins, 0)]
    else:
        plugins, wanted = boards_that_notice_two_holders(common)
        assert plugins.operations
        for board in range(BOARDS):
            (common / f"board-{board}.log").touch()
            (common / f"board-{board}.log").chmod(0o666)
        children = [fork(contend, common, plugins, wanted, n) for n in range(PROCESSES)]
    for child in children:
        os.waitpid(child, 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
