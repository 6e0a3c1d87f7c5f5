"""What a call gives back: a result, or the error that becomes one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


class Result(dict[str, Any]):
    """A JSON object with `ok` and `summary`, plus the exit code that a command gives for it."""

    exit_code = 0

    def __init__(self, summary: str, /, **fields: Any) -> None:
        super().__init__({"ok": True, "summary": summary, **fields})

    @property
    def ok(self) -> bool:
        return bool(self["ok"])

    @property
    def summary(self) -> str:
        return str(self["summary"])

    @property
    def error_type(self) -> str | None:
        return self.get("error_type")

    def require(self) -> Result:
        """Return this result, or raise the error that it reports."""
        if self.ok:
            return self
        fields = {k: v for k, v in self.items() if k not in _ERROR_KEYS}
        family = {Misuse.exit_code: Misuse, Unmet.exit_code: Unmet}.get(self.exit_code, HilError)
        raise family(self["error_type"], self.summary, self["likely_causes"], **fields)


_ERROR_KEYS = ("ok", "summary", "error_type", "likely_causes")


class HilError(Exception):
    """It could not be done. Each likely cause ends with the next step, most likely first."""

    exit_code = 1

    def __init__(
        self, error_type: str, summary: str, causes: Sequence[str] = (), /, **fields: Any
    ) -> None:
        super().__init__(summary)
        self.error_type = error_type
        self.summary = summary
        self.causes = [causes] if isinstance(causes, str) else list(causes)
        self.fields = fields

    def result(self) -> Result:
        result = Result(self.summary, **self.fields)
        result.update(ok=False, error_type=self.error_type, likely_causes=self.causes)
        result.exit_code = self.exit_code
        return result


class Misuse(HilError):
    """The caller's arguments or plan are wrong."""

    exit_code = 2


class Unmet(HilError):
    """It was done, and the board did not do what was expected."""

    exit_code = 3


class Declined(HilError):
    """Raised by a backend that is certain that its action never reached the board."""


class LinkLost(HilError):
    """The connection cannot be trusted any more: the kernel closes it and the next call reopens."""
