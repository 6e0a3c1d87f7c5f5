"""The backend for GDB remote servers. It speaks their protocol, with no GDB program."""
