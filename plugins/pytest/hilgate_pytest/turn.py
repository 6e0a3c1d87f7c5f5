"""One test's turn on the bench."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pytest

from hilgate_pytest.helpers import CanBus, Dut, Uart
from hilgate_sdk import (
    Bench,
    Bus,
    Call,
    Driver,
    HilError,
    Journal,
    Position,
    Result,
    Session,
    Transport,
)
from hilgate_sdk.sessions import CaptureSession
from hilgate_sdk.text import printable

SHOWN_BYTES = 16_000


def required(result: Result) -> Result:
    """Fail the test, in the tool's own words, unless the result is a success."""
    __tracebackhide__ = True
    if not result.ok:
        lines = [f"{result.error_type}: {result.summary}", *result["likely_causes"]]
        lines += [f"Report: {result['report_path']}"] if "report_path" in result else []
        pytest.fail("\n".join(map(printable, lines)))
    return result


class Turn:
    def __init__(self, bench: Bench, wait_s: float) -> None:
        self.bench, self._wait_s = bench, wait_s
        self._log_paths: dict[str, None] = {}
        self._release: Callable[[], None] = lambda: None

    def call(self, name: str, arguments: Mapping[str, Any] | None = None) -> Result:
        """Run a tool. A refusal or failure is returned, not raised."""
        if name == "test_reactor_run" and (arguments or {}).get("detach"):
            self._let_go()  # or the run's own process would queue behind this test
        result = self.bench.call(name, arguments, wait_s=self._wait_s)
        self._remember_logs(result)
        return result

    def step(self, action: str, device: str | None = None, **keys: Any) -> Result:
        """Run one plan step. Its failure fails the test."""
        __tracebackhide__ = True
        for operation in self.bench.operations.values():
            if operation.action == action and operation.uses:
                return required(
                    self.call(operation.name, {operation.uses.argument: device, **keys})
                )
        raise ValueError(f"there is no plan action '{action}'")

    def run(self, plan: str | os.PathLike[str], **values: object) -> Result:
        """Run a plan. Its failure fails the test."""
        __tracebackhide__ = True
        texts = {name: str(value) for name, value in values.items()}
        return self.require("test_reactor_run", test_config_path=os.fspath(plan), values=texts)

    def require(self, tool: str, **arguments: Any) -> Result:
        """Run a tool. Its failure fails the test."""
        __tracebackhide__ = True
        return required(self.call(tool, arguments))

    def dut(self, name: str | None = None) -> Dut:
        return Dut(self, name)

    def uart(self, name: str | None = None, **options: Any) -> Uart:
        __tracebackhide__ = True
        options.setdefault("clear_buffer", not self._in_session(Transport, name))
        self.step("uart_open", name, **options)
        return Uart(self, name)

    def bus(
        self, name: str | None = None, participant: str | None = None, **options: Any
    ) -> CanBus:
        __tracebackhide__ = True
        options.setdefault("clear_rx_queue", not self._in_session(Bus, name, participant))
        self.step("can_open", name, participant=participant, **options)
        return CanBus(self, name, participant=participant)

    def _in_session(self, kind: type[Driver], name: str | None, part: str | None = None) -> bool:
        """If so, asking for its helper again must not drop what it has captured."""
        __tracebackhide__ = True
        with self._gate() as call:
            return call.device(kind, name, part).session(Session) is not None

    @contextlib.contextmanager
    def holding(self, devices: Sequence[str], label: str) -> Iterator[None]:
        """Keep other processes, such as other workers, off the board from setup to teardown."""
        __tracebackhide__ = True
        with self._gate() as call:
            outer_run = call.open_run  # of a fixture with a wider scope
            names = outer_run.devices if outer_run else devices or _attached(call)
            self._release = call.hold(names, f"the test {label}")
        try:
            yield
        finally:
            with contextlib.ExitStack() as closing:
                closing.callback(self._let_go)
                call = closing.enter_context(self._gate())
                if (run := call.open_run) and run is not outer_run:
                    closing.callback(run.release)
                for name in call.sessions():
                    closing.callback(call.device(Driver, name).end_session)

    def _let_go(self) -> None:
        release, self._release = self._release, lambda: None
        release()

    def check_sessions(self) -> None:
        """Lost data, a vanished device or a fail_on pattern fails a test that would have passed."""
        __tracebackhide__ = True
        with self._gate() as call:
            for name, session in call.sessions().items():
                if isinstance(session, CaptureSession):
                    session.check_finally(call, call.device(Driver, name))
                else:
                    session.check(call.device(Driver, name))

    @contextlib.contextmanager
    def _gate(self) -> Iterator[Call]:
        __tracebackhide__ = True
        try:
            with self.bench.enter("pytest", wait_s=self._wait_s) as call:
                yield call
            return
        except HilError as error:
            failure = error.result()
        required(failure)

    def _remember_logs(self, value: object) -> None:
        if isinstance(value, Mapping):
            if isinstance(path := value.get("log_path"), str):
                self._log_paths[path] = None
            value = list(value.values())
        for item in value if isinstance(value, list) else ():
            self._remember_logs(item)

    def logs(self) -> list[tuple[str, str]]:
        """The end of each log that this test's calls wrote, under its name."""
        sections = []
        for path in self._log_paths:
            with contextlib.suppress(HilError, ValueError), self.bench.workspace.open(path) as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - SHOWN_BYTES))
                # The first line is the header, or the rest of a line that the seek cut.
                sections.append((path, _transcript(log.read().split(b"\n")[1:-1])))
        return sections


def _attached(call: Call) -> list[str]:
    """All devices but shared buses, and those that are not plugged in: a test may not need them."""
    names, devices = [], call.config.devices
    for name in devices:
        if not any(other.startswith(f"{name.partition('/')[0]}/") for other in devices):
            with contextlib.suppress(HilError):
                names.append((call.device(Driver, name).identity, name))
    return list(dict(names).values())


def _transcript(lines: list[bytes]) -> str:
    with contextlib.closing(Journal.from_log(lines)) as journal:
        records = journal.read(Position())
    is_bus = all(b"#" in record.data for record in records if record.kind in ("rx", "tx"))
    shown = b"".join(
        record.data + b"\n" * is_bus
        if record.kind == "rx"
        else b"[%s %s]\n" % (record.kind.encode(), record.data.strip())
        for record in records
    )
    return printable(shown.decode(errors="backslashreplace").replace("\r\n", "\n"), lines=True)
