"""The commands that work on a board."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import cache
from typing import Any

import click

import rowcast_tools

from ..options import Options
from ..targets.boards import Board, profile_text
from .asking import board_port
from .compiling import Command, compile_options
from .output import console, json_option, print_json, progress

yes_option = click.option("--yes", is_flag=True, help="Replace without asking.")
force_option = click.option("--force", is_flag=True, help="Skip the self-tests.")


def connection_options(command: Command) -> Command:
    command = click.option(
        "--transport",
        type=click.Choice(("mpremote", "ampy")),
        default="mpremote",
        show_default=True,
        help="The library that talks to the board.",
    )(json_option(command))
    return click.option(
        "--port", metavar="PORT", help="Anything that mpremote takes. Default: the only board."
    )(command)


def confirmation(yes: bool) -> Callable[[str], bool]:
    """A script cannot be asked, so it needs --yes."""
    return lambda question: yes or (sys.stdin.isatty() and click.confirm(question, err=True))


@contextmanager
def _sending(description: str) -> Iterator[Callable[[int, int], None]]:
    """A progress bar that appears with the first byte, after any question."""
    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(progress(description)))
        yield lambda done, total: bar()(done, total)


@click.command(context_settings={"default_map": {"board": "auto"}})
@click.argument("model")
@click.option("-o", "--output", help="The bundle to write. [default: MODEL's name with .rcb]")
@click.option("--main", metavar="FILE", help="Install this program as the board's main.py.")
@compile_options
@yes_option
@force_option
@connection_options
def deploy(
    model: str,
    output: str | None,
    main: str | None,
    yes: bool,
    force: bool,
    port: str | None,
    transport: str,
    as_json: bool,
    **flags: Any,
) -> None:
    """Compile MODEL for the board, install it with the runtime, and self-test it."""
    from ..reports.bundles import summary

    options, confirm = Options(**flags), confirmation(yes)
    with _sending("Deploying") as update:
        outcome = rowcast_tools.deploy_model(
            model, port, options, output, main, confirm, update, transport, force
        )
    if as_json:
        print_json(outcome)
        return
    console.print(summary(outcome["bundle"], outcome["report"]))
    for note in outcome["notes"]:
        click.echo(note)
    _print_pushed(outcome)
    if main:
        click.echo(f"{main} is the board's main.py, and starts at the next reset.")


@click.command()
@click.option("--image", metavar="FILE", help="First install this MicroPython .uf2 or ESP32 .bin.")
@click.option("--drive", metavar="FOLDER", help="The UF2 boot drive, if it is not found.")
@click.option("--erase", is_flag=True, help="With an ESP32 image: first erase all the flash.")
@yes_option
@force_option
@connection_options
def flash(
    image: str | None,
    drive: str | None,
    erase: bool,
    yes: bool,
    force: bool,
    port: str | None,
    transport: str,
    as_json: bool,
) -> None:
    """Install the runtime on a board."""
    if image:
        rowcast_tools.install_micropython(image, confirmation(yes), port, drive, erase, transport)
    elif drive or erase:
        raise click.UsageError("--drive and --erase need --image.")
    with _sending("Flashing the runtime") as update:
        outcome = rowcast_tools.flash_runtime(port, update, transport, force)
    if as_json:
        print_json(outcome)
        return
    click.echo(
        f"The runtime {'is now' if outcome['sent_bytes'] else 'was already'} in {outcome['path']} "
        f"on {outcome['port']}: {outcome['runtime_bytes']:,} bytes, for MicroPython "
        f"{outcome['micropython']} on {outcome['architecture']}."
    )


@click.command()
@click.argument("bundle")
@force_option
@connection_options
def push(bundle: str, force: bool, port: str | None, transport: str, as_json: bool) -> None:
    """Copy a bundle to a board, and self-test it there."""
    with _sending("Pushing the bundle") as update:
        outcome = rowcast_tools.push_bundle(bundle, port, update, transport, force)
    if as_json:
        print_json(outcome)
    else:
        _print_pushed(outcome)


def _print_pushed(outcome: dict[str, Any]) -> None:
    tested = ", and it passed its self-test" if outcome["self_tested"] else ""
    click.echo(
        f"{outcome['path']} {'is now' if outcome['sent_bytes'] else 'was already'} "
        f"on {outcome['port']}: {outcome['bundle_bytes']:,} bytes{tested}."
    )
    if outcome["weights_in_ram"]:
        click.echo(
            "The board has no writable ROMFS, so the weights will be read into RAM. "
            "Compile with --weights file to leave them in flash."
        )
    if outcome["hidden_copy"]:
        click.echo(f"The older {outcome['hidden_copy']} is still there, but this copy comes first.")
    if not outcome["has_runtime"]:
        click.echo("The board has no runtime yet. Install it with `rowcast flash`.")
    click.echo(f"Load it with: net = rowcast.load({outcome['name']!r})")


@click.command()
@click.argument("bundle")
@connection_options
def verify(bundle: str, port: str | None, transport: str, as_json: bool) -> None:
    """Run a bundle's self-test on a board."""
    outcome = rowcast_tools.verify_bundle(bundle, port, transport)
    if as_json:
        print_json(outcome)
        return
    click.echo(f"{bundle} passed its self-test on {outcome['port']}.")
    if not outcome["path"]:
        click.echo("That was a temporary copy. Install it with `rowcast push`.")


@click.command()
@click.argument("bundle")
@connection_options
def bench(bundle: str, port: str | None, transport: str, as_json: bool) -> None:
    """Time each layer on a board, beside the prediction."""
    from ..reports.bench import bench_page

    outcome = rowcast_tools.bench_bundle(bundle, port, transport)
    if as_json:
        print_json(outcome)
    else:
        console.print(bench_page(outcome))


@click.command()
@connection_options
def detect(port: str | None, transport: str, as_json: bool) -> None:
    """Ask a board what it is, and print the answer as a profile for --board."""
    board = rowcast_tools.detect_board(port, transport)
    if as_json:
        print_json(asdict(board))
    else:
        click.echo(profile_text(board), nl=False)


@click.command()
@click.option("-o", "--output", default="main.py", show_default=True, help="The program to write.")
@click.option("--board", default="pico", show_default=True, help="A name, a profile or auto.")
@board_port
@click.option("--camera", help="A driver's preset and a size, such as esp32-rgb565:qqvga.")
@click.option("--bundle", default="net.rcb", show_default=True, help="Its name on the board.")
@yes_option
@json_option
def new(
    output: str, board: str | Board, camera: str | None, bundle: str, yes: bool, as_json: bool
) -> None:
    """Write a main.py that runs a network on a camera's frames."""
    outcome = rowcast_tools.write_starter(output, board, camera, bundle, confirmation(yes))
    if as_json:
        print_json(outcome)
    else:
        click.echo(f"Wrote {output}. Install it with:\n{outcome['command']}")


@click.command()
@click.argument("folder")
@click.argument("bundles", nargs=-1)
@click.option("--board", help="A name, a profile or auto. [default: the first bundle's]")
@board_port
@click.option("--frozen", is_flag=True, help="Write a manifest for a firmware build instead.")
@json_option
def export(
    folder: str, bundles: tuple[str, ...], board: str | Board | None, frozen: bool, as_json: bool
) -> None:
    """Write the runtime and BUNDLES to FOLDER, for mpremote or a firmware build."""
    outcome = rowcast_tools.export_folder(folder, bundles, board, frozen)
    if as_json:
        print_json(outcome)
        return
    click.echo(
        f"Wrote {len(outcome['files'])} files to {folder}. "
        + (
            "Build MicroPython with FROZEN_MANIFEST set to the full path of its manifest.py. "
            "Before 1.29, also name its rowcast_bundles in USER_C_MODULES."
            if frozen
            else "In that folder, run `mpremote mip install package.json`."
        )
    )
    for source in outcome["sources"]:
        click.echo(f"Load with: net = rowcast.load({source})")
