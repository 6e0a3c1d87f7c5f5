"""A simulated Nucleo-F446RE that executes real firmware, and the backends that reach it."""
