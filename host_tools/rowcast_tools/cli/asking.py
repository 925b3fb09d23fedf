"""`--port`, for commands that need a board only to ask what it is."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import click
from click.core import ParameterSource

import rowcast_tools


def board_port(command: Callable[..., None]) -> Callable[..., None]:
    """Hands the command the detected `Board` in place of `--board auto`, which --port implies."""

    @click.option("--port", metavar="PORT", help="The board to ask. It implies --board auto.")
    @wraps(command)
    def asking(board: Any, port: str | None, **flags: Any) -> None:
        source = click.get_current_context().get_parameter_source("board")
        if board == "auto" or (port and source is ParameterSource.DEFAULT):
            board = rowcast_tools.detect_board(port)
        elif port:
            raise click.UsageError(f"--port is for --board auto. Leave out --board {board}.")
        command(board=board, **flags)

    return asking
