"""The `pcan` backend: a PEAK adapter, through PCAN-Basic."""
