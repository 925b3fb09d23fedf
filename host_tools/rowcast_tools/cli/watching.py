"""The commands that start from a camera: one saves its photos, and one learns from them."""

from __future__ import annotations

import shlex
import signal
import threading
import webbrowser
from contextlib import suppress
from typing import Any

import click

import rowcast_tools

from ..options.shared import PixelOptions
from ..reports.training import training_page
from .flags import connection_options
from .output import json_option, progress, show, wants_json


@click.command()
@click.argument("bundle", required=False)
@click.option(
    "--camera",
    help="A driver's preset and a size, such as esp32-jpeg:qvga. [default: the bundle's]",
)
@click.option(
    "--photos", default="photos", show_default=True, metavar="FOLDER", help="Where to save photos."
)
@click.option("--board", help="For its camera's pins: esp32-cam or xiao-esp32s3-sense.")
@click.option("--main", metavar="FILE", help="Take frames from this program, not the preset's.")
@click.option(
    "--yuv-range",
    type=click.Choice(("full", "video")),
    default="full",
    help="The range of Y, as for deploy.",
)
@click.option("--thermal-range", metavar="LOW,HIGH", help="The readings that are black and white.")
@click.option("--threshold", type=float, help="The least score of an object that is drawn.")
@click.option("--http-port", type=int, default=0, help="The page's port. [default: any free one]")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@connection_options
def watch(no_browser: bool, **settings: Any) -> None:
    """Show a board's camera and its answers in a browser, and save photos.

    Without BUNDLE, one that is on the board answers. PORT may be a folder of pictures.
    """
    # Being told to end is the same as Ctrl-C, so that the board's own program starts again.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), rowcast_tools.watch_camera(**settings) as page:
        show({"url": page.url}, f"Watching at {page.url}\nPress Ctrl-C to stop.")
        if not no_browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=(page.url,), daemon=True).start()
        with suppress(KeyboardInterrupt):
            page.wait()
        counts = [f"{each['name']} {each['count']}" for each in page.state()["classes"]]
        if len(counts) > 1 and not wants_json():
            command = shlex.join(["rowcast", "train", settings["photos"], "-o", "model.onnx"])
            click.echo(f"\nPhotos: {', '.join(counts)}. To learn from them:\n{command}")


@click.command("train")
@click.argument("folder")
@click.option("-o", "--output", default="model.onnx", show_default=True, help="The model to write.")
@click.option("--base", metavar="MODEL", help="A classifier to build on. [default: MobileNetV3]")
@click.option("--size", type=int, help="The input's side in pixels. [default: 96, or the base's]")
@click.option("--pixel-range", help="What --base takes for black and white, such as 0,1 or -1,1.")
@click.option("--mean", help="What --base has subtracted after --pixel-range.")
@click.option("--std", help="Its divisor after --mean.")
@click.option(
    "--channel-order", type=click.Choice(("rgb", "bgr")), default="rgb", help="Its colours."
)
@json_option
def train_command(
    folder: str, output: str, base: str | None, size: int | None, **flags: Any
) -> None:
    """Make a model from FOLDER, with a subfolder of photos per class."""
    with progress("Training") as update:
        training = rowcast_tools.train_model(
            folder, output, base, size, PixelOptions(**flags), update
        )
    show(training, *training_page(training))
