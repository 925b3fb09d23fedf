"""`compile`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

import rowcast_tools

from ..options import Options
from ..options.declaration import flag_of
from .asking import board_port
from .output import console, json_option, print_json

Command = TypeVar("Command", bound=Callable[..., None])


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


@click.command("compile")
@click.argument("model")
@click.option("-o", "--output", help="The bundle to write. [default: MODEL's name with .rcb]")
@compile_options
@board_port
@json_option
def compile_command(model: str, output: str | None, as_json: bool, **flags: Any) -> None:
    """Plan MODEL for a board, and write a bundle."""
    from ..reports.bundles import summary

    output = output or f"{Path(model).stem}.rcb"
    report = rowcast_tools.compile_model(model, output, Options(**flags))
    if as_json:
        print_json(report)
    else:
        console.print(summary(output, report))
