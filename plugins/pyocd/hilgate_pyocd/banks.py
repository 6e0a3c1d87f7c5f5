"""pyOCD's flash regions as banks, each with the role that decides whether it may be written."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

ROLES_BY_NAME = (
    ("otp", re.compile("otp|fuse", re.IGNORECASE)),
    ("options", re.compile("opt|uicr|ficr|cfg|config|cmpa|cfpa|(^|_)ob($|_)", re.IGNORECASE)),
)


def describe_banks(memory_map: Iterable[Any]) -> list[dict[str, Any]]:
    """The fields of a `FlashBank` for each flash region."""
    regions = sorted((r for r in memory_map if r.is_flash), key=lambda region: region.start)
    main = _around_boot_memory([region for region in regions if not _special_role(region)])
    return [
        {
            "start": region.start,
            "size": region.length,
            "name": region.name,
            "role": _special_role(region) or ("main" if region.start in main else "other"),
            "sectors": _sectors(region),
            "erased_value": region.erased_byte_value,
        }
        for region in regions
    ]


def _special_role(region: Any) -> str | None:
    for role, pattern in ROLES_BY_NAME:
        if pattern.search(region.name):
            return role
    return "external" if region.is_external else None


def _around_boot_memory(regions: list[Any]) -> set[int]:
    """pyOCD lists UICR and the like as nameless flash, so only what joins boot memory is main."""
    runs: list[list[Any]] = []
    for region in regions:
        if runs and runs[-1][-1].end + 1 == region.start:
            runs[-1].append(region)
        else:
            runs.append([region])
    booting = [run for run in runs if any(region.is_boot_memory for region in run)]
    return {region.start for run in booting for region in run}


def _sectors(region: Any) -> list[int]:
    # A pack's region with mixed sector sizes reports the largest, and keeps the truth in a submap.
    parts = region.submap.regions or [region]
    sizes = [
        part.sector_size
        for part in parts
        if part.sector_size and part.start % part.sector_size == 0
        for _ in range(part.length // part.sector_size)
    ]
    return sizes if sum(sizes) == region.length else []
