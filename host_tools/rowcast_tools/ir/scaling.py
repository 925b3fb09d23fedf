"""TFLite Micro's fixed-point rescaling, and the records that carry it to the board."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowcast import layout

from ..errors import RowcastError
from .tensors import STORED_OFFSET, Int8Array, Int64Array, Tensor

# Native kernels shift a sum left by two before they multiply it.
SUM_LIMIT = 1 << 29
_MAX_RIGHT_SHIFT = 30


class Clamp(NamedTuple):
    """The int8 range that a fused activation leaves."""

    lowest: int = -128
    highest: int = 127

    def apply(self, values: NDArray[np.integer]) -> Int8Array:
        return np.asarray(np.clip(values, self.lowest, self.highest), np.int8)


def rounded_product(left: ArrayLike, right: ArrayLike) -> Int64Array:
    """left * right / 2**31, halves rounded up."""
    product: Int64Array = np.asarray(left, np.int64) * np.asarray(right, np.int64)
    return (product + (1 << 30)) >> 31


def rounded_shift(values: ArrayLike, shift: ArrayLike) -> Int64Array:
    """values / 2**shift, halves rounded away from zero."""
    wide, count = np.asarray(values, np.int64), np.asarray(shift, np.int64)
    result: Int64Array = (wide + (((1 << count) - (wide < 0)) >> 1)) >> count
    return result


class Scaling(NamedTuple):
    """Factors of `multiplier * 2**(exponent - 31)`, one per channel."""

    multiplier: Int64Array
    exponent: Int64Array

    @classmethod
    def of(cls, factors: ArrayLike) -> Scaling:
        fraction, exponent = np.frexp(np.asarray(factors, np.float64))
        multiplier = np.floor(fraction * 2.0**31 + 0.5).astype(np.int64)
        carried = multiplier >> 31
        exponent = exponent + carried
        kept = exponent >= -31
        # Any exponent serves a multiplier of 0, and a negative one is the quickest.
        return cls((multiplier >> carried) * kept, np.where(kept & (fraction != 0), exponent, -1))

    def apply(self, sums: ArrayLike) -> Int64Array:
        shifted = np.asarray(sums, np.int64) << np.maximum(self.exponent, 0)
        product = rounded_product(shifted, self.multiplier)
        return rounded_shift(product, np.maximum(-self.exponent, 0))

    def records(self, bias: ArrayLike) -> NDArray[np.uint8]:
        """One scaling record per channel."""
        bias, multiplier, exponent = np.broadcast_arrays(np.atleast_1d(bias), *self)
        words = np.zeros((len(bias), layout.SCALING_BYTES // 4), "<i4")
        words[:, layout.SCALING_BIAS] = bias
        words[:, layout.SCALING_MULTIPLIER] = multiplier
        records = words.view(np.uint8)
        records[:, layout.SCALING_RIGHT_SHIFT] = np.maximum(-exponent, 0)
        records[:, layout.SCALING_LEFT_SHIFT] = np.maximum(exponent, 0)
        return records


class Sums(NamedTuple):
    """`least` and `most` bound each channel's sum before its bias."""

    scaling: Scaling
    bias: Int64Array
    least: Int64Array
    most: Int64Array

    def beyond(self, limit: int) -> list[int]:
        """The channels whose sums can pass the limit, or whose factor is too small."""
        (_, exponent), bias, least, most = self
        reach = np.maximum(-(least + bias), most + bias) * 2.0 ** np.maximum(exponent, 0)
        return np.flatnonzero((reach >= limit) | (exponent < -_MAX_RIGHT_SHIFT)).tolist()

    def oversized(self) -> list[int]:
        """The channels that `within_kernel_range` cannot bring under SUM_LIMIT."""

        def fits(channel: int) -> bool:
            scaling = Scaling(*(each[channel] for each in self.scaling))
            return _refit(scaling, *(int(each[channel]) for each in self[1:])) is not None

        return [channel for channel in self.beyond(SUM_LIMIT) if not fits(channel)]


def within_kernel_range(
    scaling: Scaling, bias: Int64Array, least: Int64Array, most: Int64Array, limit: int = SUM_LIMIT
) -> tuple[Scaling, Int64Array]:
    """An equivalent scaling and bias under which no sum passes the limit.

    Converters give dead channels a huge bias and a tiny factor. Such a channel has only one or
    two possible results, and smaller numbers can give the same ones.
    """
    multiplier, exponent, bias = scaling.multiplier.copy(), scaling.exponent.copy(), bias.copy()
    for channel in Sums(scaling, bias, least, most).beyond(limit):
        original = Scaling(multiplier[channel], exponent[channel])
        fitted = _refit(original, int(bias[channel]), int(least[channel]), int(most[channel]))
        if fitted is None:
            raise RowcastError(
                "its sums can pass what 32-bit kernels can scale. "
                "Quantise the model again with representative samples."
            )
        multiplier[channel], exponent[channel], bias[channel] = fitted
    return Scaling(multiplier, exponent), bias


def _refit(scaling: Scaling, bias: int, least: int, most: int) -> tuple[int, int, int] | None:
    def result(total: int) -> int:
        return int(np.clip(scaling.apply(total + bias), -255, 255))

    low, high = result(least), result(most)
    first_high = least + _first(lambda step: result(least + step) == high, most - least)
    # The new factor is 2**-(shift + 1): the smallest with which a sum can still reach `high`.
    shift = 27 - (abs(high) + 1).bit_length()
    fitted = Scaling(np.asarray(1 << 30), np.asarray(-shift))
    edge = _first(lambda step: fitted.apply(step - SUM_LIMIT) >= high, 2 * SUM_LIMIT) - SUM_LIMIT
    new_bias = edge - first_high
    if high - low <= 1 and list(fitted.apply([least + new_bias, most + new_bias])) == [low, high]:
        return 1 << 30, -shift, new_bias
    return None


def _first(holds: Callable[[int], object], limit: int) -> int:
    return bisect_left(range(limit + 1), True, key=lambda step: bool(holds(step)))


def output_parameters(result: Tensor, clamp: Clamp, shifts_left: bool = False) -> dict[int, int]:
    return {
        layout.OUT_ZERO: result.zero_point + STORED_OFFSET,
        layout.OUT_LOWEST: clamp.lowest + STORED_OFFSET,
        layout.OUT_HIGHEST: clamp.highest + STORED_OFFSET,
        layout.OUT_SHIFTS_LEFT: int(shifts_left),
    }
