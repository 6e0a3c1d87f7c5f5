"""Boards on other machines: a labgrid place, with its console, power switch and probe."""
