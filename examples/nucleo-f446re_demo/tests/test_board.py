import pytest

IMAGE = "build/Debug/nucleo-f446re_demo.elf"


@pytest.fixture(autouse=True)
def booted(dut, uart, can_bus):
    """The port and the bus are open before the flash, so nothing of the boot is missed."""
    dut.flash(IMAGE)
    uart.expect("Hello World")


def test_it_answers(uart):
    uart.command("ping", equals="pong")
    uart.absent("ERROR", duration_s=0.1)


def test_the_temperature_is_plausible(dut, uart):
    uart.command("temp", pattern=r"temp=(\d+)C", range=(20, 30))
    assert 20 <= dut.read("sensor.temperature_c") <= 30


def test_it_is_on_the_bus(can_bus):
    can_bus.expect(message="Heartbeat", signal="State", equals="Ready")
    can_bus.command(
        {"message": "SensorReply", "signal": "Tag", "equals": 7},
        message="SensorRequest",
        signals={"Tag": 7},
    )
