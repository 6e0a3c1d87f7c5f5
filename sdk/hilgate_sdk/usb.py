"""The debug probes on this machine's USB, and the lease key of each. No device is opened."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path

import attrs

from hilgate_sdk import Found, HilError

ST_LINK, CMSIS_DAP, J_LINK = "ST-Link", "CMSIS-DAP", "J-Link"
SYSFS = Path("/sys/bus/usb/devices")

_ST_LINK_PRODUCTS = (0x3744, 0x3748, 0x374B, 0x374D, 0x374E, 0x374F, 0x3752, 0x3753, 0x3754, 0x3757)
_FAMILIES: dict[tuple[int, int | None], str] = {
    **{(0x0483, product): ST_LINK for product in _ST_LINK_PRODUCTS},
    (0x0D28, 0x0204): CMSIS_DAP,  # DAPLink
    (0x1FC9, 0x0143): CMSIS_DAP,  # MCU-Link
    (0x2E8A, 0x000C): CMSIS_DAP,  # Raspberry Pi Debug Probe
    (0x1366, None): J_LINK,
    (0x1D50, 0x6018): "Black Magic",
    (0x303A, 0x1001): "ESP USB-JTAG",
}


@attrs.frozen
class UsbProbe:
    family: str
    serial_number: str  # empty if it has none
    vid: int
    pid: int
    ports: tuple[str, ...] = ()  # its serial ports


def attached_probes(families: Collection[str] = ()) -> list[UsbProbe]:
    """All probes, or those of these families.

    Linux shows every one. Elsewhere only a probe with a serial port is seen: see `sees_all`.
    """
    from serial.tools.list_ports import comports

    ports = sorted(port for port in comports() if port.vid is not None and port.pid is not None)
    through_ports = {
        (port.vid or 0, port.pid or 0, port.serial_number or ""): port.product or ""
        for port in ports
    }
    devices = _sysfs_devices() if sees_all() else through_ports.items()
    probes = []
    for (vid, pid, serial), product in devices:
        known = _FAMILIES.get((vid, pid)) or _FAMILIES.get((vid, None))
        # The standard has no ids: it asks for these words in the product's or an interface's name.
        family = CMSIS_DAP if CMSIS_DAP in product else known
        if family and (not families or family in families):
            own = [p for p in ports if (p.vid, p.pid, p.serial_number or "") == (vid, pid, serial)]
            names = tuple(port.device for port in own)
            probes.append(UsbProbe(family, _readable(family, serial), vid, pid, names))
    return sorted(probes, key=lambda probe: probe.serial_number)


def sees_all() -> bool:
    """Whether `attached_probes` also lists probes that have no serial port."""
    return SYSFS.is_dir()


def found_probes(families: Collection[str] = ()) -> list[Found]:
    """What a backend's `discover` returns."""
    return [
        Found(probe.family, {"probe_id": serial} if serial else {}, serial or None)
        for probe in attached_probes(families)
        for serial in [probe.serial_number]
    ]


def select_probe(probe_id: str | None, families: Collection[str] = ()) -> str | None:
    """The serial number that a config means, or None if it names none and none can be seen."""
    serials = [probe.serial_number for probe in attached_probes(families)]
    if probe_id:
        # A J-Link's serial has leading zeros on USB and none on its label.
        same = (s for s in serials if s and s.upper().lstrip("0") == probe_id.upper().lstrip("0"))
        return next(same, probe_id)
    if len(serials) > 1:
        raise HilError(
            "ambiguous_hardware",
            f"{len(serials)} probes are attached and the config names none: "
            f"{', '.join(serial or '(no serial)' for serial in serials)}.",
            ["Set the device's probe_id to one of them."],
            probe_ids=serials,
        )
    return serials[0] or None if serials else None


def probe_key(probe_id: str | None, families: Collection[str] = ()) -> str:
    """What a probe backend's `identity` returns. Probes that cannot be told apart share a key."""
    return f"probe:{(select_probe(probe_id, families) or 'unnamed').upper()}"


def _sysfs_devices() -> Iterator[tuple[tuple[int, int, str], str]]:
    for folder in SYSFS.iterdir():
        vid, pid = _attribute(folder / "idVendor"), _attribute(folder / "idProduct")
        if vid and pid:
            names = map(_attribute, (folder / "product", *folder.glob("*:*/interface")))
            yield (int(vid, 16), int(pid, 16), _attribute(folder / "serial")), " ".join(names)


def _attribute(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_bytes().decode(errors="replace").removesuffix("\n")
    return ""


def _readable(family: str, serial: str) -> str:
    # Older ST-Link V2 firmware sends its serial as 12 raw bytes, which debuggers show as hex.
    if family == ST_LINK and len(serial) == 12 and not (serial.isascii() and serial.isalnum()):
        return "".join(f"{ord(character) & 0xFF:02X}" for character in serial)
    return serial
