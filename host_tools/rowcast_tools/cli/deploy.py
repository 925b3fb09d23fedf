"""The commands that change a board."""

from __future__ import annotations

from pathlib import Path

import click

from .output import console, json_option, print_json, progress

port_option = click.option(
    "--port", metavar="PORT", help="Anything that mpremote takes. Default: the only board."
)


@click.command()
@port_option
@json_option
def flash(port: str | None, as_json: bool) -> None:
    """Install the runtime on a board."""
    from ..deploy import flash_runtime

    with progress("Flashing the runtime") as update:
        outcome = flash_runtime(port, update)
    if as_json:
        print_json(outcome)
        return
    console.print(
        f"The runtime {'is now' if outcome['sent_bytes'] else 'was already'} in {outcome['path']} "
        f"on {outcome['port']}: {outcome['runtime_bytes']:,} bytes, for MicroPython "
        f"{outcome['micropython']} on {outcome['architecture']}."
    )


@click.command()
@click.argument("bundle", type=click.Path(path_type=Path))
@port_option
@json_option
def push(bundle: Path, port: str | None, as_json: bool) -> None:
    """Copy a bundle to a board."""
    from ..deploy import push_bundle

    with progress("Pushing the bundle") as update:
        outcome = push_bundle(bundle, port, update)
    if as_json:
        print_json(outcome)
        return
    console.print(
        f"{outcome['path']} {'is now' if outcome['sent_bytes'] else 'was already'} "
        f"on {outcome['port']}: {outcome['bundle_bytes']:,} bytes."
    )
    if not outcome["has_runtime"]:
        console.print("The board has no runtime yet. Install it with `rowcast flash`.")
    console.print(f"Load it with: net = rowcast.load({bundle.name!r})")
