"""`check`."""

from __future__ import annotations

import sys
from typing import Any

import click

from ..options import Options
from .asking import board_port
from .compiling import compile_options
from .output import console, json_option, print_json


@click.command("check")
@click.argument("model")
@compile_options
@board_port
@json_option
def check_command(model: str, as_json: bool, **flags: Any) -> None:
    """List every problem with MODEL, or the boards that it fits."""
    from ..commands.check import check_model
    from ..reports.models import check_page

    report = check_model(model, Options(**flags))
    if as_json:
        print_json(report)
    if report["problems"]:
        click.echo(f"rowcast: {report['error']}", err=True)
        sys.exit(1)
    if not as_json:
        console.print(check_page(report))
