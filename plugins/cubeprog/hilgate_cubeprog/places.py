"""Where STM32CubeProgrammer's installers put it."""

from __future__ import annotations

import os
import re
from pathlib import Path

PROGRAM = "STM32_Programmer_CLI"
_TREE = "STMicroelectronics/STM32Cube/STM32CubeProgrammer"
_IN_TOOLSET = "STM32CubeProgrammer/bin"


def usual_folders(platform: str) -> list[Path]:
    if platform == "win32":
        roots = filter(None, map(os.environ.get, ("PROGRAMFILES", "PROGRAMFILES(X86)")))
        toolsets = _newest_first(Path(os.environ.get("SYSTEMDRIVE", "C:") + "/ST"))
        return [*(Path(root, _TREE, "bin") for root in roots), *toolsets]
    if platform == "darwin":
        contents = Path("/Applications", _TREE, "STM32CubeProgrammer.app/Contents")
        return [contents / "MacOs/bin", contents / "Resources/bin", *_newest_first(Path("/opt/ST"))]
    installed = [root / _TREE / "bin" for root in (Path.home(), Path("/usr/local"))]
    return [*installed, *_newest_first(Path("/opt/st"))]


def _newest_first(root: Path) -> list[Path]:
    """Its copies in STM32CubeCLT, whose versions are installed side by side."""
    toolsets = [path for path in root.glob("*") if path.name.lower().startswith("stm32cubeclt")]
    toolsets.sort(key=lambda path: [*map(int, re.findall("[0-9]+", path.name))], reverse=True)
    return [toolset / _IN_TOOLSET for toolset in toolsets]
