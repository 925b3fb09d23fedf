"""Scales the planes of a JPEG frame that was decoded at a reduced size."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rowcast.kernels import jpeg_scaler as fields
from rowcast.kernels.jpeg_pixels import to_colour

from ..layer import Layer, Target
from ..op import Op
from ..spans import Span
from ..tensors import Arrays, Int8Array, Tensor, Tensors
from .pixels import levels, stored
from .resample import Taps, covering_span, tap_table


@dataclass(frozen=True, eq=False)
class ScalePlanes(Op):
    """The rows must run downwards, and each set of weights must add up to 256."""

    rows: Taps
    columns: Taps
    swaps_colours: bool = False
    label = "resample"

    @cached_property
    def _window(self) -> Span:
        return covering_span(*self.rows.used(), 0)

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return (self._window,)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        height, width, channels = sources[0].shape
        planes = stored(values[0]).reshape(height, channels, width).swapaxes(1, 2)
        for taps in (self.rows, self.columns):
            planes = (taps.blend(planes) + fields.HALF >> fields.WEIGHT_BITS).swapaxes(0, 1)
        if channels == 3:
            planes = np.stack(to_colour(*np.moveaxis(planes, 2, 0)), -1).clip(0, 255)
        return levels(planes[..., ::-1] if self.swaps_colours else planes)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        source = sources[0].shape
        rows, columns = self.rows.trimmed(), self.columns.trimmed(source.width)
        tops = np.array([self._window.positions(row)[0] for row in range(len(rows))])
        parameters = {
            fields.SCALER_PLANE_BYTES: source.width,
            fields.SCALER_ROW_TAPS: rows.count,
            fields.SCALER_COLUMN_TAPS: columns.count,
            fields.SCALER_SWAPS_COLOURS: int(self.swaps_colours),
        }
        per_value = 2 + rows.count + columns.count
        return Layer(
            "scale_planes",
            parameters,
            tap_table(rows.first - tops, rows.weights[:, 1:])
            + tap_table(columns.first, columns.weights[:, 1:]),
            scratch_bytes=source.row_bytes,
            cycles=int(result.shape.size * per_value * target.cycles_per_mac),
        )
