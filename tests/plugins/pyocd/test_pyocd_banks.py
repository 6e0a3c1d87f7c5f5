"""Against the memory maps that pyOCD ships."""

import pytest
from pyocd.core.memory_map import FlashRegion
from pyocd.target import TARGET

from hilgate_pyocd.banks import describe_banks


@pytest.mark.parametrize(
    ("target", "roles"),
    [
        ("stm32f412xe", {0x08000000: "main", 0x08010000: "main", 0x08020000: "main"}),
        ("nrf52832", {0: "main", 0x10001000: "other"}),
        ("nrf52840", {0: "main", 0x10001000: "other"}),
    ],
)
def test_only_what_joins_boot_memory_is_main(target, roles):
    banks = describe_banks(TARGET[target].MEMORY_MAP)
    assert {bank["start"]: bank["role"] for bank in banks} == roles


def test_a_pack_s_mixed_sectors_and_special_banks_are_told():
    flash = FlashRegion(start=0, length=0x6000, sector_size=0x4000, is_boot_memory=True)
    flash.submap.add_region(FlashRegion(start=0, length=0x4000, sector_size=0x4000))
    flash.submap.add_region(FlashRegion(start=0x4000, length=0x2000, sector_size=0x1000))
    regions = [
        flash,
        FlashRegion(name="STM32F4xx_OPT", start=0x6000, length=4, sector_size=4),
        FlashRegion(name="STM32F4xx_OTP", start=0x7000, length=528, sector_size=528),
        FlashRegion(name="qspi", start=0x8000, length=0x1000, sector_size=256, is_external=True),
    ]
    banks = describe_banks(regions)
    assert [bank["role"] for bank in banks] == ["main", "options", "otp", "external"]
    assert banks[0]["sectors"] == [0x4000, 0x1000, 0x1000]
