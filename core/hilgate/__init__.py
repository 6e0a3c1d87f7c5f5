"""The gate between a caller and a board. Plugins import `hilgate_sdk` instead."""

from hilgate.bench import Bench
from hilgate.results import HilError, Result

__version__ = "0.1.0"
__all__ = ["Bench", "HilError", "Result", "__version__"]
