"""Which one probe a `probe_id` means. pyOCD by itself would wait, prompt or take the first."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hilgate_sdk import HilError, usb
from hilgate_sdk.channels import split_address

FAMILIES = (usb.ST_LINK, usb.CMSIS_DAP, usb.J_LINK)
REMOTE_PORT = 5555


def remote_address(probe_id: str | None) -> tuple[str, int] | None:
    kind, colon, address = (probe_id or "").partition(":")
    if kind.lower() != "remote" or not colon:
        return None
    return split_address(address if ":" in address else f"{address}:{REMOTE_PORT}")


def same_serial(wanted: str, serial: str) -> bool:
    # pyOCD names a J-Link without the leading zeros that it has on USB.
    return wanted.upper().lstrip("0") == serial.upper().lstrip("0")


def part_of_serial(wanted: str, serial: str) -> bool:
    return wanted.upper() in serial.upper()


def find_on_usb(probe_id: str | None) -> str | None:
    """The probe's whole serial number, if the USB inventory settles it."""
    serials = [probe.serial_number for probe in usb.attached_probes(FAMILIES)]
    if probe_id and any(same_serial(probe_id, serial) for serial in serials):
        return choose(probe_id, serials)
    if usb.sees_all() and any(part_of_serial(probe_id or "", serial) for serial in serials):
        return choose(probe_id, serials)
    return None


def choose(
    probe_id: str | None,
    serials: Sequence[str],
    loosely: Callable[[str, str], bool] = part_of_serial,
) -> str:
    matches = list(serials)
    if probe_id:
        matches = [serial for serial in serials if same_serial(probe_id, serial)]
        matches = matches or [serial for serial in serials if loosely(probe_id, serial)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        which = f"match probe_id {probe_id}" if probe_id else "are attached and none is named"
        raise HilError(
            "ambiguous_hardware",
            f"{len(matches)} probes {which}: {', '.join(matches)}.",
            ["Ask the operator to set the device's probe_id to one of them."],
            probe_ids=matches,
        )
    if serials:
        raise HilError(
            "adapter_not_found",
            f"The probe {probe_id} is not attached. Attached: {', '.join(serials)}.",
            ["It is unplugged, or probe_id is wrong: plug it in, or ask the operator."],
            probe_ids=list(serials),
        )
    raise HilError(
        "adapter_not_found",
        "No debug probe is attached.",
        [
            "The probe is unplugged, or its cable carries only power: check the cable.",
            "On Linux this user may not open it: install pyOCD's udev rules.",
        ],
    )
