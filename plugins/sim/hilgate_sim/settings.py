"""Which board a device belongs to."""

import re
from pathlib import Path

import attrs

from hilgate_sdk import HilError, Invalid, field, user_state_root

BOARD_DOC = "The board's name, or its folder's absolute path. By default, this project's own."


@attrs.frozen(kw_only=True, slots=False)
class BoardChoice:
    board: str | None = field(BOARD_DOC, None)

    def __attrs_post_init__(self) -> None:
        name = self.board
        if name is not None and not (
            re.fullmatch(r"\w[\w-]{0,59}", name) or Path(name).is_absolute()
        ):
            raise Invalid(
                "must be a name of letters, digits, _ and -, or an absolute path", "board"
            )
        getattr(super(), "__attrs_post_init__", lambda: None)()


def board_folder(board: str | None, state_dir: Path, workspace: Path) -> Path:
    from hilgate_sdk.processes import in_workspace

    if board is None:
        return (state_dir / "sim").resolve()
    if not Path(board).is_absolute():
        return (user_state_root() / "sim" / board.lower()).resolve()
    if in_workspace(Path(board), workspace):
        summary = f"The board's folder {board} is inside the workspace, where it could be edited."
        raise HilError("config_invalid", summary, ["Give `board` a plain name instead."])
    return Path(board).resolve()
