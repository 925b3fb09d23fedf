"""A feature plane: the sum of a convolution over each of several one-channel sources."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rowcast.kernels import planes

from ..layer import Layer, Target, aligned
from ..op import Op
from ..scaling import Clamp, Scaling, output_parameters, within_kernel_range
from ..spans import Span
from ..tensors import STORED_OFFSET, Arrays, Int8Array, Tensor, Tensors


@dataclass(frozen=True, eq=False)
class PlaneSum(Op):
    """`weights` is sources x rows x columns. No source is copied, so each keeps its own ring.

    `corners` gives, for each source, the row and column under the first result's first tap.
    Pixels outside a source are real zeros. The weights carry the differences between the
    sources' scales, so one `factor` serves them all.
    """

    weights: Int8Array
    bias: int
    factor: float
    corners: tuple[tuple[int, int], ...]
    clamp: Clamp = field(default_factory=Clamp)

    @property
    def label(self) -> str:
        return "plane {}x{}".format(*self.weights.shape[1:])

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return tuple(Span(self.weights.shape[1], padding=-top) for top, _ in self.corners)

    def macs(self, result: Tensor) -> int:
        return result.shape.size * self.weights.size

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        centred = [v.astype(np.int64) - s.zero_point for v, s in zip(values, sources, strict=True)]
        sums = plane_sum(centred, self.weights, self.corners, result.shape[:2]) + self.bias
        return self.clamp.apply(Scaling.of(self.factor).apply(sums) + result.zero_point)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        weights = self.weights.astype(np.int64)
        zeros = [source.zero_point + STORED_OFFSET for source in sources]
        bias = np.array([self.bias - weights.sum(axis=(1, 2)) @ zeros])
        least, most = (
            255 * np.array([weights.clip(*ends).sum()]) for ends in ((None, 0), (0, None))
        )
        scaling, bias = within_kernel_range(Scaling.of([self.factor]), bias, least, most)
        data = scaling.records(bias).tobytes()
        for source, zero, (_, left), taps in zip(
            sources, zeros, self.corners, weights, strict=True
        ):
            data += np.array([source.shape.width, left, zero, *taps.flat], "<i4").tobytes()
        _, rows, columns = weights.shape
        width = aligned(result.shape.width, planes.BLOCK)
        parameters = {
            **output_parameters(result, self.clamp, bool(scaling.exponent[0] > 0)),
            planes.PLANE_SOURCES: len(sources),
            planes.PLANE_ROWS: rows,
            planes.PLANE_COLUMNS: columns,
        }
        work = 2 * (self.macs(result) + result.shape.size * len(sources) * rows * 4)
        cycles = int(work * target.cycles_per_mac + result.shape.size * target.cycles_per_value)
        return Layer(
            "plane_sum", parameters, data, scratch_bytes=5 * width + columns, cycles=cycles
        )


def plane_sum(
    sources: Sequence[NDArray[np.number]],
    weights: NDArray[np.number],
    corners: Sequence[tuple[int, int]],
    size: Sequence[int],
) -> NDArray[np.number]:
    """The sum itself. Each source is height x width x 1, in integers or in reals."""
    height, width = size
    total = np.zeros((height, width, 1), sources[0].dtype)
    margin = max(weights.shape[1:])
    for source, taps, (top, left) in zip(sources, weights, corners, strict=True):
        padded = np.pad(source, ((margin, margin), (margin, margin), (0, 0)))
        for (row, column), weight in np.ndenumerate(taps):
            total += (
                weight * padded[margin + top + row :, margin + left + column :][:height, :width]
            )
    return total
