"""The `hilgate` command, derived from the declared operations and front-ends."""
