"""Hardware tests under pytest."""
