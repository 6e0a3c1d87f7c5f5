"""Ending the quarantine that a broken audit chain starts."""

from __future__ import annotations

import attrs

from hilgate_sdk import Call, Command, HilError, Result, field, operation


def _end_quarantine(call: Call, statement: str | None, expected_id: str | None = None) -> Result:
    if (incident := call.chain.incident()) is None:
        return Result("Nothing is quarantined.", was_quarantined=False, nothing_to_recover=True)
    if (
        not statement
        or not statement.strip()
        or expected_id not in (None, incident["quarantine_id"])
    ):
        raise HilError(
            "recovery_requires_physical_check",
            f"Quarantine {incident['quarantine_id']} stands: {incident['reason']}.",
            ["The operator must check the bench, then run `hilgate recover --confirm-safe-state`."],
            **incident,
        )
    kept = call.chain.recover(statement)
    return Result(
        f"The quarantine is over. The broken chain is kept as {kept}.",
        was_quarantined=True,
        cleared_reasons=[incident["reason"]],
    )


@attrs.frozen(kw_only=True)
class HardwareRecover:
    operator_statement: str | None = field(
        "The operator's own words on checking the bench. Never make them up.", None, maximum=2000
    )
    accept_config_change: bool = field("Has no effect.", False)


@operation(HardwareRecover, permissions=["allow_recover"], effect="destructive")
def hardware_recover(call: Call, arguments: HardwareRecover) -> Result:
    """End a quarantine, once the operator has checked the bench. The broken audit chain is kept."""
    statement = (arguments.operator_statement or "").strip()
    return _end_quarantine(call, statement and f"relayed by an agent: {statement}")


@attrs.frozen(kw_only=True)
class Recover:
    confirm_safe_state: bool = field("You have checked the bench, and it is safe.", False)
    quarantine_id: str | None = field("End only this quarantine.", None)
    accept_config_change: bool = field("Has no effect.", False)


@operation(
    Recover,
    effect="destructive",
    tool=False,
    command=Command("recover", "hilgate recover --confirm-safe-state"),
)
def recover(call: Call, arguments: Recover) -> Result:
    """End a quarantine. The broken audit chain is kept, and the new one names it."""
    statement = "confirmed by the operator" if arguments.confirm_safe_state else None
    return _end_quarantine(call, statement, arguments.quarantine_id)
