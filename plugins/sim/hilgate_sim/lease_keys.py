"""The lease keys of a board's parts. Other backends arrive at the same ones."""

from pathlib import Path

from hilgate_sdk.ports import port_key
from hilgate_sim.board.protocol import serial_number


def probe(folder: Path) -> str:
    return f"probe:{serial_number(folder)}"


def uart(folder: Path, pty: str | None) -> str:
    return port_key(pty or str(folder))


def bus(folder: Path) -> str:
    return f"can:{folder}"


def power(folder: Path) -> str:
    return f"power:{folder}"
