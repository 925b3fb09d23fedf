"""The ways to run kernels that a board offers."""

from __future__ import annotations

from ..errors import RowcastError
from ..ir.program import Backend
from ..targets.boards import Board
from ..targets.cores import CORES
from .native.backend import NativeBackend, Style
from .viper.backend import ViperBackend


def backends_for(board: Board, kernels: str | None) -> list[Backend]:
    """From the quickest to the one with the smallest buffers."""
    if kernels == "native" and not CORES[board.core].native:
        raise RowcastError(f"{board.name} has no native back end. Use --kernels viper.")
    if kernels == "viper" or not CORES[board.core].native:
        return [ViperBackend(board.architecture)]
    return [NativeBackend(board.core, style) for style in Style]
