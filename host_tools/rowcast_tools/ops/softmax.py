"""Softmax over each pixel's channels, in TFLite's fixed point."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..graph import Int8Array, Op, Tensor
from ..layer import Layer, Target
from .fixed_point import ONE, exp_of_negative, reciprocal
from .scaling import Clamp, Int64Array, Scaling, rounded_product, rounded_shift

_DIFFERENCE_FRACTION_BITS = 26
_SUM_INTEGER_BITS = 12


@dataclass(frozen=True)
class Softmax(Op):
    """The result has scale 1/256 and zero point -128."""

    beta: float = 1.0

    def _exponentials(self, source: Tensor) -> Int64Array:
        """exp() of each possible distance below a pixel's largest value."""
        scaling = Scaling.of(min(self.beta * source.scale * 2**_DIFFERENCE_FRACTION_BITS, ONE))
        radius = math.floor((31 << _DIFFERENCE_FRACTION_BITS) / 2.0 ** int(scaling.exponent))
        distances = np.arange(256)
        scaled = scaling.apply(-np.minimum(distances, radius))
        return np.where(distances <= radius, exp_of_negative(scaled, _DIFFERENCE_FRACTION_BITS), 0)

    def evaluate(
        self, values: Sequence[Int8Array], sources: Sequence[Tensor], result: Tensor
    ) -> Int8Array:
        wide = values[0].astype(np.int64)
        powers = self._exponentials(sources[0])[wide.max(axis=2, keepdims=True) - wide]
        total = rounded_shift(powers, _SUM_INTEGER_BITS).sum(axis=2, keepdims=True)
        bits = np.frexp(total)[1]
        shares = rounded_product(reciprocal((total << 31) >> bits), powers)
        return Clamp().apply(rounded_shift(shares, bits + 3) - 128)

    def lower(self, sources: Sequence[Tensor], result: Tensor, target: Target) -> Layer:
        values = result.shape.size + 4 * result.shape.height * result.shape.width
        return Layer(
            "softmax",
            weights=self._exponentials(sources[0]).astype("<i4").tobytes(),
            in_place=True,
            cycles=int(3 * values * target.cycles_per_value),
        )
