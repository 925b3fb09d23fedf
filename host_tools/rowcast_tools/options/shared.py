"""The options that more than one stage uses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .declaration import option

Numbers = str | Sequence[float] | None


@dataclass(frozen=True, kw_only=True)
class PixelOptions:
    """How a picture becomes the model's input, whether it is a camera's frame or a sample."""

    framing: str = option(
        "When the shapes differ: crop to the middle, fit with a border, or stretch.",
        "crop",
        ("crop", "fit", "stretch"),
    )
    scaler: str = option("How to resize.", "bilinear", ("nearest", "bilinear", "area"))
    pixel_range: Numbers = option(
        "What the model takes for black and white, such as 0,1 or -1,1. "
        "By default, what its quantisation shows."
    )
    mean: Numbers = option("Subtracted after --pixel-range: one number, or one per channel.")
    std: Numbers = option("The divisor after --mean: one number, or one per channel.")
    channel_order: str = option("The order of colours that the model takes.", "rgb", ("rgb", "bgr"))


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    source: str = option(
        "How frames arrive; endless is a signal with no frames.",
        "buffer",
        ("buffer", "stream", "endless"),
    )


@dataclass(frozen=True, kw_only=True)
class TapOptions:
    tap: tuple[str, ...] = option("Keep this layer, by name or number, as a further output.", ())
    by_rows: tuple[str, ...] = option("Hand this output or layer to a callback, row by row.", ())
