"""Gathers the commands under `rowcast`, and turns expected failures into messages."""

from __future__ import annotations

import sys
from io import TextIOWrapper
from typing import Any

import click

from ..errors import RowcastError
from . import compiling, deploying, measuring, running, watching
from .output import print_json, wants_json

_TASKS = {
    heading: [each for each in vars(module).values() if isinstance(each, click.Command)]
    for heading, module in (
        ("Start from a camera", watching),
        ("Make a bundle from a model", compiling),
        ("Try it out", running),
        ("Put it on a board", deploying),
        ("Measure its speed", measuring),
    )
}


class _Group(click.Group):
    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, commands in _TASKS.items():
            with formatter.section(heading):
                rows = [(f"{c.name:{width}}", (c.help or "").partition("\n")[0]) for c in commands]
                formatter.write_dl(rows)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except RowcastError as error:
            if wants_json():
                print_json({"error": str(error)})
            click.echo(f"rowcast: {error}", err=True)
            sys.exit(1)


@click.group(
    cls=_Group,
    commands=[command for commands in _TASKS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="rowcast")
def main() -> None:
    """Run int8 CNNs row by row on stock MicroPython boards. Start with `rowcast demo`."""
    if isinstance(sys.stdout, TextIOWrapper):
        # A pipe on Windows has a code page, which cannot spell every label or file name.
        sys.stdout.reconfigure(errors="backslashreplace")
