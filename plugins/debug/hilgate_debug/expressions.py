"""How a variable is named: `sensor.samples[3]`, `config->rate`, `main.c:count`, `RCC.CR.HSEON`."""

from __future__ import annotations

import re
from typing import NamedTuple

from hilgate_sdk import Invalid

MAX_LENGTH = 512
_WORD = r"[^\W\d][\w$]*"
_HEAD = rf"(\*)?\s*(?:(::)|([^:*]+\.\w+):{{1,2}})?({_WORD}(?:::{_WORD})*(?:\.\d+)*)"
_STEP = rf"\s*(?:(\.|->)\s*({_WORD})|\[\s*(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+)\s*\])"


class Step(NamedTuple):
    key: str | int  # a member's name, or an index
    arrow: bool = False

    def __str__(self) -> str:
        if isinstance(self.key, int):
            return f"[{self.key}]"
        return ("->" if self.arrow else ".") + self.key


class Expression(NamedTuple):
    name: str
    file: str | None  # empty for the global of that name
    steps: tuple[Step, ...]

    def upto(self, count: int | None = None) -> str:
        """Its spelling, without the file, as far as that many steps."""
        return self.name + "".join(map(str, self.steps[:count]))


def parse(text: str, *path: str | int) -> Expression:
    """Raises `Invalid` for the field at `path`."""
    text = text.strip()
    head = re.match(_HEAD, text) if len(text) <= MAX_LENGTH else None
    at, steps = head.end() if head else 0, []
    while head and (step := re.compile(_STEP).match(text, at)):
        steps.append(Step(step[2], step[1] == "->") if step[2] else Step(int(step[3], 0)))
        at = step.end()
    if head is None or at < len(text):
        examples = "count, sensor.samples[3], config->rate or main.c:count"
        raise Invalid(f"must be a name such as {examples}, not {text[:40]!r}", *path)
    return Expression(head[4], "" if head[2] else head[3], (*steps, *[Step(0)] * bool(head[1])))
