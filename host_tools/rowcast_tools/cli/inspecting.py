"""`inspect`."""

from __future__ import annotations

import click

import rowcast_tools

from .output import console, json_option, print_json


@click.command("inspect")
@click.argument("bundle")
@json_option
def inspect_command(bundle: str, as_json: bool) -> None:
    """Show a bundle's layers, plan and RAM map."""
    from ..reports.bundles import layer_table, ram_map, summary

    report = rowcast_tools.inspect_bundle(bundle)
    if as_json:
        print_json(report)
    else:
        console.print(summary(bundle, report), "", layer_table(report), "", ram_map(report))
