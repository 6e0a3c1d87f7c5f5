"""Where each agent host keeps its servers, skills and rules, and how it spells them."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

from hilgate_agents.settings_file import SettingsFile
from hilgate_sdk import HilError

SERVER, SERVE = "hilgate", "mcp-stdio"
CALL_TIMEOUT_S = 900


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).absolute()


class AgentHost(ABC):
    name: str
    program: str
    section: str  # the table of servers
    skills: Path
    files: list[Path]  # those that may list servers; a later one overrides an earlier one

    @abstractmethod
    def launch(self, executable: str) -> dict[str, Any]:
        """The keys of the entry that are hilgate's to set."""

    def defaults(self) -> dict[str, Any]:
        """The keys that are the user's once they exist."""
        return {}

    @abstractmethod
    def protect(self, folder: Path) -> str | None:
        """Deny the host's own edits under the folder. Returns why not, if it cannot."""

    @abstractmethod
    def unprotect(self, folder: Path) -> bool:
        """Returns whether there was a rule."""

    def _file_with(self, *choices: tuple[str, ...]) -> SettingsFile:
        """The file that already has these keys, since a second definition would override it."""
        files = [SettingsFile(path) for path in reversed(self.files) if path.exists()]
        having = [file for keys in choices for file in files if file.find(*keys) is not None]
        return next(iter(having or files), None) or SettingsFile(self.files[0])

    def registered(self) -> str | None:
        """The hilgate command that the host starts, if any."""
        return _executable(self._file_with((self.section, SERVER)).find(self.section, SERVER))

    def register(self, executable: Path, force: bool) -> tuple[Path, bool]:
        """Returns the file, and whether it changed."""
        file = self._file_with((self.section, SERVER))
        servers, launch = file.table(self.section), self.launch(str(executable))
        if SERVER in servers and not _executable(servers[SERVER]):
            if not force:
                summary = f"{file.path} has a server named {SERVER} that starts something else."
                raise HilError("agent_entry_exists", summary, ["Add --force to replace it."])
            file.remove(self.section, SERVER)
        if (entry := file.find(self.section, SERVER)) is None:
            file.add(self.section, SERVER, {**launch, **self.defaults()})
        else:
            for key, value in {**self.defaults(), **entry, **launch}.items():
                if entry.get(key) != value:
                    entry[key] = value
        return file.path, file.save()

    def unregister(self) -> bool:
        files = [SettingsFile(path) for path in self.files]
        ours = [file for file in files if _executable(file.find(self.section, SERVER))]
        for file in ours:
            file.remove(self.section, SERVER)
            file.save()
        return bool(ours)


def _executable(entry: object) -> str | None:
    command = entry.get("command") if isinstance(entry, Mapping) else None
    if isinstance(command, list) and command:
        command = command[0]
    is_ours = isinstance(command, str) and PureWindowsPath(command).stem.lower() == SERVER
    return str(command) if is_ours else None


class ClaudeCode(AgentHost):
    name, program, section = "claude-code", "claude", "mcpServers"

    def __init__(self) -> None:
        folder = _folder("CLAUDE_CONFIG_DIR", Path.home() / ".claude")
        self.files = [_folder("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json"]
        self.skills, self._settings = folder / "skills", folder / "settings.json"

    def launch(self, executable: str) -> dict[str, Any]:
        return {"type": "stdio", "command": executable, "args": [SERVE]}

    @staticmethod
    def rule(folder: PurePath) -> str:
        """A gitignore pattern, where // is the root and a drive is its first folder."""
        path = re.sub(r"^(\w):", lambda drive: f"/{drive[1].lower()}", folder.as_posix())
        literal = re.sub(r"[][*?\\]", r"\\\g<0>", path)
        return f"Edit(/{literal}/**)"

    def protect(self, folder: Path) -> str | None:
        file = SettingsFile(self._settings)
        denied = file.table("permissions").setdefault("deny", [])
        if not isinstance(denied, list):
            raise file.unusable("its permissions.deny is no list")
        if self.rule(folder) not in denied:
            denied.append(self.rule(folder))
        file.save()
        return None

    def unprotect(self, folder: Path) -> bool:
        file = SettingsFile(self._settings)
        if isinstance(denied := file.find("permissions", "deny"), list):
            denied[:] = [rule for rule in denied if rule != self.rule(folder)]
        return file.save()


class Codex(AgentHost):
    name, program, section = "codex", "codex", "mcp_servers"

    def __init__(self) -> None:
        self.files = [_folder("CODEX_HOME", Path.home() / ".codex") / "config.toml"]
        self.skills = Path.home() / ".agents" / "skills"

    def launch(self, executable: str) -> dict[str, Any]:
        return {"command": executable, "args": [SERVE]}

    def defaults(self) -> dict[str, Any]:
        # Codex withholds these, and the server would find another config than the command does.
        passed_on = ["HILGATE_CONFIG", "XDG_CONFIG_HOME", "XDG_STATE_HOME"]
        return {"tool_timeout_sec": CALL_TIMEOUT_S, "env_vars": passed_on}

    def protect(self, folder: Path) -> str | None:
        return (
            "it has no rule for one folder that leaves your sandbox settings as they are. "
            "Its workspace-write sandbox already keeps edits out of there, so leave that on"
        )

    def unprotect(self, folder: Path) -> bool:
        return False


class Opencode(AgentHost):
    name, program, section = "opencode", "opencode", "mcp"
    # It matches paths relative to the project, so an absolute pattern would never apply.
    RULE = "*/hilgate/projects/*"

    def __init__(self) -> None:
        folder = _folder("XDG_CONFIG_HOME", Path.home() / ".config") / "opencode"
        self.files = [folder / "opencode.json", folder / "opencode.jsonc"]
        self.skills = folder / "skills"

    def launch(self, executable: str) -> dict[str, Any]:
        return {"type": "local", "command": [executable, SERVE]}

    def defaults(self) -> dict[str, Any]:
        return {"timeout": CALL_TIMEOUT_S * 1000}

    def protect(self, folder: Path) -> str | None:
        file = self._file_with(("permission", "edit"), ("permission",))
        for *parents, key in (("permission",), ("permission", "edit")):
            if isinstance(verdict := file.find(*parents, key), str):
                file.table(*parents)[key] = {"*": verdict}
        rules, tools = file.table("permission", "edit"), list(file.table("permission"))
        # The last rule that matches wins.
        if "*" in tools[tools.index("edit") :]:
            return f'in {file.path}, "*" overrides "edit". Move it up, and repeat this'
        rules.pop(self.RULE, None)
        rules[self.RULE] = "deny"
        file.save()
        return None

    def unprotect(self, folder: Path) -> bool:
        files = [SettingsFile(path) for path in self.files]
        ours = [file for file in files if file.find("permission", "edit", self.RULE) == "deny"]
        for file in ours:
            del file.table("permission", "edit")[self.RULE]
            file.save()
        return bool(ours)


def hosts_named(names: Collection[str] | None) -> list[AgentHost]:
    """Each by its name or its program's. With no names, all of them."""
    hosts = ClaudeCode(), Codex(), Opencode()
    return [host for host in hosts if not names or host.name in names or host.program in names]
