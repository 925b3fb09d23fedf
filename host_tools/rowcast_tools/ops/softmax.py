"""Softmax over each pixel's channels, in TFLite's fixed point."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..graph import Int8Array, Op, Tensor
from ..layer import Layer, Target
from .scaling import Clamp, Int64Array, Scaling, rounded_product, rounded_shift

_ONE = (1 << 31) - 1
_DIFFERENCE_FRACTION_BITS = 26
_SUM_INTEGER_BITS = 12


def _fixed(value: float, fraction_bits: int = 31) -> int:
    return round(value * (1 << fraction_bits))


def _exp_of_negative(values: Int64Array) -> Int64Array:
    """exp() from Q5.26 to Q0.31: a series near -1/8, then a factor for each whole quarter."""
    quarter = 1 << (_DIFFERENCE_FRACTION_BITS - 2)
    part = (values & (quarter - 1)) - quarter
    x = (part << (31 - _DIFFERENCE_FRACTION_BITS)) + _fixed(1 / 8)
    square = rounded_product(x, x)
    cube, fourth = rounded_product(square, x), rounded_product(square, square)
    higher = rounded_product(rounded_shift(fourth, 2) + cube, _fixed(1 / 3))
    centre = _fixed(math.exp(-1 / 8))
    result = centre + rounded_product(centre, x + rounded_shift(higher + square, 1))
    for bit in range(7):
        scaled = rounded_product(result, _fixed(math.exp(-(2.0 ** (bit - 2)))))
        result = np.where((part - values) & (quarter << bit), scaled, result)
    return np.where(values == 0, _ONE, result)


def _reciprocal(half: Int64Array) -> Int64Array:
    """1 / (2 * half) in Q0.31 for half in [1/2, 1), by three Newton steps."""
    x = _fixed(48 / 17, 29) + rounded_product(half, _fixed(-32 / 17, 29))
    for _ in range(3):
        x = x + (rounded_product(x, (1 << 29) - rounded_product(half, x)) << 2)
    return np.asarray(np.minimum(x << 1, _ONE), np.int64)


@dataclass(frozen=True)
class Softmax(Op):
    """The result has scale 1/256 and zero point -128."""

    beta: float = 1.0

    def _exponentials(self, source: Tensor) -> Int64Array:
        """exp() of each possible distance below a pixel's largest value."""
        scaling = Scaling.of(min(self.beta * source.scale * 2**_DIFFERENCE_FRACTION_BITS, _ONE))
        radius = math.floor((31 << _DIFFERENCE_FRACTION_BITS) / 2.0 ** int(scaling.exponent))
        distances = np.arange(256)
        scaled = scaling.apply(-np.minimum(distances, radius))
        return np.where(distances <= radius, _exp_of_negative(scaled), 0)

    def evaluate(
        self, values: Sequence[Int8Array], sources: Sequence[Tensor], result: Tensor
    ) -> Int8Array:
        wide = values[0].astype(np.int64)
        powers = self._exponentials(sources[0])[wide.max(axis=2, keepdims=True) - wide]
        total = rounded_shift(powers, _SUM_INTEGER_BITS).sum(axis=2, keepdims=True)
        bits = np.frexp(total)[1]
        shares = rounded_product(_reciprocal((total << 31) >> bits), powers)
        return Clamp().apply(rounded_shift(shares, bits + 3) - 128)

    def lower(self, sources: Sequence[Tensor], result: Tensor, target: Target) -> Layer:
        values = result.shape.size + 4 * result.shape.height * result.shape.width
        return Layer(
            "softmax",
            weights=self._exponentials(sources[0]).astype("<i4").tobytes(),
            in_place=True,
            cycles=int(3 * values * target.cycles_per_value),
        )
