"""The ways to run kernels that a board offers."""

from __future__ import annotations

from .boards import Board
from .errors import RowcastError
from .runtime.viper_backend import ViperBackend
from .stage import Backend


def backends_for(board: Board, kernels: str | None) -> list[Backend]:
    """From the quickest to the one with the least code."""
    if kernels == "native":
        raise RowcastError(f"{board.name} has no native back end. Use --kernels viper.")
    return [ViperBackend(board.architecture)]
