"""`run` and `demo`."""

from __future__ import annotations

import click

import rowcast_tools

from .output import console, json_option, print_json, progress


@click.command("run")
@click.argument("bundle")
@click.argument("inputs", nargs=-1, required=True)
@click.option(
    "--on", default="emulator", help="emulator (the default), cpython, micropython or a port."
)
@click.option("--save", help="Write the outputs to this .npz file.")
@json_option
def run_command(
    bundle: str, inputs: tuple[str, ...], on: str, save: str | None, as_json: bool
) -> None:
    """Run BUNDLE on pictures, raw frames or .npy tensors."""
    from ..reports.runs import result_json, result_table

    results = []
    with progress("Running") as update:
        for result in rowcast_tools.run_bundle(bundle, inputs, on):
            results.append(result)
            update(len(results), len(inputs))
    if save:
        rowcast_tools.save_results(save, results)
    if as_json:
        print_json({"on": on, "results": list(map(result_json, inputs, results))})
    else:
        console.print(result_table(inputs, results))


@click.command("demo")
@json_option
def demo_command(as_json: bool) -> None:
    """Compile a digit classifier for the Pico, and run it in the emulator."""
    from ..reports.runs import demo_page

    demo = rowcast_tools.run_demo()
    if as_json:
        print_json(demo)
    else:
        console.print(demo_page(demo))
