"""Which board a device belongs to."""

import re
from pathlib import Path
from typing import cast

import attrs

from hilgate_sdk import Driver, HilError, Invalid, field, user_state_root


@attrs.frozen(kw_only=True, slots=False)
class BoardChoice:
    board: str | None = field(
        "The board's name, or its folder's absolute path; by default, this project's own.", None
    )

    def __attrs_post_init__(self) -> None:
        if self.board is not None and not (_is_name(self.board) or _is_folder(self.board)):
            raise Invalid("must be up to 60 letters, digits, _ and -, or an absolute path", "board")
        getattr(super(), "__attrs_post_init__", lambda: None)()


def _is_name(board: str) -> bool:
    return bool(re.fullmatch(r"\w[\w-]{0,59}", board))


def _is_folder(board: str) -> bool:
    return Path(board).is_absolute() and "\0" not in board


def project_board(state_dir: Path) -> Path:
    return (state_dir / "sim").resolve()


def named_board(board: str) -> Path:
    # Lower case, so that a name means the same on every file system.
    return (user_state_root() / "sim" / board.lower() if _is_name(board) else Path(board)).resolve()


def folder_of(driver: Driver) -> Path:
    from hilgate_sdk.processes import in_workspace

    board = cast(BoardChoice, driver.config).board
    if board is None:
        return project_board(driver.host.state_dir)
    if in_workspace(
        Path(board) if _is_folder(board) else named_board(board), driver.host.workspace
    ):
        summary = f"The folder of the board {board} is in the workspace, where it could be edited."
        raise HilError("config_invalid", summary, ["Leave `board` out, or choose another folder."])
    return named_board(board)
