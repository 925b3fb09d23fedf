"""The commands that try a bundle on pictures and frames."""

from __future__ import annotations

from typing import Any

import click

import rowcast_tools
from rowcast.decoding import DECODERS

from ..files import ARRAYS, guard
from ..options.decoding import ANCHOR_UNITS
from ..reports.runs import (
    demo_page,
    evaluation_page,
    preview_page,
    result_entry,
    result_page,
    two_stage_page,
)
from .output import json_option, progress, show

on_option = click.option(
    "--on", default="emulator", help="emulator (the default), cpython, micropython or a port."
)
_SHARE = click.FloatRange(0, 1)


def _channel(_context: click.Context, _parameter: click.Parameter, text: str) -> int | str | None:
    if text not in ("auto", "none") and not text.isdecimal():
        raise click.BadParameter("Give a channel's number, none or auto.")
    return int(text) if text.isdecimal() else None if text == "none" else text


@click.command("run")
@click.argument("bundle")
@click.argument("inputs", nargs=-1, required=True)
@on_option
@click.option("--save", help="Write the outputs to this .npz file.")
@click.option("--save-input", metavar="FOLDER", help="Write what the model saw, as PNG files.")
@click.option("--top", type=click.IntRange(1), help="List this many classes.")
@click.option("--probabilities", is_flag=True, help="Turn a classifier's logits into these.")
@click.option(
    "--aim",
    metavar="X,Y,W[,H[,ANGLE]]",
    help="Aim the warp at the rectangle with this middle and size, in the frame's pixels.",
)
@click.option(
    "--decode",
    type=click.Choice(tuple(DECODERS)),
    help="The decoder that finds objects. [default: the bundle's]",
)
@click.option(
    "--threshold",
    type=float,
    help="The least score. [default: 0.5; YOLO, SSD 0.25; for sound, the bundle's cutoff]",
)
@click.option(
    "--overlap", type=_SHARE, help="Boxes with a higher IoU are one. [default: 0.45 for YOLO]"
)
@click.option("--anchors", help="A YOLO head's W,H,W,H,..., with a / between outputs.")
@click.option(
    "--anchor-units", type=click.Choice(ANCHOR_UNITS), help="[default: as their sizes suggest]"
)
@click.option("--score-output", type=click.IntRange(0), help="The output that scores landmarks.")
@click.option(
    "--channels-first/--channels-last",
    default=None,
    help="Whether the outputs are NCHW. [default: as the model's input is]",
)
@click.option(
    "--background",
    default="auto",
    callback=_channel,
    metavar="CHANNEL|none|auto",
    help="The channel of a heat map that is no class. [default: as the model shows]",
)
@click.option(
    "--draw", metavar="FOLDER", help="Write each frame with its objects and region marked."
)
@click.option(
    "--carry-state", is_flag=True, help="Take the inputs as one sequence, with no reset between."
)
@json_option
def run_command(
    bundle: str,
    inputs: tuple[str, ...],
    on: str,
    save: str | None,
    save_input: str | None,
    top: int | None,
    probabilities: bool,
    aim: str | None,
    decode: str | None,
    draw: str | None,
    carry_state: bool,
    **decoding: Any,
) -> None:
    """Run BUNDLE on pictures, sounds, raw frames, tensors, CSV, or folders of them."""
    from ..commands.running.aiming import corners_of
    from ..commands.running.decoding import fields_of
    from ..commands.running.intake import expand_inputs
    from ..commands.running.picturing import picture_paths

    report = rowcast_tools.inspect_bundle(bundle)
    decode = decode or report.get("decoder")
    cutoff = decoding["threshold"] if "microphone" in report["frames"] else None
    if not decode and (
        (draw and not aim) or decoding["anchors"] or decoding["threshold"] != cutoff
    ):
        raise rowcast_tools.RowcastError(
            "--draw, --threshold and --anchors need --decode. Say how to read the outputs."
        )
    sources = expand_inputs(inputs, report)
    # Whatever would be refused after the run is refused now.
    for folder, ending in ((save_input, "input"), (draw, "found")):
        if folder:
            picture_paths(bundle, sources, folder, ending)
    if save:
        guard(ARRAYS, save, inputs=[bundle, *(getattr(each, "path", each) for each in sources)])
    results, entries, found = [], [], []
    with progress("Running") as update:
        for source, result in zip(
            sources,
            rowcast_tools.run_bundle(bundle, sources, on, update, aim, cutoff, carry_state),
            strict=True,
        ):
            results.append(result)
            entries.append(result_entry(str(source), result))
            if top or probabilities:
                entries[-1]["top"] = rowcast_tools.best_classes(result, top or 1, probabilities)
            if result.view:
                entries[-1]["region"] = corners_of(result.view)
            found.append(rowcast_tools.find_objects(result, decode, **decoding) if decode else [])
            if decode:
                entries[-1]["objects"] = [fields_of(each) for each in found[-1]]
    if save_input:
        paths = rowcast_tools.save_inputs(bundle, sources, save_input, aim)
        for entry, path in zip(entries, paths, strict=True):
            entry["saved_input"] = str(path)
    if draw:
        paths = rowcast_tools.draw_objects(bundle, sources, found, draw, aim)
        for entry, path in zip(entries, paths, strict=True):
            entry["drawn"] = str(path)
    if save:
        rowcast_tools.save_results(save, results)
    show({"on": on, "results": entries}, result_page(entries, results))


@click.command("eval")
@click.argument("bundle")
@click.argument("folder")
@on_option
@json_option
def eval_command(bundle: str, folder: str, on: str) -> None:
    """Score BUNDLE on FOLDER, which has a subfolder of samples for each label, or on CSV."""
    with progress("Scoring") as update:
        evaluation = rowcast_tools.evaluate_bundle(bundle, folder, on, update)
    show(evaluation, evaluation_page(evaluation))


@click.command("preview")
@click.argument("frame")
@click.option("--camera", required=True, help="What is known of it, such as rgb565:320x240.")
@click.option("-o", "--output", default="preview.png", show_default=True)
@json_option
def preview_command(frame: str, camera: str, output: str) -> None:
    """Show a raw FRAME in each order of bytes that it might have."""
    preview = rowcast_tools.preview_frame(frame, camera, output)
    show(preview, preview_page(preview))


@click.command("demo")
@click.option("--two-stage", is_flag=True, help="Find digits in a frame, cut them out, read them.")
@json_option
def demo_command(two_stage: bool) -> None:
    """Compile a digit classifier for the Pico, and run it in the emulator."""
    if two_stage:
        pair = rowcast_tools.run_two_stage_demo()
        show(pair, two_stage_page(pair))
    else:
        demo = rowcast_tools.run_demo()
        show(demo, demo_page(demo))
