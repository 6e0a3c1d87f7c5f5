"""The demo's two runs, told to a newcomer."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

STORY = """\
A simulated Nucleo-F446RE runs real firmware, and hilgate tests it as it would
a board on your desk.

1. The plan: flash, reset, read the banner, send two commands.

{right_steps}

   Passed.

2. The same plan, now expecting a temperature of 80 to 90 degrees.

{wrong_steps}

   Failed, as it should: the board decides.

The plan:     {right[plan_path]}
The evidence: {right[page_path]}
              {wrong[page_path]}

Next: connect a board, and run `hilgate init` in your firmware project.
"""


def tell(right: Mapping[str, Any], wrong: Mapping[str, Any]) -> str:
    right_steps, wrong_steps = ("\n".join(_steps(run)) for run in (right, wrong))
    return STORY.format(right=right, wrong=wrong, right_steps=right_steps, wrong_steps=wrong_steps)


def _steps(run: Mapping[str, Any]) -> Iterator[str]:
    for step in run["steps"]:
        result = step["result"]
        label = f"   {'ok' if result['ok'] else 'FAIL':4}  {step['action']:12}  "
        yield textwrap.fill(
            result["summary"],
            80,
            initial_indent=label,
            subsequent_indent=" " * len(label),
            break_on_hyphens=False,
        )
