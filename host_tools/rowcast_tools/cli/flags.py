"""The options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any, TypeVar

import click
from click.core import ParameterSource

import rowcast_tools

from ..options import Options
from ..options.camera import CameraOptions
from ..options.declaration import flag_of
from ..options.decoding import DecodingOptions
from ..options.identity import IdentityOptions
from ..options.microphone import MicrophoneOptions
from ..options.model import ModelOptions
from ..options.planning import PlanningOptions
from ..options.tailoring import TailoringOptions
from ..options.target import TargetOptions
from .output import json_option

Command = TypeVar("Command", bound=Callable[..., None])

# An option that belongs to several groups is listed under the first.
_HEADINGS = {
    TargetOptions: "The board",
    PlanningOptions: "RAM and speed",
    TailoringOptions: "The network's size and outputs",
    DecodingOptions: "Finding objects",
    MicrophoneOptions: "The microphone",
    ModelOptions: "The model",
    CameraOptions: "The camera",
    IdentityOptions: "Telling bundles apart",
}

output_option = click.option(
    "-o", "--output", help="The bundle to write. [default: MODEL's name with .rcb]"
)


class CompilingCommand(click.Command):
    """A command with `compile_options`, which its help lists under headings."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        options = (each for each in self.get_params(context) if isinstance(each, click.Option))
        rows = {each.name: row for each in options if (row := each.get_help_record(context))}
        sections = {
            heading: [rows.pop(field.name) for field in fields(group) if field.name in rows]
            for group, heading in _HEADINGS.items()
        }
        for heading, section in {"Options": list(rows.values()), **sections}.items():
            with formatter.section(heading):
                formatter.write_dl(section)


def compile_options(command: Command) -> Command:
    """Adds a flag for each field of Options."""
    for field in reversed(fields(Options)):
        choices = field.metadata["choices"]
        command = click.option(
            flag_of(field.name),
            type=click.Choice(choices) if choices else None,
            default=field.default,
            show_default=bool(field.default),
            is_flag=field.default is False,
            multiple=field.default == (),
            help=field.metadata["help"],
        )(command)
    return command


def board_port(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --port to a command that needs a board only to ask what it is.

    The command gets the detected `Board` in place of `--board auto`.
    """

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


def connection_options(command: Command) -> Command:
    command = click.option(
        "--transport",
        type=click.Choice(("mpremote", "ampy")),
        default="mpremote",
        show_default=True,
        help="The library that talks to the board.",
    )(json_option(command))
    return click.option(
        "--port", metavar="PORT", help="Anything that mpremote takes. Default: the only board."
    )(command)
