"""`profile` and `benchmark`."""

from __future__ import annotations

from typing import Any

import click

import rowcast_tools

from ..commands.benchmarking import PARTS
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
@click.argument("corpus", envvar="ROWCAST_CORPUS", required=False)
@click.option(
    "--part", "parts", type=click.Choice([*PARTS]), multiple=True, help="Only this. Repeatable."
)
@click.option("--only", multiple=True, help="Only models, shapes or ops whose name holds this.")
@click.option("--port", help="A board with the runtime, on which to time its API too.")
@compile_options
@json_option
def benchmark_command(
    corpus: str | None,
    parts: tuple[str, ...],
    only: tuple[str, ...],
    port: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Time every feature, and each model in CORPUS/models beside CORPUS/baselines."""
    from ..reports.timing import benchmark_tables

    with progress("Measuring") as update:
        benchmark = rowcast_tools.run_benchmark(corpus, parts, Options(**flags), only, port, update)
    if as_json:
        print_json(benchmark)
    else:
        click.echo(benchmark_tables(benchmark))
