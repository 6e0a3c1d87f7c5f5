"""Arguments: the board's folder, then its idle limit, probe latency and UART delay in seconds."""

import os
import sys
from pathlib import Path

from filelock import lock_descriptor

from hilgate_sim.board.protocol import RUNNING_LOCK
from hilgate_sim.board.server import Server

folder = Path(sys.argv[1])
if lock_descriptor(os.open(folder / RUNNING_LOCK, os.O_RDWR | os.O_CREAT), blocking=False):
    Server(folder, *map(float, sys.argv[2:])).serve()
