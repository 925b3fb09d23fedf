"""Finds the board that a user names. Only commands may ask a real one."""

from __future__ import annotations

from pathlib import Path

from ..targets import boards


def load_board(name: str | Path | boards.Board) -> boards.Board:
    """A built-in board by name, a profile file by path, or "auto" to ask the only board."""
    if name != "auto":
        return boards.load_board(name)
    # The serial libraries are slow to import, and most commands do not need them.
    from ..device.detection import detect_board

    return detect_board()
