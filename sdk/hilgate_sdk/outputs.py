"""Commands that print a JSON document, or write it to a file."""

from __future__ import annotations

import json
from typing import Any

import attrs

from hilgate_sdk import Call, HilError, Result, field


@attrs.frozen(kw_only=True)
class Output:
    output: str | None = field("A file to write, in place of printing it.", None, path=True)
    force: bool = field("Replace that file if it exists.", False)

    def deliver(self, call: Call, what: str, document: dict[str, Any]) -> Result:
        if self.output is None:
            return Result(f"This is {what}.", document=document)
        if call.workspace.resolve(self.output).exists() and not self.force:
            raise HilError(
                "output_exists", f"{self.output} exists.", ["Add --force to replace it."]
            )
        path = call.workspace.write(self.output, json.dumps(document, indent=2).encode() + b"\n")
        return Result(f"Wrote {what} to {path}.", path=path)
