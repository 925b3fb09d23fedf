"""`inspect` and `arena`."""

from __future__ import annotations

import click

import rowcast_tools

from .output import console, json_option, print_json


@click.command("inspect")
@click.argument("bundle")
@click.option("--html", metavar="REPORT.html", help="Write the report as one web page instead.")
@click.option("--measure", is_flag=True, help="With --html, count cycles in the emulator.")
@click.option("--code", type=int, metavar="LAYER", help="List this layer's machine code instead.")
@json_option
def inspect_command(
    bundle: str, html: str | None, measure: bool, code: int | None, as_json: bool
) -> None:
    """Show a bundle's layers, plan and RAM map."""
    from ..reports.bundles import layer_table, plan_table, ram_map, summary

    if measure and html is None:
        raise click.UsageError("--measure belongs to --html. `rowcast profile` prints the cycles.")
    report = rowcast_tools.inspect_bundle(bundle)
    if code is not None:
        report["disassembly"] = rowcast_tools.disassemble_layer(bundle, code)
    if html is not None:
        rowcast_tools.write_html_report(bundle, html, measure)
    if as_json:
        print_json(report)
    elif code is not None:
        click.echo("\n".join(report["disassembly"]))
    elif html is not None:
        console.print(f"Wrote {html}.")
    else:
        parts = (layer_table(report), "", ram_map(report), "", plan_table(report))
        console.print(summary(bundle, report), "", *parts)


@click.command("arena")
@click.argument("bundles", nargs=-1, required=True)
@json_option
def arena_command(bundles: tuple[str, ...], as_json: bool) -> None:
    """Say what arena several bundles need, to take turns in it."""
    from ..reports.bundles import sharing_table

    shared = rowcast_tools.shared_arena(bundles)
    if as_json:
        print_json(shared)
    else:
        console.print(sharing_table(shared))
