"""Options that say what the bundle will run on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ..targets.boards import Board
from .declaration import option


@dataclass(frozen=True, kw_only=True)
class TargetOptions:
    board: str | Path | Board = option("A board's name, a profile file, or auto to ask it.", "pico")
    kernels: str | None = option(
        "By default, native where the board has a back end.", choices=("native", "viper")
    )
