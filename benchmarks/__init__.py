"""Timings of hilgate, beside Agentic HIL and the bare debugger. Run `scripts/benchmark`."""
