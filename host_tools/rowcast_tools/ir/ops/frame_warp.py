"""A warp of the camera's frame, which the caller aims at run time through `net.warp`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rowcast.aiming import words_of
from rowcast.kernels import frame_warp, warp
from rowcast.kernels import pixels as fields
from rowcast.layout import WARP_LINE_SHIFT

from ..layer import Layer, Target, aligned
from ..op import Op
from ..spans import Span
from ..tensors import Arrays, Int8Array, Shape, Tensor, Tensors
from .pixels import Pixels, levels, stored
from .warp import sample

_TAG_BYTES = 3


def row_slots(width: int) -> int:
    """The distance between two rows in the cache. It is odd, so a column can use every slot."""
    return (width - 1 >> WARP_LINE_SHIFT) + 1 | 1


@dataclass(frozen=True, eq=False)
class FrameWarp(Op):
    """`view` is used until the caller sets one. A `border` of None repeats the frame's edge."""

    pixels: Pixels
    view: tuple[float, ...]
    border: bytes | None
    upper_rows: int = 0
    banked: bool = False
    cache_lines: int = 0  # a power of two, or 0 if the lower rows are always in a buffer
    swaps_colours: bool = False
    label = "warp"
    reads_anywhere = True
    finishes_frame = True  # a stream must be left where the next frame starts

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        # The hook brings the frame in. The sequencer only says where a buffer starts.
        return (Span(stride=0),)

    def plan(self, source: Shape, result: Shape) -> dict[str, Any]:
        """What `rowcast.warp` needs to know, with where each part of the state lies."""
        size, lines = self.pixels.size, self.cache_lines
        bank_bytes = -(-source.width // 2) * -(-self.upper_rows // 2) * size * self.banked
        tags_at = frame_warp.STATE_GATHERED + 4 * result.width * size * bool(lines)
        lines_at = tags_at + _TAG_BYTES * lines
        row_at = lines_at + (lines * size << WARP_LINE_SHIFT)
        upper_at = aligned(row_at + source.row_bytes * bool(lines or bank_bytes))
        return {
            "width": source.width,
            "height": source.height,
            "pixel_bytes": size,
            "upper_rows": self.upper_rows,
            "bank_bytes": bank_bytes,
            "edge": int(self.border is None),
            "view": [result.width, result.height, *self.view],
            "words": words_of(*self.view),
            "slots": lines,
            "row_slots": row_slots(source.width),
            "corners": 4 * result.width,
            "head_at": frame_warp.STATE_TRANSFORM,
            "gathered_at": frame_warp.STATE_GATHERED,
            "tags_at": tags_at,
            "lines_at": lines_at,
            "row_at": row_at,
            "upper_at": upper_at,
            "state_bytes": upper_at + (4 * bank_bytes or self.upper_rows * source.row_bytes),
        }

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        channels, border = result.shape.channels, None
        if self.border is not None:
            border = self.pixels.read(np.array([[list(self.border)]], np.int64), channels)
        source = self.pixels.read(stored(values[0]), channels)
        words = words_of(*self.view)
        picture = sample(source, words, result.shape, border, fields.FRACTION_BITS)
        return levels(picture[..., ::-1] if self.swaps_colours else picture)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        source = sources[0].shape
        plan = self.plan(source, result.shape)
        parameters = {
            **self.pixels.parameters(source.width),
            fields.PIXEL_SWAPS_COLOURS: int(self.swaps_colours),
            warp.WARP_WIDTH: source.width,
            warp.WARP_HEIGHT: source.height,
            warp.WARP_REPEATS_EDGE: plan["edge"],
            frame_warp.WARP_UPPER_ROWS: self.upper_rows,
            frame_warp.WARP_UPPER_AT: plan["upper_at"] // 4,
            frame_warp.WARP_BANKED: int(self.banked),
        }
        return Layer(
            f"warp_{self.pixels.reader(result.shape.channels)}",
            parameters,
            self.border or b"",
            scratch_bytes=plan["state_bytes"],
            keeps_scratch="always",
            only_reads_scratch=True,
            hook="warp",
            hook_units=bool(self.cache_lines),
            cycles=int(30 * result.shape.size * target.cycles_per_mac),
        )
