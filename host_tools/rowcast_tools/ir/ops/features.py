"""Quantises an input whose features are in mixed units."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rowcast.kernels.features import MULTIPLIER_BITS, SPARE_BITS

from ..layer import Layer, Target
from ..op import PixelOp
from ..tensors import STORED_OFFSET, Arrays, Int8Array, Int64Array, Tensor, Tensors, to_stored

_SPAN_BITS = 15
_END_BITS = 23 + SPARE_BITS
_WHOLE_EXPONENT = 127 + _END_BITS  # at this float32 exponent, the kernel's unit is 1


@dataclass(frozen=True, eq=False)
class QuantizeFeatures(PixelOp):
    """Reads a frame of float32. Each channel's `low` becomes -128, and its `high` becomes 127.

    Viper has no floats, so the kernel first makes each value a whole number of some power of two.
    NaN saturates, by its sign bit.
    """

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    label = "quantize"

    @property
    def _records(self) -> Int64Array:
        span_bits = np.frexp(self.high - self.low)[1]
        end_bits = np.frexp(np.maximum(-self.low, self.high))[1]
        power = np.maximum(span_bits - _SPAN_BITS, end_bits - _END_BITS)
        power = power.clip(min=31 - _WHOLE_EXPONENT)  # so that a float of zero has no units
        low, high = (np.rint(np.ldexp(end, -power)) for end in (self.low, self.high))
        span = (high - low).clip(min=1)
        multiplier = np.rint((255 << MULTIPLIER_BITS) / span)
        return np.array([power + _WHOLE_EXPONENT, low, span, multiplier], np.int64)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        exponent, low, span, multiplier = self._records
        bits = np.frombuffer(to_stored(values[0]), "<u4").astype(np.int64).reshape(result.shape)
        shift = (exponent - (bits >> 23 & 255)).clip(0, 30)
        units = (bits & 0x7FFFFF | 0x800000) << SPARE_BITS >> shift
        inside = (np.where(bits >> 31, -units, units) - low).clip(0, span)
        levels = (inside * multiplier + (1 << MULTIPLIER_BITS - 1)) >> MULTIPLIER_BITS
        return np.asarray(levels - STORED_OFFSET, np.int8)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        cycles = int(2 * result.shape.size * target.cycles_per_value)
        records = self._records.T.astype("<i4").tobytes()
        return Layer("quantize_features", weights=records, cycles=cycles)
