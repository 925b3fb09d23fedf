"""A warp, aimed through `net.warp`, of a source whose rows pass by only once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rowcast import layout
from rowcast.aiming import words_of
from rowcast.kernels import pixels, row_warp, warp

from ..layer import Layer, Target
from ..op import Op
from ..spans import Span
from ..tensors import Arrays, Int8Array, Shape, Tensor, Tensors
from .pixels import levels, stored
from .warp import sample


@dataclass(frozen=True)
class RowWarp(Op):
    """Any sample may come last, so its result is one row that holds the whole `picture`.

    `view` is used until the caller sets one. A `border` of None repeats the source's edge.
    """

    picture: Shape
    view: tuple[float, ...]
    border: int | None
    swaps_colours: bool = False
    label = "warp"

    @property
    def shape(self) -> Shape:
        return Shape(1, self.picture.height, self.picture.row_bytes)

    def plan(self, source: Shape) -> dict[str, Any]:
        """What `rowcast.jpeg_warp` needs to know."""
        return {
            "width": source.width,
            "height": source.height,
            "view": [self.picture.width, self.picture.height, *self.view],
            "words": words_of(*self.view),
        }

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return (Span(2, padding=1),)

    def units(self, sources: Tensors, result: Tensor) -> int:
        return sources[0].shape.height + 1

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        border = None if self.border is None else np.array(self.border)
        picture = sample(stored(values[0]), words_of(*self.view), self.picture, border, 0)
        return levels(picture[..., ::-1] if self.swaps_colours else picture).reshape(result.shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        source, picture = sources[0].shape, self.picture
        parameters = {
            layout.NODE_ROWS: self.units(sources, result),
            pixels.PIXEL_SWAPS_COLOURS: int(self.swaps_colours),
            warp.WARP_WIDTH: source.width,
            warp.WARP_HEIGHT: source.height,
            warp.WARP_REPEATS_EDGE: int(self.border is None),
            row_warp.ROW_WARP_COLUMNS: picture.width,
            row_warp.ROW_WARP_CHANNELS: picture.channels,
        }
        work = 30 * picture.size + 8 * picture.height * source.height
        return Layer(
            "warp_rows",
            parameters,
            bytes([self.border or 0] * picture.channels),
            scratch_bytes=row_warp.STATE_COUNTS + 2 * picture.height,
            keeps_scratch="always",
            hook="jpeg_warp",
            cycles=int(work * target.cycles_per_mac),
        )
