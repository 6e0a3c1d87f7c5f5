"""Probing, flashing, verifying and resetting a board, on any probe."""

from hilgate_firmware.flash import flash_firmware
from hilgate_firmware.probes import debugger_info, debugger_probes_list, probe_target
from hilgate_firmware.reset import recover_target, reset_target
from hilgate_firmware.upload import artifact_upload
from hilgate_firmware.verify import verify_firmware

OPERATIONS = [
    debugger_info,
    debugger_probes_list,
    probe_target,
    artifact_upload,
    flash_firmware,
    verify_firmware,
    reset_target,
    recover_target,
]
