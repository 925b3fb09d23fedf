"""The commands that make a bundle from a model, and show what is in it."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

import rowcast_tools

from ..options import Options
from ..reports.bundles import layer_table, plan_table, ram_map, sharing_table, summary
from ..reports.models import check_page
from .flags import CompilingCommand, board_port, compile_options, output_option
from .output import json_option, show


@click.command("check", cls=CompilingCommand)
@click.argument("model")
@compile_options
@board_port
@json_option
def check_command(model: str, **flags: Any) -> None:
    """List every problem with MODEL, or the boards that it fits."""
    report = rowcast_tools.check_model(model, Options(**flags))
    if report["problems"]:
        show(report)
        click.echo(f"rowcast: {report['error']}", err=True)
        sys.exit(1)
    show(report, check_page(report))


@click.command("compile", cls=CompilingCommand)
@click.argument("model")
@output_option
@compile_options
@board_port
@json_option
def compile_command(model: str, output: str | None, **flags: Any) -> None:
    """Plan MODEL for a board, and write a bundle."""
    output = output or f"{Path(model).absolute().stem}.rcb"
    report = rowcast_tools.compile_model(model, output, Options(**flags))
    show(report, summary(output, report))


@click.command("inspect")
@click.argument("bundle")
@click.option("--html", metavar="REPORT.html", help="Write the report as one web page instead.")
@click.option("--measure", is_flag=True, help="With --html, count cycles in the emulator.")
@click.option("--code", type=int, metavar="LAYER", help="List this layer's machine code instead.")
@json_option
def inspect_command(bundle: str, html: str | None, measure: bool, code: int | None) -> None:
    """Show a bundle's layers, plan and RAM map."""
    if measure and html is None:
        raise click.UsageError("--measure belongs to --html. `rowcast profile` prints the cycles.")
    report = rowcast_tools.inspect_bundle(bundle)
    listing = None if code is None else rowcast_tools.disassemble_layer(bundle, code)
    if html is not None:
        rowcast_tools.write_html_report(bundle, html, measure)
    if listing is not None:
        show({**report, "disassembly": listing}, *listing)
    elif html is not None:
        show(report, f"Wrote {html}.")
    else:
        parts = (layer_table(report), "", ram_map(report), "", plan_table(report))
        show(report, summary(bundle, report), "", *parts)


@click.command("arena", cls=CompilingCommand)
@click.argument("networks", nargs=-1, required=True)
@click.option("-o", "--output", default=".", metavar="FOLDER", help="Where the bundles go.")
@compile_options
@board_port
@json_option
def arena_command(networks: tuple[str, ...], output: str, **flags: Any) -> None:
    """Plan models, or check bundles, that take turns in one arena."""
    shared = rowcast_tools.plan_together(networks, output, Options(**flags))
    show(shared, sharing_table(shared))
