"""The backend for probes that pyOCD drives."""
