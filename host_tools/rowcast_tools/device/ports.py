"""Finds the board that a PORT names, and says why one will not open."""

from __future__ import annotations

import os
from typing import Any

from mpremote import main
from serial.tools import list_ports

from ..errors import RowcastError

_NO_BOARD = (
    "No board was found. Plug in one that runs MicroPython, with a cable that carries data, "
    "or name its port. For a blank board, see `rowcast flash --image`."
)


def resolve_port(port: str | None) -> str:
    """Returns the name for `mpremote connect`. None means the only board that is plugged in."""
    if port is None:
        return _only_board()
    words = [port]
    main.prepare_command_expansions(main.load_user_config())
    main.do_command_expansion(words)
    return words[1] if len(words) == 2 and words[0] == "connect" else port


def _only_board() -> str:
    boards = sorted(each.device for each in list_ports.comports() if each.vid is not None)
    if not boards:
        raise RowcastError(_NO_BOARD)
    if len(boards) > 1:
        raise RowcastError(f"There are several boards: {', '.join(boards)}. Pick one with --port.")
    return str(boards[0])


def device_of(port: str) -> str:
    """The serial device for a resolved port, for tools that know only those."""
    if port == "auto":
        return _only_board()
    by_id = {_by_id(each): str(each.device) for each in list_ports.comports()}
    return by_id.get(port, port.removeprefix("port:"))


def why_closed(port: str) -> str:
    """mpremote gives one reason for every failure, so this looks for the real one."""
    port = port.removeprefix("port:")
    if port == "auto":
        _only_board()
    if os.path.exists(port) and not os.access(port, os.R_OK | os.W_OK):
        return (
            f"You have no permission to use {port}. "
            "Join the group that owns it (often dialout), and log in again."
        )
    names = {name for each in list_ports.comports() for name in (each.device, _by_id(each))}
    if port == "auto" or port in names or os.path.exists(port):
        return (
            f"The port {port} is busy, or is not a serial port. "
            "Close any program that is using it, such as Thonny or mpremote."
        )
    return f"There is no board at {port}. Plug it in; `mpremote devs` lists the ports."


def _by_id(port: Any) -> str:
    return f"id:{port.serial_number}"
