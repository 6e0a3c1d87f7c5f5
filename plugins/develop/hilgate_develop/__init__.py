"""Tools for plugin authors."""

from hilgate_sdk import Operation

OPERATIONS: list[Operation] = []
