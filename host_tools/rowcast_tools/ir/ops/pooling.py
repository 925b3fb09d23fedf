"""Pooling, and means over rows and columns."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from rowcast import layout

from ..layer import Layer, Target
from ..scaling import Clamp, Scaling, output_parameters, within_kernel_range
from ..spans import Span
from ..tensors import STORED_OFFSET, Arrays, Int8Array, Shape, Tensor, Tensors
from .windows import WindowOp


@dataclass(frozen=True, eq=False)
class Pool(WindowOp):
    """Padding is left out of a window, unless `fill` gives it an int8 value."""

    clamp: Clamp = field(default_factory=Clamp)
    fill: int | None = None
    may_be_global = True

    def can_accumulate(self, source: Shape, result: Shape) -> bool:
        """Whether it reduces every row, and either every column or none."""
        rows, columns = self.window.rows, self.window.columns
        reduces_rows = result.height == 1 < rows.taps == source.height
        if not reduces_rows or np.any(self.padding(source, result)):
            return False
        if result.width == 1:
            return columns.taps == source.width
        # Its sums take as much RAM as four rows, so a shorter map would gain nothing.
        return columns == Span() and result.width == source.width and source.height > 4

    def _layer(
        self,
        kernel: str,
        source: Tensor,
        result: Tensor,
        target: Target,
        weights: bytes = b"",
        shifts_left: bool = False,
    ) -> Layer:
        parameters = output_parameters(result, self.clamp, shifts_left)
        if self.accumulates:
            parameters[layout.NODE_ROWS] = source.shape.height
            parameters[layout.WINDOW_COLUMNS] = self.window.columns.taps
            cycles = 3 * source.shape.size * target.cycles_per_mac
            return Layer(
                f"running_{kernel}",
                parameters,
                weights,
                scratch_bytes=4 * result.shape.row_bytes,
                keeps_scratch="frame",
                cycles=int(cycles + result.shape.size * target.cycles_per_value),
            )
        parameters |= self.window_parameters(source.shape, result.shape, self.fill or 0)
        parameters[layout.POOL_COUNTS_PADDING] = int(self.fill is not None)
        per_value = target.cycles_per_value + 3 * self.window.taps * target.cycles_per_mac
        cycles = int(result.shape.size * per_value)
        return Layer(kernel, parameters, weights, scratch_per_channel=4, cycles=cycles)


class MaxPool(Pool):
    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        taps = self.taps(values[0], result.shape, -128 if self.fill is None else self.fill)
        return self.clamp.apply(np.max(list(taps), axis=0))

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        return self._layer("max_pool", sources[0], result, target)


class AveragePool(Pool):
    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        sums = np.sum(list(self.taps(values[0], result.shape, self.fill or 0)), axis=0)
        inside = self.taps(np.ones_like(values[0]), result.shape, int(self.fill is not None))
        counts = np.maximum(np.sum(list(inside), axis=0), 1)
        return self.clamp.apply(np.sign(sums) * ((np.abs(sums) + counts // 2) // counts))

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        return self._layer("average_pool", sources[0], result, target)


class Mean(Pool):
    """An unpadded average that also changes scale, and rounds as TFLite's MEAN does."""

    def scaling(self, source: Tensor, result: Tensor) -> Scaling:
        factor = min(source.scale / result.scale, 512 * self.window.taps)
        multiplier, exponent = Scaling.of([factor])
        shift = np.minimum(self.window.taps.bit_length() - 1, 31 + exponent)
        return Scaling((multiplier << shift) // self.window.taps, exponent - shift)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        centred = values[0].astype(np.int64) - sources[0].zero_point
        sums = np.sum(list(self.taps(centred, result.shape, 0)), axis=0)
        return self.clamp.apply(self.scaling(sources[0], result).apply(sums) + result.zero_point)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        (source,) = sources
        taps = np.array([self.window.taps], np.int64)
        zero = -(source.zero_point + STORED_OFFSET) * taps
        scaling, bias = self.scaling(source, result), zero
        if scaling.exponent[0] <= 0:
            scaling, bias = within_kernel_range(scaling, zero, 0 * taps, 255 * taps)
        record = scaling.records(bias).tobytes()
        return self._layer("mean", source, result, target, record, bool(scaling.exponent[0] > 0))


class Sum(Mean):
    """A mean that does not divide."""

    def scaling(self, source: Tensor, result: Tensor) -> Scaling:
        return Scaling.of([min(source.scale / result.scale, 512)])
