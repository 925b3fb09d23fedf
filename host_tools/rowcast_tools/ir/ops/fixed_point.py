"""The fixed-point exp(), reciprocal and inverse root behind TFLite's kernels."""

import math

import numpy as np

from rowcast.kernels.unit_length import HALF_ROOT_2, NEWTON_STEPS

from ..scaling import Scaling, rounded_product, rounded_shift
from ..tensors import Int64Array

ONE = (1 << 31) - 1


def _fixed(value: float, fraction_bits: int = 31) -> int:
    return round(value * (1 << fraction_bits))


def exp_of_negative(values: Int64Array, fraction_bits: int) -> Int64Array:
    """exp(), with 31 bits of fraction. A series does the last quarter, and factors do the rest."""
    quarter = 1 << (fraction_bits - 2)
    part = (values & (quarter - 1)) - quarter
    x = (part << (31 - fraction_bits)) + _fixed(1 / 8)
    square = rounded_product(x, x)
    cube, fourth = rounded_product(square, x), rounded_product(square, square)
    higher = rounded_product(rounded_shift(fourth, 2) + cube, _fixed(1 / 3))
    centre = _fixed(math.exp(-1 / 8))
    result = centre + rounded_product(centre, x + rounded_shift(higher + square, 1))
    for bit in range(33 - fraction_bits):
        scaled = rounded_product(result, _fixed(math.exp(-(2.0 ** (bit - 2)))))
        result = np.where((part - values) & (quarter << bit), scaled, result)
    return np.where(values == 0, ONE, result)


def reciprocal(half: Int64Array) -> Int64Array:
    """1 / (2 * half) with 31 bits of fraction, for `half` from 1/2 up to 1, by Newton's method."""
    x = _fixed(48 / 17, 29) + rounded_product(half, _fixed(-32 / 17, 29))
    for _ in range(3):
        x = x + (rounded_product(x, (1 << 29) - rounded_product(half, x)) << 2)
    return np.asarray(np.minimum(x << 1, ONE), np.int64)


def inverse_root_of(values: Int64Array) -> Scaling:
    """1 / sqrt(value) for values from 1 to 2**29, by Newton's method with 28 bits of fraction."""
    pairs = (29 - np.frexp(values)[1].astype(np.int64)) // 2
    half, x = rounded_shift(values << 2 * pairs >> 1, 1), np.full_like(values, 1 << 28)
    for _ in range(NEWTON_STEPS):
        cube = rounded_product(rounded_product(x, x), x) << 6
        x = (rounded_product(x, 3 << 27) - rounded_product(half, cube)) << 3
    return Scaling(rounded_product(x, HALF_ROOT_2), pairs - 11)
