"""The entrance: every front-end and every embedding program makes its calls on a Bench."""

from __future__ import annotations

import contextlib
import math
import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hilgate.call import Call, Progress
from hilgate.config import ConfigSource
from hilgate.deadline import Deadline, now
from hilgate.guard import Device
from hilgate.locations import find_config
from hilgate.operations import Operation
from hilgate.plugins import Plugins
from hilgate.pool import Pool
from hilgate.reports import keep_report
from hilgate.results import HilError, Result
from hilgate.slots import Slot
from hilgate.workspace import Workspace, linked_worktree


class Bench:
    """A project's devices. Threads may share it: calls on different devices run side by side."""

    def __init__(self, source: ConfigSource, start: Path, plugins: Plugins) -> None:
        self.source, self.plugins = source, plugins
        self._start, self._worktree = start, linked_worktree(start)
        self._pool = Pool(self._end_session)
        self._calls: set[Call] = set()
        self._idle = threading.Condition()

    @classmethod
    def open(
        cls,
        config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        *,
        workspace: str | os.PathLike[str] | None = None,
        plugins: Plugins | None = None,
    ) -> Bench:
        """Open the bench of a config file, of a mapping like one, or of the project at `workspace`.

        That is the current folder by default. Nothing is touched yet, and a missing or broken file
        is reported by the calls that need it.
        """
        start, plugins = Path(workspace or Path.cwd()).resolve(), plugins or Plugins()
        if isinstance(config, Mapping):
            return cls(ConfigSource(config, plugins), start, plugins)
        path = find_config(start) if config is None else Path(config).absolute()
        return cls(ConfigSource(path, plugins), start, plugins)

    @property
    def operations(self) -> Mapping[str, Operation]:
        return self.plugins.operations

    @property
    def project(self) -> Path:
        """The config's `workspace_root` or, with no config, the folder that we started in."""
        try:
            return self.source.usable().workspace
        except HilError:
            return self._start

    @property
    def workspace(self) -> Workspace:
        """Where paths start: the project, or the git worktree inside it that we started in."""
        project, worktree = self.project, self._worktree
        return Workspace(worktree if worktree and worktree.is_relative_to(project) else project)

    def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        timeout_s: float | None = None,
        wait_s: float = 0.0,
        progress: Progress | None = None,
        cancel: threading.Event | None = None,
    ) -> Result:
        """Run one operation. A refusal or failure is returned, never raised.

        `wait_s` queues for devices that another process holds. Setting `cancel` ends the call.
        """
        deadline = Deadline(math.inf if timeout_s is None else timeout_s, cancel)
        started = now()
        with self._running(Call(self, self._pool, name, deadline, progress, wait_s=wait_s)) as call:
            result = call.perform(arguments)
            try:
                if (operation := self.operations.get(name)) and operation.reported:
                    keep_report(call, result, started)
            except Exception as error:
                warning = f"No report was written: {error}"
                result["warnings"] = [*result.get("warnings", ()), warning]
            return result

    def enter(self, name: str, *, wait_s: float = 0.0) -> contextlib.AbstractContextManager[Call]:
        """A call of the caller's own, with the same guarded handles that an operation gets."""
        return self._running(Call(self, self._pool, name, Deadline(), wait_s=wait_s))

    @contextlib.contextmanager
    def _running(self, call: Call) -> Iterator[Call]:
        try:
            with self._idle:
                self._calls.add(call)
                self._idle.notify_all()
            yield call
        finally:
            try:
                self._pool.leave(call)
            finally:  # also after an interrupt, or `close` would wait for ever
                with self._idle:
                    self._calls.discard(call)
                    self._idle.notify_all()

    async def acall(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Any
    ) -> Result:
        """`call` for asyncio. Cancelling it waits until the call has let go of the board."""
        import asyncio

        cancel = options.setdefault("cancel", threading.Event())
        running = asyncio.ensure_future(asyncio.to_thread(self.call, name, arguments, **options))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            cancel.set()
            await asyncio.wait([running])
            raise

    def close(self) -> None:
        """Cancel the calls that are under way, end all sessions, and release every device."""
        with self._idle:
            while self._calls:
                for call in self._calls:
                    call.deadline.cancel.set()
                self._idle.wait()
        self._pool.close()

    def __enter__(self) -> Bench:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _end_session(self, slot: Slot) -> None:
        with Call(self, self._pool, "end_session", Deadline()).background("end_session") as call:
            self._pool.join(slot, call)
            Device[Any](slot, call).end_session()
