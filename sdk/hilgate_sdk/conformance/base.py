"""What the suites for every kind of device share: a bench around one device, and its life cycle."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar, cast

import psutil
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

from hilgate_sdk import (
    INTERLOCK,
    Bench,
    Call,
    Device,
    Driver,
    HilError,
    Plugins,
    Result,
    holder,
    operation,
)

D = TypeVar("D", bound=Driver)
T = TypeVar("T")
Stall = Callable[[], AbstractContextManager[object]]

NAME = "dut"
PATIENCE_S = 10.0  # how late a backend may be before it counts as ignoring its deadline


class Harness(Generic[D]):
    """One device behind the real gate, with every permission but the interlock's."""

    def __init__(
        self,
        entry: Mapping[str, Any],
        folder: Path,
        backends: Mapping[str, type[Driver]] | None = None,
        other_devices: Mapping[str, Any] | None = None,
    ) -> None:
        self._jobs = threading.local()

        def conformance(call: Call, _arguments: object) -> Result:
            self._jobs.run(call)
            return Result("Done.")

        plugins = Plugins(backends, [operation()(conformance)])
        self.backend = cast("type[D]", plugins.backend(entry["plugin"]))
        granted = {name: True for name in self.backend.permissions if name not in INTERLOCK}
        (folder / "workspace").mkdir(parents=True, exist_ok=True)
        config = {
            "version": 1,
            "workspace_root": str(folder / "workspace"),
            "state_root": str(folder / "state"),
            "devices": {**(other_devices or {}), NAME: {**entry, "permissions": granted}},
        }
        self.bench = Bench.open(config, plugins=plugins)

    def call(self, function: Callable[[Call], T], **options: Any) -> T:
        """Run `function` as one call, with `Bench.call`'s options. Its errors are raised here."""
        values: list[T] = []
        errors: list[BaseException] = []

        def run(call: Call) -> None:
            try:
                values.append(function(call))
            except BaseException as error:
                errors.append(error)

        self._jobs.run = run
        self.bench.call("conformance", **options).require()
        if errors:
            raise errors[0]
        return values[0]

    def act(self, function: Callable[[Device[D]], T], **options: Any) -> T:
        """As `call`, for a function of the device."""
        return self.call(
            lambda call: function(cast("Device[D]", call.device(Driver, NAME))), **options
        )

    @property
    def driver(self) -> Any:
        """The guarded driver, with each use a call of its own."""
        return _EachACall(self)

    def disconnect(self) -> None:
        """Close the device. The next action opens it again."""
        self.act(lambda device: device.end_session())
        self.act(lambda device: device.disconnect())

    def need(self, ability: type) -> None:
        if not issubclass(self.backend, ability):
            pytest.skip(f"the backend lacks {ability.__name__}")

    def failure_while_stalled(
        self, stall: Stall, function: Callable[[Device[D]], object], **options: Any
    ) -> HilError:
        """The error that ends `function` on a device that does not answer.

        Give `timeout_s` or `cancel`. The test fails if the backend succeeds or goes on waiting.
        """
        outcomes: list[object] = []

        def attempt() -> None:
            try:
                outcomes.append(self.act(function, **options))
            except HilError as error:
                outcomes.append(error)

        thread = threading.Thread(target=attempt, daemon=True)
        with stall():
            thread.start()
            thread.join(options.get("timeout_s", 0) + PATIENCE_S)
            late = thread.is_alive()
        thread.join(PATIENCE_S)
        assert not late, "the backend ignored its deadline"
        assert isinstance(outcomes[0], HilError), "it succeeded on a device that did not answer"
        return outcomes[0]


class _EachACall:
    def __init__(self, harness: Harness[Any]) -> None:
        self._harness = harness

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *values: self._harness.act(lambda d: getattr(d.driver, method)(*values))


def explore(machine: Callable[[], RuleBasedStateMachine], examples: int, steps: int) -> None:
    """Run a state machine, seeded, and without shrinking, as every step costs a device's time."""
    chosen = settings(
        max_examples=examples,
        stateful_step_count=steps,
        deadline=None,
        derandomize=True,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    # Its annotations, where it has any, admit only a class; its manual admits any factory.
    cast(Callable[..., None], run_state_machine_as_test)(machine, settings=chosen)


class Contract(Generic[D]):
    """The tests that hold for any device. A suite for one kind adds its own, and `touch`."""

    backends: ClassVar[Mapping[str, type[Driver]]] = {}  # those that are not installed
    outliving: ClassVar[tuple[str, ...]] = ()  # marks of child commands that end themselves

    @pytest.fixture
    def entry(self) -> Mapping[str, Any]:
        """Override: the device as it is written under `devices`. Permissions are added."""
        raise NotImplementedError("give the suite a fixture named entry")

    @pytest.fixture
    def other_devices(self) -> Mapping[str, Any]:
        """Override where the entry names other devices, such as the probe that carries it."""
        return {}

    @pytest.fixture
    def stall(self) -> Stall:
        """Override: `with stall():` keeps the device from answering."""
        pytest.skip("the suite has no fixture named stall")

    @pytest.fixture
    def harness(
        self, entry: Mapping[str, Any], other_devices: Mapping[str, Any], tmp_path: Path
    ) -> Iterator[Harness[D]]:
        harness = Harness[D](entry, tmp_path / "conformance", self.backends, other_devices)
        with harness.bench:
            yield harness

    def touch(self, device: Device[D]) -> object:
        """Open the device by an action that changes nothing."""
        return device.capture

    def test_its_identity_needs_no_connection_and_is_stable(self, harness: Harness[D]) -> None:
        identity, opened = harness.act(lambda device: (device.identity, device.is_open))
        assert identity
        assert not opened
        assert harness.act(lambda device: (self.touch(device), device.identity)[1]) == identity

    def test_it_opens_again_after_closing(self, harness: Harness[D]) -> None:
        for _ in range(2):
            assert harness.act(lambda device: (self.touch(device), device.is_open)[1])
            harness.disconnect()
            assert not harness.act(lambda device: device.is_open)

    def test_closing_leaves_no_lease_and_no_process(self, harness: Harness[D]) -> None:
        before = set(psutil.Process().children(recursive=True))
        identity = harness.act(lambda device: (self.touch(device), device.identity)[1])
        started = set(psutil.Process().children(recursive=True)) - before
        harness.bench.close()
        assert holder(identity) is None
        assert not [process for process in started if self._must_have_ended(process)]

    def _must_have_ended(self, process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            command = " ".join(process.cmdline())
            return process.is_running() and not any(word in command for word in self.outliving)
        return False
