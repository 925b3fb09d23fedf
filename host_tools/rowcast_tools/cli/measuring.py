"""`profile` and `benchmark`."""

from __future__ import annotations

from typing import Any

import click

import rowcast_tools

from ..options import Options
from .compiling import compile_options
from .output import console, json_option, print_json, progress


@click.command("profile")
@click.argument("bundle")
@click.option("--input", "source", help="The frame to run. [default: seeded noise]")
@json_option
def profile_command(bundle: str, source: str | None, as_json: bool) -> None:
    """Count each layer's cycles in the emulator."""
    from ..reports.timing import profile_page

    profile = rowcast_tools.profile_bundle(bundle, source)
    if as_json:
        print_json(profile)
    else:
        console.print(profile_page(profile))


@click.command("benchmark")
@click.argument("corpus", envvar="ROWCAST_CORPUS")
@click.option("--only", multiple=True, help="Only models whose name holds this. Repeatable.")
@compile_options
@json_option
def benchmark_command(corpus: str, only: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Give RAM and cycles for each model in CORPUS/models, beside CORPUS/baselines."""
    from ..reports.timing import benchmark_table

    with progress("Measuring") as update:
        benchmark = rowcast_tools.benchmark_models(corpus, Options(**flags), only, update)
    if as_json:
        print_json(benchmark)
    else:
        click.echo(benchmark_table(benchmark))
