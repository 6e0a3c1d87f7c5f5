"""OpenOCD's flash banks. It lists OTP and option bytes as it does main flash."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Literal

from hilgate_openocd.tcl import Reply
from hilgate_sdk import FlashBank

Role = Literal["main", "external", "otp", "options", "other"]

_BANK = re.compile(r"#(\d+) : (\S+) \((\S+)\) at (0x[0-9a-f]+), size (0x[0-9a-f]+)")
_SECTOR = re.compile(r"# *\d+: (0x[0-9a-f]+) \((0x[0-9a-f]+) ")
_EXTERNAL = re.compile(r"spi|smi|cfi|ath79|^rp2|^esp")
_OPTIONS = re.compile(r"uicr|lockbits|option|config|fuse|nv[lr]|super|userdata|info")
_MAIN = re.compile(
    r"(.*\.)?(p?flash[0-9ab]?|flash_(ns|alias_s|aprom)|main(_flash\w*)?|bank\d)(\.cpu\d)?"
)
# Where these drivers' special areas begin, whatever a script calls them.
_MAIN_ENDS = {"stm32": 0x0BF00000, "nrf5": 0x10000000, "efm32": 0x0FE00000}
_STM32_SECURE_ALIAS = 0x0C000000
_ERASED_TO_ZERO = ("stm32lx", "psoc4", "psoc5lp", "psoc6", "xmc4xxx")


def role(name: str, driver: str, start: int) -> Role:
    name = name.lower()
    if _EXTERNAL.search(driver):
        return "external"
    if "otp" in name:
        return "otp"
    if _OPTIONS.search(name):
        return "options"
    special = any(driver.startswith(d) and start >= end for d, end in _MAIN_ENDS.items())
    secure_alias = driver.startswith("stm32") and start == _STM32_SECURE_ALIAS
    return "main" if _MAIN.fullmatch(name) and (secure_alias or not special) else "other"


def read_banks(ask: Callable[[str], Reply], halted_for_flash: bool) -> list[FlashBank]:
    """Probing external flash drives its controller, so that waits until we are flashing."""
    sectors = {}
    for number, _name, driver, _start, _size in _BANK.findall(ask("flash banks").value):
        if halted_for_flash or not _EXTERNAL.search(driver):
            sectors[number] = _SECTOR.findall(ask(f"flash info {number} sectors").value)
    # A bank's address and size are known only once it has been probed.
    return [
        FlashBank(
            name=name,
            start=int(start, 16),
            size=int(size, 16),
            role=role(name, driver, int(start, 16)),
            sectors=_sizes(sectors.get(number, []), int(size, 16)),
            erased_value=0x00 if driver in _ERASED_TO_ZERO else 0xFF,
        )
        for number, name, driver, start, size in _BANK.findall(ask("flash banks").value)
        if int(size, 16)
    ]


def _sizes(sectors: list[tuple[str, str]], bank_size: int) -> tuple[int, ...]:
    """Empty unless the sectors fill the bank without a gap."""
    sizes, end = [], 0
    for offset, size in sectors:
        if int(offset, 16) != end:
            return ()
        sizes.append(int(size, 16))
        end += sizes[-1]
    return tuple(sizes) if end == bank_size else ()
