"""The commands that put the runtime, a bundle and a program on a board."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import click

import rowcast_tools

from ..options import Options
from ..options.microphone import FAMILIES
from ..reports.bundles import summary
from ..reports.deploying import flashed_lines, pushed_lines
from ..targets.boards import Board, profile_text
from .flags import CompilingCommand, board_port, compile_options, connection_options, output_option
from .output import json_option, progress, show

yes_option = click.option("--yes", is_flag=True, help="Replace without asking.")
force_option = click.option("--force", is_flag=True, help="Skip the self-tests.")
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="If two copies do not fit, remove the old one first, unasked."
)


def confirmation(yes: bool) -> Callable[[str], bool]:
    """A script cannot be asked, so it needs a flag."""
    return lambda question: yes or (sys.stdin.isatty() and click.confirm(question, err=True))


@click.command(cls=CompilingCommand, context_settings={"default_map": {"board": "auto"}})
@click.argument("model")
@output_option
@click.option("--main", metavar="FILE", help="Install this program as the board's main.py.")
@compile_options
@yes_option
@force_option
@overwrite_option
@connection_options
def deploy(
    model: str,
    output: str | None,
    main: str | None,
    yes: bool,
    force: bool,
    overwrite: bool,
    port: str | None,
    transport: str,
    **flags: Any,
) -> None:
    """Compile MODEL for the board, install it with the runtime, and self-test it."""
    options, confirm = Options(**flags), confirmation(yes)
    with progress("Deploying") as update:
        outcome = rowcast_tools.deploy_model(
            model,
            port,
            options,
            output,
            main,
            confirm,
            update,
            transport,
            force,
            confirmation(overwrite),
        )
    lines = [*outcome["notes"], *pushed_lines(outcome)]
    if main:
        lines.append(f"{main} is the board's main.py, and starts at the next reset.")
    show(outcome, summary(outcome["bundle"], outcome["report"]), *lines)


@click.command()
@click.option("--image", metavar="FILE", help="First install this MicroPython .uf2 or ESP32 .bin.")
@click.option("--drive", metavar="FOLDER", help="The UF2 boot drive, if it is not found.")
@click.option("--erase", is_flag=True, help="With an ESP32 image: first erase all the flash.")
@yes_option
@force_option
@overwrite_option
@connection_options
def flash(
    image: str | None,
    drive: str | None,
    erase: bool,
    yes: bool,
    force: bool,
    overwrite: bool,
    port: str | None,
    transport: str,
) -> None:
    """Install the runtime on a board."""
    if image:
        rowcast_tools.install_micropython(image, confirmation(yes), port, drive, erase, transport)
    elif drive or erase:
        raise click.UsageError("--drive and --erase need --image.")
    with progress("Flashing the runtime") as update:
        outcome = rowcast_tools.flash_runtime(
            port, update, transport, force, confirmation(overwrite)
        )
    show(outcome, *flashed_lines(outcome))


@click.command()
@click.argument("bundle")
@force_option
@overwrite_option
@connection_options
def push(bundle: str, force: bool, overwrite: bool, port: str | None, transport: str) -> None:
    """Copy a bundle to a board, and self-test it there."""
    with progress("Pushing the bundle") as update:
        outcome = rowcast_tools.push_bundle(
            bundle, port, update, transport, force, confirmation(overwrite)
        )
    show(outcome, *pushed_lines(outcome))


@click.command()
@click.argument("bundle")
@connection_options
def verify(bundle: str, port: str | None, transport: str) -> None:
    """Run a bundle's self-test on a board."""
    outcome = rowcast_tools.verify_bundle(bundle, port, transport)
    note = "" if outcome["path"] else "\nThat was a temporary copy. Install it with `rowcast push`."
    show(outcome, f"{bundle} passed its self-test on {outcome['port']}.{note}")


@click.command()
@connection_options
def detect(port: str | None, transport: str) -> None:
    """Ask a board what it is, and print the answer as a profile for --board."""
    board = rowcast_tools.detect_board(port, transport)
    show(asdict(board), profile_text(board).rstrip())


@click.command()
@click.option("-o", "--output", default="main.py", show_default=True, help="The program to write.")
@click.option("--board", default="pico", show_default=True, help="A name, a profile or auto.")
@board_port
@click.option("--camera", help="A driver's preset and a size, such as esp32-rgb565:qqvga.")
@click.option("--microphone", type=click.Choice(FAMILIES), help="Listen to I2S, for such a model.")
@click.option("--bundle", default="net.rcb", show_default=True, help="Its name on the board.")
@yes_option
@json_option
def new(
    output: str,
    board: str | Board,
    camera: str | None,
    microphone: str | None,
    bundle: str,
    yes: bool,
) -> None:
    """Write a main.py that runs a network on a camera's frames, or on a microphone."""
    outcome = rowcast_tools.write_starter(
        output, board, camera, bundle, confirmation(yes), microphone
    )
    offer = ["Add --cores 2 for nearly twice the speed, unless your program starts a thread."]
    written = f"Wrote {output}. Install it with:\n{outcome['command']}"
    show(outcome, written, *offer * outcome["spare_core"])


@click.command()
@click.argument("folder")
@click.argument("bundles", nargs=-1)
@click.option("--board", help="A name, a profile or auto. [default: the first bundle's]")
@board_port
@click.option("--frozen", is_flag=True, help="Write a manifest for a firmware build instead.")
@json_option
def export(folder: str, bundles: tuple[str, ...], board: str | Board | None, frozen: bool) -> None:
    """Write the runtime and BUNDLES to FOLDER, for mpremote or a firmware build."""
    outcome = rowcast_tools.export_folder(folder, bundles, board, frozen)
    advice = (
        "Build MicroPython with FROZEN_MANIFEST set to the full path of its manifest.py. "
        "Before 1.29, also name its rowcast_bundles in USER_C_MODULES."
        if frozen
        else "In that folder, run `mpremote mip install package.json`."
    )
    loads = (f"Load with: net = rowcast.load({source})" for source in outcome["sources"])
    show(outcome, f"Wrote {len(outcome['files'])} files to {folder}. {advice}", *loads)
