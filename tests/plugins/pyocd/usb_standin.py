"""Runs the worker with simulated boards that pyOCD lists like USB probes: SERIAL=PORT..."""

import sys

from pyocd.probe.aggregator import PROBE_CLASSES
from pyocd.probe.tcp_client_probe import TCPClientProbe

from hilgate_pyocd import worker


class Listed(TCPClientProbe):
    def __init__(self, serial, port):
        super().__init__(f"127.0.0.1:{port}")
        self._uid = serial

    @classmethod
    def get_all_connected_probes(cls, unique_id=None, is_explicit=False):
        return [cls(*probe.split("=")) for probe in sys.argv[1:]]


PROBE_CLASSES.clear()
PROBE_CLASSES["listed"] = Listed
worker.main()
