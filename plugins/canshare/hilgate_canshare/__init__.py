"""The `canshare` backend: a participant of a shared bus, and the broker that serves them."""
