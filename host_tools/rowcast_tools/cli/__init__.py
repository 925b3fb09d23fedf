"""The `rowcast` command. Commands import their work when they run, so that help is quick."""

from __future__ import annotations

import sys
from importlib import import_module
from io import TextIOWrapper
from pkgutil import iter_modules
from typing import Any

import click

from ..errors import RowcastError
from .output import JSON_WANTED, print_json


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except RowcastError as error:
            if context.meta.get(JSON_WANTED):
                print_json({"error": str(error)})
            click.echo(f"rowcast: {error}", err=True)
            sys.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rowcast")
def main() -> None:
    """Run int8 CNNs row by row on stock MicroPython boards. Start with `rowcast demo`."""
    if isinstance(sys.stdout, TextIOWrapper):
        # A pipe on Windows has a code page, which cannot spell every label or file name.
        sys.stdout.reconfigure(errors="backslashreplace")


for _module in iter_modules(__path__):
    for _command in vars(import_module(f"{__name__}.{_module.name}")).values():
        if isinstance(_command, click.Command):
            main.add_command(_command)
