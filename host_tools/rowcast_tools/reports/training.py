"""What `train` made, and how well it does on the photos that it held out."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import RenderableType

from .runs import evaluation_page

if TYPE_CHECKING:
    from ..commands.training.train import Training

_MISTAKES_SHOWN = 5


def training_page(training: Training) -> list[RenderableType]:
    parts: list[RenderableType] = []
    if evaluation := training["evaluation"]:
        parts += ["On the photos that were held out, in the board's arithmetic:", ""]
        parts.append(evaluation_page(evaluation))
        line = "  {input} was taken for {label} ({score:.2f})"
        parts += [*map(line.format_map, evaluation["mistakes"][:_MISTAKES_SHOWN]), ""]
    if unscored := training["unscored"]:
        parts.append(
            f"No score for {', '.join(unscored)}: the photos are too alike to hold any out, or "
            "are all one burst. Add some from other places or angles, or in other light."
        )
    height, width, _ = training["picture"]
    return [
        *parts,
        f"Wrote {training['model']}, from {training['learned_from']:,} photos at {width}x{height}.",
        "Next, give it to `rowcast deploy` with your --camera.",
    ]
