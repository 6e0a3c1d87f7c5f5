"""Samples, the check that makes each one count, and the tables that show them."""

from __future__ import annotations

import re
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Figure = tuple[str, str]  # the work, and what it took


class Wrong(Exception):
    """A result was not right, so its time means nothing."""


def require(condition: object, what: object) -> None:
    if not condition:
        raise Wrong(str(what)[:2000])


def timed(work: Callable[..., T], *arguments: object) -> tuple[float, T]:
    """Milliseconds, and what the work returned."""
    started = time.perf_counter()
    result = work(*arguments)
    return (time.perf_counter() - started) * 1000, result


def repeated(work: Callable[[], T], count: int) -> Iterator[tuple[float, T]]:
    return (timed(work) for _ in range(count))


def median(samples: Sequence[float]) -> float | None:
    return statistics.median(samples) if samples else None


def shown(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}".strip()


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def replace_section(page: Path, name: str, text: str) -> None:
    """Put `text` between the page's `<!-- name -->` and `<!-- end -->`."""
    pattern = rf"(?s)(<!-- {re.escape(name)} -->\n).*?(<!-- end -->)"
    content, count = re.subn(pattern, lambda m: f"{m[1]}{text}\n{m[2]}", page.read_text("utf-8"))
    require(count == 1, f"{page} has no section {name}")
    page.write_text(content, "utf-8")
