"""Bilinear resizing, in TFLite Micro's fixed point."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rowcast.kernels.resize import FRACTION_BITS

from ..layer import Layer, Target
from ..op import Op
from ..scaling import rounded_shift
from ..spans import Span
from ..tensors import Arrays, Int8Array, Int64Array, Tensor, Tensors
from .movement import covering_span, slots_of

ONE_PIXEL = 1 << FRACTION_BITS


def _neighbours(positions: Int64Array) -> tuple[Int64Array, Int64Array, Int64Array]:
    """The pixels on either side, and the second one's share."""
    near, share = np.divmod(positions, ONE_PIXEL)
    return near, near + (share > 0), share


@dataclass(frozen=True, eq=False)
class ResizeBilinear(Op):
    """Where each result row and column falls inside the source, in units of 1 / ONE_PIXEL."""

    rows: Int64Array
    columns: Int64Array

    label = "resize bilinear"

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return (covering_span(np.stack(_neighbours(self.rows)[:2], axis=1)),)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        blended = values[0].astype(np.int64)
        for positions in (self.rows, self.columns):
            near, far, share = _neighbours(positions)
            share = share[:, None, None]
            blended = (blended[near] * (ONE_PIXEL - share) + blended[far] * share).swapaxes(0, 1)
        return rounded_shift(blended, 2 * FRACTION_BITS).astype(np.int8)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        (span,), channels = self.row_spans(sources, result), result.shape.channels
        left, right, across = _neighbours(self.columns)
        upper, lower, down = _neighbours(self.rows)
        columns = [left * channels, right * channels, across]
        rows = [slots_of(span, upper), slots_of(span, lower), down]
        return Layer(
            "resize_bilinear",
            weights=np.hstack([columns, rows]).T.astype("<i4").tobytes(),
            cycles=int(result.shape.size * target.cycles_per_value),
        )
