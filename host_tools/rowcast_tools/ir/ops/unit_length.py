"""L2 normalisation over each pixel's channels."""

from __future__ import annotations

import numpy as np

from rowcast.kernels.unit_length import UNIT_ZERO

from ..layer import Layer, Target
from ..op import PixelOp
from ..scaling import Clamp, Scaling
from ..tensors import STORED_OFFSET, Arrays, Int8Array, Tensor, Tensors
from .fixed_point import inverse_root_of

MAX_CHANNELS = 8192  # their squares then sum to less than 2**29


class UnitLength(PixelOp):
    """The result has scale 1/128 and zero point 0."""

    label = "unit length"

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        centred = values[0].astype(np.int64) - sources[0].zero_point
        multiplier, exponent = inverse_root_of(np.square(centred).sum(2, keepdims=True).clip(1))
        return Clamp().apply(Scaling(multiplier, exponent + 7).apply(centred))

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        values = result.shape.size + 12 * result.shape.height * result.shape.width
        return Layer(
            "unit_length",
            {UNIT_ZERO: sources[0].zero_point + STORED_OFFSET},
            in_place=True,
            cycles=int(2 * values * target.cycles_per_value),
        )
