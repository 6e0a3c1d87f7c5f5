"""All that a plugin imports: the kernel's public names here, shared parts in the submodules."""

from hilgate import __version__
from hilgate.audit import Audit, Link
from hilgate.bench import Bench
from hilgate.call import Call, Progress
from hilgate.capture import Capture
from hilgate.config import PROJECT_PERMISSIONS, Config, ConfigFile, Entry, parse_config
from hilgate.deadline import Deadline, Expired, now
from hilgate.documents import Document, Unreadable, read_document
from hilgate.drivers import Borrowed, DeviceConfig, Driver, Found, Host, effect, reading
from hilgate.files import replace_file, unique_name
from hilgate.guard import Device, Session
from hilgate.journal import Journal, Position, Record
from hilgate.leases import Lease, holder
from hilgate.locations import project_config_path, user_state_root
from hilgate.models import Invalid, Problem, field, structure, suggest
from hilgate.operations import Command, Frontend, NoArguments, Operation, Uses, operation
from hilgate.plugins import API_VERSION, Plugins
from hilgate.pool import Reservation
from hilgate.probe import (
    INTERLOCK,
    Checksumming,
    CoreState,
    Debugging,
    FlashBank,
    Flashing,
    Probe,
    ProbeConfig,
    Region,
    ResetMode,
    Segment,
)
from hilgate.reports import LAST_FAILURE, LAST_REPORT
from hilgate.results import Declined, HilError, LinkLost, Misuse, Result, Unmet
from hilgate.streams import Bus, Frame, Stream, StreamConfig, Transport, TransportConfig
from hilgate.workspace import OUTPUT, Refused, Workspace

__all__ = [
    "API_VERSION",
    "INTERLOCK",
    "LAST_FAILURE",
    "LAST_REPORT",
    "OUTPUT",
    "PROJECT_PERMISSIONS",
    "Audit",
    "Bench",
    "Borrowed",
    "Bus",
    "Call",
    "Capture",
    "Checksumming",
    "Command",
    "Config",
    "ConfigFile",
    "CoreState",
    "Deadline",
    "Debugging",
    "Declined",
    "Device",
    "DeviceConfig",
    "Document",
    "Driver",
    "Entry",
    "Expired",
    "FlashBank",
    "Flashing",
    "Found",
    "Frame",
    "Frontend",
    "HilError",
    "Host",
    "Invalid",
    "Journal",
    "Lease",
    "Link",
    "LinkLost",
    "Misuse",
    "NoArguments",
    "Operation",
    "Plugins",
    "Position",
    "Probe",
    "ProbeConfig",
    "Problem",
    "Progress",
    "Record",
    "Refused",
    "Region",
    "Reservation",
    "ResetMode",
    "Result",
    "Segment",
    "Session",
    "Stream",
    "StreamConfig",
    "Transport",
    "TransportConfig",
    "Unmet",
    "Unreadable",
    "Uses",
    "Workspace",
    "__version__",
    "effect",
    "field",
    "holder",
    "now",
    "operation",
    "parse_config",
    "project_config_path",
    "read_document",
    "reading",
    "replace_file",
    "structure",
    "suggest",
    "unique_name",
    "user_state_root",
]
