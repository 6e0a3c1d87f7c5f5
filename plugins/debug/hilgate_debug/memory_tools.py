"""The operations that read and write variables, memory and registers."""

from __future__ import annotations

from hilgate_debug.arguments import (
    Check,
    Dump,
    Named,
    Ram,
    ReadMemory,
    ReadSymbol,
    Registers,
    WriteMemory,
)
from hilgate_debug.session_tools import EXECUTE, PROBE
from hilgate_sdk import Call, Command, Result, operation


def _check_named(call: Call, arguments: Named) -> None:
    from hilgate_debug import reading

    reading.check_named(call, arguments)


def _to_halt(arguments: Registers | Check) -> list[str]:
    return [EXECUTE] * arguments.halt


@operation(Named, uses=PROBE)
def debug_symbol_info(call: Call, arguments: Named) -> Result:
    """A symbol's address, size and type."""
    from hilgate_debug import reading

    return reading.info(call, arguments)


@operation(
    Named, uses=PROBE, command=Command("read", "hilgate read sensor.temperature_c", ("symbol",))
)
def debug_symbol_value(call: Call, arguments: Named) -> Result:
    """Read a typed variable or a peripheral while the core runs. It needs no session."""
    from hilgate_debug import reading

    return reading.value(call, arguments)


@operation(ReadSymbol, uses=PROBE, tool=False, action="read_symbol", check=_check_named)
def check_symbol(call: Call, arguments: ReadSymbol) -> Result:
    """Read a variable or a peripheral field, and judge its value."""
    from hilgate_debug import reading

    return reading.judged_value(call, arguments)


@operation(Dump, uses=PROBE, effect="change", action="dump_memory", check=_check_named)
def debug_dump_symbol_ihex(call: Call, arguments: Dump) -> Result:
    """Save a variable's memory as an Intel HEX file."""
    from hilgate_debug import reading

    return reading.dump(call, arguments)


@operation(ReadMemory, uses=PROBE)
def debug_read_memory(call: Call, arguments: ReadMemory) -> Result:
    """Read raw memory while the core runs."""
    from hilgate_debug import reading

    return reading.memory(call, arguments)


@operation(WriteMemory, uses=PROBE, permissions=["allow_memory_write"], effect="destructive")
def debug_write_memory(call: Call, arguments: WriteMemory) -> Result:
    """Write to RAM or a register, never to flash."""
    from hilgate_debug import writing

    return writing.write(call, arguments)


@operation(
    Ram,
    uses=PROBE,
    permissions=lambda arguments: ["allow_memory_write"] * (arguments.write is not None),
    tool=False,
    command=Command("ram", "hilgate ram 0x20000000 --words 4", ("location",)),
)
def ram(call: Call, arguments: Ram) -> Result:
    """Read words of memory at a symbol or an address, or write one."""
    from hilgate_debug import reading, writing

    action = reading.memory if arguments.write is None else writing.write_and_read
    return action(call, arguments)


@operation(
    Registers,
    uses=PROBE,
    permissions=_to_halt,
    effect="change",
    command=Command("registers", "hilgate registers pc sp --halt", ("names",)),
)
def debug_read_registers(call: Call, arguments: Registers) -> Result:
    """Read the registers of a halted core."""
    from hilgate_debug import reading

    return reading.registers(call, arguments)


@operation(
    Check,
    uses=PROBE,
    permissions=_to_halt,
    tool=False,
    command=Command("check", "hilgate check checks/boot.toml", ("checks_path",)),
)
def check_target(call: Call, arguments: Check) -> Result:
    """Judge a file of conditions on variables, memory and registers."""
    from hilgate_debug import checks

    return checks.run(call, arguments)


MEMORY_TOOLS = [
    debug_symbol_info,
    debug_symbol_value,
    check_symbol,
    debug_dump_symbol_ihex,
    debug_read_memory,
    debug_write_memory,
    ram,
    debug_read_registers,
    check_target,
]
