"""The OpenOCD backend: one long-lived process for each probe, driven over its pipes."""
