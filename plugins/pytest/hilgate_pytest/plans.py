"""A plan file as one test."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from hilgate_pytest.plugin import TURN, bench_of


def collect(path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    # Other tools have files of these names too. One word is enough, so a broken plan still fails.
    with path.open("rb") as file:
        start = file.read(1 << 20).replace(b"\0", b"")
    is_plan = b"steps" in start or b"action" in start
    return PlanFile.from_parent(parent, path=path) if is_plan else None


class PlanFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield PlanTest.from_parent(self, name=self.path.stem)


class PlanTest(pytest.Item):
    def runtest(self) -> None:
        from hilgate_pytest.turn import Turn

        turn = Turn(bench_of(self.config), self.config.getoption("hilgate_wait_s"))
        self.stash[TURN] = turn
        turn.run(self.path)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.fail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"plan {self.name}"
