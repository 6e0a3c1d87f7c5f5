"""The `socketcan` backend: a CAN network interface of Linux."""
