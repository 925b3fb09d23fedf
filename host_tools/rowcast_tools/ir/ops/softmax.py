"""Softmax over each pixel's channels, in TFLite's fixed point."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rowcast.kernels.softmax import LOG_2, LOG_BITS, LOG_STEP_BITS

from ..layer import Layer, Target
from ..op import PixelOp
from ..scaling import Clamp, Scaling, rounded_product, rounded_shift
from ..tensors import Arrays, Int8Array, Int64Array, Tensor, Tensors
from .fixed_point import ONE, exp_of_negative, reciprocal

_DIFFERENCE_FRACTION_BITS = 26
_SUM_INTEGER_BITS = 12
_FAR = 16 << _DIFFERENCE_FRACTION_BITS


@dataclass(frozen=True)
class Softmax(PixelOp):
    """The result has scale 1/256 and zero point -128."""

    beta: float = 1.0

    def _tables(self, source: Tensor) -> tuple[Int64Array, Int64Array]:
        """For each possible distance below a pixel's largest value: its exp(), and itself."""
        scaling = Scaling.of(min(self.beta * source.scale * 2**_DIFFERENCE_FRACTION_BITS, ONE))
        radius = math.floor((31 << _DIFFERENCE_FRACTION_BITS) / 2.0 ** int(scaling.exponent))
        counts = np.arange(256) <= radius
        scaled = scaling.apply(-np.arange(256) * counts)
        powers = exp_of_negative(scaled, _DIFFERENCE_FRACTION_BITS) * counts
        return powers, np.where(counts, np.minimum(-scaled, _FAR), _FAR)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        powers = self._tables(sources[0])[0][_below_largest(values[0])]
        total = _total(powers)
        bits = np.frexp(total)[1]
        shares = rounded_product(reciprocal((total << 31) >> bits), powers)
        return Clamp().apply(rounded_shift(shares, bits + 3) - 128)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        return _layer("softmax", self._tables(sources[0])[0], result, target)


class LogSoftmax(Softmax):
    """The result has scale 1/16 and zero point 127."""

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        powers, distances = (each[_below_largest(values[0])] for each in self._tables(sources[0]))
        total = _total(powers)
        bits = np.frexp(total)[1].astype(np.int64)
        logarithm, total = (bits - 32 + _SUM_INTEGER_BITS) * LOG_2, (total << 31) >> bits
        for bit in range(1, LOG_BITS + 1):
            total = rounded_product(total, total)
            logarithm += (total >> 30) * (LOG_2 >> bit)
            total <<= 1 - (total >> 30)
        return Clamp().apply(127 - rounded_shift(distances + logarithm, LOG_STEP_BITS))

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        return _layer("log_softmax", np.concatenate(self._tables(sources[0])), result, target)


def _below_largest(values: Int8Array) -> Int64Array:
    return np.asarray(values.max(axis=2, keepdims=True) - values.astype(np.int64))


def _total(powers: Int64Array) -> Int64Array:
    return np.asarray(rounded_shift(powers, _SUM_INTEGER_BITS).sum(axis=2, keepdims=True))


def _layer(kernel: str, tables: Int64Array, result: Tensor, target: Target) -> Layer:
    values = result.shape.size + 4 * result.shape.height * result.shape.width
    return Layer(
        kernel,
        weights=tables.astype("<i4").tobytes(),
        in_place=True,
        cycles=int(3 * values * target.cycles_per_value),
    )
