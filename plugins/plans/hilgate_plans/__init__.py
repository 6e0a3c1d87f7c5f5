"""Test plans: checking them, running them, and following a run from another process."""

from hilgate_plans.operations import OPERATIONS

__all__ = ["OPERATIONS"]
