"""A spatial transformer inside a network: AffineGrid and a bilinear GridSample, as two nodes.

`Locate` computes the transform from the network's features, and `Warp` samples the picture with it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowcast.kernels import warp

from ...errors import RowcastError
from ..layer import Layer, Target
from ..op import Op
from ..spans import Span
from ..tensors import (
    STORED_OFFSET,
    Arrays,
    Int8Array,
    Int64Array,
    Shape,
    Tensor,
    Tensors,
    from_stored,
    to_stored,
)
from .pixels import levels, stored

TRANSFORM_SHAPE = Shape(1, 1, 24)
MAX_SIDE = 2000
# Each of a position's three terms is limited to this many pixels, so that their sum fits 32 bits.
MAX_REACH = 2560
_SUM_LIMIT = 1 << 30


def whole_page(source: Shape) -> Span:
    return Span(source.height, stride=0)


def check_sides(*shapes: Shape) -> None:
    if max(side for shape in shapes for side in shape[:2]) > MAX_SIDE:
        raise RowcastError(
            f"A warp's pictures may be {MAX_SIDE:,} pixels a side. Use smaller ones."
        )


@dataclass(frozen=True, eq=False)
class Locate(Op):
    """The transform in pixels is `weights @ features + bias`. A huge one saturates."""

    weights: NDArray[np.float64]
    bias: NDArray[np.float64]
    result: Shape

    @classmethod
    def of(
        cls,
        source: Shape,
        result: Shape,
        align_corners: bool,
        weights: ArrayLike | None = None,
        bias: ArrayLike | None = None,
    ) -> Locate:
        """`weights` and `bias` are the real values of the dense layer that gives the 2x3 matrix.

        Without them, the features are that matrix. Its coordinates run from -1 to 1.
        """
        sources, results = (np.array([each.width, each.height]) for each in (source, result))
        steps = 2 / np.maximum(results - align_corners, 1)
        starts = np.full(2, -1.0) if align_corners else 1 / results - 1
        to_grid = np.array([[steps[0], 0, starts[0]], [0, steps[1], starts[1]], [0, 0, 1]])
        to_pixels = np.kron(np.diag((sources - align_corners) / 2), to_grid.T)
        centre = np.kron((sources - 1) / 2, (0, 0, 1))
        matrix = np.eye(6) if weights is None else np.asarray(weights, np.float64)
        offsets = np.zeros(6) if bias is None else np.asarray(bias, np.float64)
        return cls(to_pixels @ matrix, to_pixels @ offsets + centre, result)

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return (whole_page(sources[0].shape),)

    def macs(self, result: Tensor) -> int:
        return self.weights.size

    def _records(self, features: Tensor) -> Int64Array:
        """Each coefficient is summed with as many bits as cannot overflow."""
        unit = 1 << warp.POSITION_BITS
        weights, bias = self.weights * features.scale * unit, self.bias * unit
        largest = np.maximum(255 * np.abs(weights).sum(1) + np.abs(bias), 1)
        if not np.isfinite(largest).all():
            raise RowcastError("its weights are not all finite. Train it again.")
        shift = np.floor(np.log2(_SUM_LIMIT / largest)).clip(None, 30)
        right, left = shift.clip(0), (-shift).clip(0, 16)
        terms = np.tile([self.result.width - 1, self.result.height - 1, 1], 2).clip(1)
        limit = np.floor(MAX_REACH * unit / terms / 2**left)
        rounded_bias, scaled = bias * 2**shift + 2**right // 2, weights * 2 ** shift[:, None]
        fields = [rounded_bias, right, limit, left, scaled]
        return np.asarray(np.rint(np.column_stack(fields)), np.int64)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        records = self._records(sources[0])
        bias, right, limit, left = records.T[: warp.LOCATE_WORDS]
        centred = values[0].ravel().astype(np.int64) - sources[0].zero_point
        totals = records[:, warp.LOCATE_WORDS :] @ centred + bias
        words = np.clip(totals >> right, -limit, limit) << left
        return from_stored(words.astype("<i4").tobytes()).reshape(result.shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        (features,) = sources
        parameters = {
            warp.LOCATE_ROWS: features.shape.height,
            warp.LOCATE_ROW_BYTES: features.shape.row_bytes,
            warp.LOCATE_ZERO: features.zero_point + STORED_OFFSET,
        }
        weights = self._records(features).astype("<i4").tobytes()
        cycles = int(4 * self.weights.size * target.cycles_per_mac)
        return Layer("locate", parameters, weights, cycles=cycles)


def sample(
    source: Int64Array,
    transform: Sequence[int],
    result: Shape,
    border: Int64Array | None,
    fraction: int,
) -> Int64Array:
    """Samples exactly as the kernels do. Outside lies `border`, or with None, the edge pixel."""
    a, b, c, d, e, f = transform
    rows, columns = np.indices(result[:2])
    x, y = a * columns + b * rows + c, d * columns + e * rows + f
    height, width, _ = source.shape

    def corner(right: int, below: int) -> Int64Array:
        column, row = (x >> warp.POSITION_BITS) + right, (y >> warp.POSITION_BITS) + below
        values = source[row.clip(0, height - 1), column.clip(0, width - 1)]
        inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        return values if border is None else np.where(inside[..., None], values, border)

    bits = warp.BLEND_BITS
    across, down = (
        each[..., None] >> warp.POSITION_BITS - bits & (1 << bits) - 1 for each in (x, y)
    )
    upper, lower = (
        (corner(1, below) - corner(0, below)) * across + (corner(0, below) << bits) >> fraction
        for below in (0, 1)
    )
    return np.asarray(((lower - upper) * down >> bits) + upper + (1 << bits - 1) >> bits)


@dataclass(frozen=True)
class Warp(Op):
    """Its sources are a transform and a picture. The result keeps the picture's quantisation."""

    repeats_edge: bool = False

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return (Span(stride=0), whole_page(sources[1].shape))

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        transform = np.frombuffer(to_stored(values[0]), "<i4").tolist()
        border = None if self.repeats_edge else np.array(sources[1].zero_point + STORED_OFFSET)
        return levels(sample(stored(values[1]), transform, result.shape, border, 0))

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        picture = sources[1]
        check_sides(picture.shape, result.shape)
        parameters = {
            warp.WARP_WIDTH: picture.shape.width,
            warp.WARP_HEIGHT: picture.shape.height,
            warp.WARP_REPEATS_EDGE: int(self.repeats_edge),
        }
        return Layer(
            "warp",
            parameters,
            to_stored(np.full(picture.shape.channels, picture.zero_point)),
            cycles=int(20 * result.shape.size * target.cycles_per_mac),
        )
