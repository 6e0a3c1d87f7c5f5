"""A real labgrid coordinator, exporter, ser2net and sshd on loopback, with two simulated boards.

Two things stand in for hardware. Each probe is exported as a plain NetworkUSBDebugger entry, whose
USB location an adapter script maps to a board's ST-Link server. The power switch is a small HTTP
server, which labgrid drives as its `rest` model.
"""

import contextlib
import getpass
import http.server
import json
import os
import re
import socket
import subprocess
import threading
from pathlib import Path

import psutil

from hilgate_sdk.processes import Child
from support.board import PROBE_PERMISSIONS, Board
from support.project import REPOSITORY, eventually
from support.tools import need

ENVIRONMENT = REPOSITORY / ".venv" / "labgrid" / "bin"
PATIENCE_S = 60
PLACES = ("n1", "n2")

_CREATE = """
import json, sys
from labgrid.remote.client import start_session
from labgrid.remote.generated import labgrid_coordinator_pb2 as messages
session = start_session(sys.argv[1])
async def create():
    for name, tags in json.loads(sys.argv[2]).items():
        await session.stub.AddPlace(messages.AddPlaceRequest(name=name))
        match = messages.AddPlaceMatchRequest(placename=name, pattern=f"bench/{name}/*")
        await session.stub.AddPlaceMatch(match)
        await session.stub.SetPlaceTags(messages.SetPlaceTagsRequest(placename=name, tags=tags))
    while sum(map(len, session.resources.get("bench", {}).values())) < int(sys.argv[3]):
        await session.sync_with_coordinator()
session.loop.run_until_complete(create())
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _listens(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


class Lab(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        for program in ("openocd", "ser2net", "sshd", "ssh", "ssh-keygen"):
            need(program)
        self.python = need(str(ENVIRONMENT / "python"))
        self.folder = Path(folder)
        self.ssh_config = self.folder / "ssh_config"
        self.coordinator = f"127.0.0.1:{free_port()}"
        self._environment = {
            "PATH": f"{folder}:{os.environ['PATH']}",
            "HOME": str(folder),
            "LG_COORDINATOR": self.coordinator,
            "PYTHONUNBUFFERED": "1",
        }

    def start(self):
        self._serve("coordinator", ENVIRONMENT / "labgrid-coordinator", "-l", self.coordinator)
        self.boards = {name: self.enter_context(Board()) for name in PLACES}
        self._start_sshd()
        exports = self._exports(self._start_switch())
        (self.folder / "exporter.yaml").write_text(json.dumps(exports))
        # The exporter has no option to keep ser2net off the other interfaces.
        wrapper = self.folder / "ser2net"
        wrapper.write_text(f'#!/bin/bash\nexec {need("ser2net")} "${{@/,tcp,/,tcp,127.0.0.1,}}"\n')
        wrapper.chmod(0o755)
        eventually(lambda: _listens(int(self.coordinator.split(":")[1])), PATIENCE_S)
        options = ("-n", "bench", "--hostname", "127.0.0.1", self.folder / "exporter.yaml")
        self._serve("exporter", ENVIRONMENT / "labgrid-exporter", *options)
        tags = {name: {"board": "f446"} if name in PLACES else {} for name in exports}
        count = sum(map(len, exports.values()))
        self._run(self.python, "-c", _CREATE, self.coordinator, json.dumps(tags), str(count))

    def _exports(self, switch_port):
        def probe(location, host="127.0.0.1"):
            numbers = dict.fromkeys(("busnum", "devnum", "vendor_id", "model_id"), 1)
            return {"cls": "NetworkUSBDebugger", "host": host, "path": location, **numbers}

        exports, adapter = {}, ["source [find interface/stlink.cfg]"]
        for index, (name, board) in enumerate(self.boards.items(), 1):
            url = f"http://127.0.0.1:{switch_port}/{name}"
            exports[name] = {
                "RawSerialPort": {"port": os.path.realpath(board.pty), "speed": 115200},
                "NetworkPowerPort": {"model": "rest", "host": url, "index": 0},
                "NetworkUSBDebugger": probe(f"1-{index}"),
            }
            adapter.append(
                f"if {{[string match *1-{index}* [adapter usb location]]}} "
                f"{{hla_stlink_backend tcp {board.stlink_port}}}"
            )
        (self.folder / "adapter.cfg").write_text("\n".join(adapter))
        self.marker = self.folder / "ran"
        touch = f"touch {self.marker}"
        exports["odd"] = {
            "path": probe(f"1-9'; {touch}; '$({touch})\"; exec {touch}; [exec {touch}]"),
            "host": probe("1-9", f"-oProxyCommand={touch}"),
        }
        return exports

    def _start_sshd(self):
        folder, port = self.folder, free_port()
        for key in ("host_key", "key"):
            self._run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        (folder / "known_hosts").write_text("lab " + (folder / "host_key.pub").read_text())
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/key.pub\nAuthenticationMethods publickey\n"
            f"StrictModes no\nPermitUserRC no\nUsePAM yes\nSetEnv HOME={folder}\n"
        )
        self.ssh_config.write_text(
            f"Port {port}\nUser {getpass.getuser()}\nIdentityFile {folder}/key\n"
            f"IdentityAgent none\nHostKeyAlias lab\nUserKnownHostsFile {folder}/known_hosts\n"
            "KexAlgorithms curve25519-sha256\n"
        )
        (folder / ".bashrc").write_text("echo Welcome to the lab\n")
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # which its service would have made
        self.sshd = self._serve("sshd", need("sshd"), "-D", "-e", "-f", folder / "sshd_config")
        eventually(lambda: _listens(port), PATIENCE_S)

    def _start_switch(self):
        boards, powered = self.boards, dict.fromkeys(PLACES, b"1")

        class Switch(http.server.BaseHTTPRequestHandler):
            def do_PUT(self):
                powered[self.path[1:]] = state = self.rfile.read(1)
                boards[self.path[1:]].switch_power(state == b"1")
                self.do_GET()

            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(powered[self.path[1:]])

            def log_message(self, *_):
                pass

        server = self.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Switch))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self.callback(server.shutdown)
        return server.server_port

    def _serve(self, name, *command):
        logged = ["/bin/sh", "-c", 'exec "$@" >"$0" 2>&1', self.folder / f"{name}.log", *command]
        child = Child(logged, env=self._environment)
        self.callback(child.end, 0)
        return psutil.Process(child.process.pid)

    def _run(self, *command):
        options = {"env": self._environment, "cwd": self.folder, "timeout": PATIENCE_S}
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def client(self, *arguments):
        return self._run(ENVIRONMENT / "labgrid-client", *arguments)

    def history(self):
        """(place, its new owner or None), from the coordinator's own log."""
        log = (self.folder / "coordinator.log").read_text()
        found = re.findall(r"(?m)^(\w+): place (?:acquired by (\S+)|released)$", log)
        return [(place, owner or None) for place, owner in found]

    def held(self):
        return sorted(place for place, owner in dict(self.history()).items() if owner)

    def remote_processes(self):
        """The OpenOCDs on the exporter's host, orphaned or not."""
        script = str(self.folder / "adapter.cfg")
        return [
            process
            for process in psutil.process_iter(["name", "cmdline"])
            if process.info["name"] == "openocd"
            and script in " ".join(process.info["cmdline"] or ())
        ]

    def devices(self, place=None, probe=(), **settings):
        choice = {"place": place} if place else {"tags": {"board": "f446"}}

        def rider(plugin, *permissions):
            granted = dict.fromkeys(permissions, True)
            return {"plugin": plugin, "place": "lab", "permissions": granted}

        return {
            "lab": {
                "plugin": "labgrid",
                "coordinator": self.coordinator,
                "python": self.python,
                "ssh_config": str(self.ssh_config),
                **choice,
                **settings,
            },
            "dut": {
                **rider("openocd", *PROBE_PERMISSIONS),
                "interface_cfg": str(self.folder / "adapter.cfg"),
                **dict(probe),
            },
            "dut_uart": rider("labgrid_console", "allow_write"),
            "dut_power": rider("labgrid_power", "allow_output"),
        }
