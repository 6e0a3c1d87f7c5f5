"""Debugging, above any probe. Each operation imports its working parts when it runs."""

from hilgate_debug.memory_tools import MEMORY_TOOLS
from hilgate_debug.session_tools import SESSION_TOOLS

OPERATIONS = [*SESSION_TOOLS, *MEMORY_TOOLS]
