"""`hilgate sim`: the board as outside tools see it. These are for operators, not for agents."""

from __future__ import annotations

import contextlib
from pathlib import Path

from hilgate_sdk import Call, Command, HilError, Result, holder, operation
from hilgate_sim.settings import BoardChoice, named_board, project_board


def _folder(call: Call, choice: BoardChoice) -> Path:
    if choice.board:
        return named_board(choice.board)
    try:
        config = call.config
    except HilError as error:
        error.causes.append("A board with a name needs no config: give one, as in `sim start lab`.")
        raise
    chosen = {
        e.settings.board for e in config.devices.values() if isinstance(e.settings, BoardChoice)
    }
    if len(chosen) > 1:
        names = ", ".join(sorted(name or str(project_board(config.state_dir)) for name in chosen))
        summary = f"The config has several simulated boards: {names}."
        raise HilError("ambiguous_device", summary, ["Repeat the command with one of them."])
    name = next(iter(chosen), None)
    return named_board(name) if name else project_board(config.state_dir)


def _refuse_if_in_use(*keys: str) -> None:
    for record in filter(None, map(holder, keys)):
        if record.get("purpose"):
            summary = f"Process {record.get('pid')} is using the board, for {record['purpose']}."
            raise HilError("device_busy", summary, ["Wait until it has finished."], holder=record)


@operation(
    BoardChoice,
    effect="change",
    tool=False,
    command=Command("sim start", "hilgate sim start lab", ("board",)),
)
def sim_start(call: Call, choice: BoardChoice) -> Result:
    """Open a simulated board to outside tools, and say how to reach it."""
    from hilgate_sim import lease_keys, process

    folder = _folder(call, choice)
    _refuse_if_in_use(lease_keys.uart(folder, None))  # a pty gives the port another key
    with contextlib.closing(process.reach(folder, call.deadline)) as link:
        ways = link.request(call.deadline, "expose")
    return Result(
        "The board is open to every program on this machine, until `hilgate sim stop`.",
        probe_id=link.board["serial"],
        openocd=f'openocd -f "{ways["openocd_interface_cfg"]}" -f target/stm32f4x.cfg',
        pyocd=f"pyocd commander -u remote:127.0.0.1:{ways['pyocd_port']} -t stm32f412xe",
        serial_port=ways.get("pty"),
    )


@operation(
    BoardChoice, tool=False, command=Command("sim status", "hilgate sim status lab", ("board",))
)
def sim_status(call: Call, choice: BoardChoice) -> Result:
    """Show whether a simulated board is running, and count what has happened to it."""
    from hilgate_sim import process

    folder = _folder(call, choice)
    if (link := process.find(folder, call.deadline)) is None:
        return Result("The board is not running. It starts when it is used.", running=False)
    with contextlib.closing(link):
        return Result(
            f"The board is running, as process {link.board['pid']}.",
            running=True,
            powered=link.request(call.deadline, "powered"),
            open_to_outside_tools="stlink_port" in link.board,
            folder=str(folder),
            counters=link.request(call.deadline, "counters"),
        )


@operation(
    BoardChoice,
    effect="change",
    tool=False,
    command=Command("sim stop", "hilgate sim stop lab", ("board",)),
)
def sim_stop(call: Call, choice: BoardChoice) -> Result:
    """End a simulated board's process. Its flash is kept."""
    from hilgate_sim import lease_keys, process

    folder = _folder(call, choice)
    if (link := process.find(folder, call.deadline)) is None:
        return Result("The board was not running.", stopped=False)
    link.close()
    _refuse_if_in_use(
        lease_keys.probe(folder),
        lease_keys.uart(folder, link.board.get("pty")),
        lease_keys.bus(folder),
        lease_keys.power(folder),
    )
    process.stop(folder, call.deadline)
    return Result("The board has stopped. Its flash is kept.", stopped=True)


OPERATIONS = [sim_start, sim_status, sim_stop]
