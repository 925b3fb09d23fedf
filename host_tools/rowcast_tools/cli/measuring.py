"""The commands that measure speed: in the emulator, on a board, and of Rowcast as a whole."""

from __future__ import annotations

from typing import Any

import click

import rowcast_tools

from ..commands.benchmarking.parts import PARTS
from ..options import Options
from ..reports.timing import bench_page, benchmark_tables, profile_page
from .flags import CompilingCommand, compile_options, connection_options
from .output import json_option, progress, show


@click.command("profile")
@click.argument("bundle")
@click.option("--input", "source", help="A picture or frame to run. [default: seeded noise]")
@json_option
def profile_command(bundle: str, source: str | None) -> None:
    """Count a bundle's cycles, layer by layer, in the emulator."""
    profile = rowcast_tools.profile_bundle(bundle, source)
    show(profile, profile_page(profile))


@click.command("bench")
@click.argument("bundle")
@connection_options
def bench_command(bundle: str, port: str | None, transport: str) -> None:
    """Time a bundle's layers on a board, beside the prediction."""
    outcome = rowcast_tools.bench_bundle(bundle, port, transport)
    show(outcome, bench_page(outcome))


@click.command("benchmark", cls=CompilingCommand)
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
    **flags: Any,
) -> None:
    """Time Rowcast itself: every feature, and CORPUS/models beside CORPUS/baselines."""
    with progress("Measuring") as update:
        benchmark = rowcast_tools.run_benchmark(corpus, parts, Options(**flags), only, port, update)
    show(benchmark, benchmark_tables(benchmark))
