"""The fixed-point exp() and reciprocal behind TFLite's softmax, logistic and tanh."""

import math

import numpy as np

from .scaling import Int64Array, rounded_product, rounded_shift

ONE = (1 << 31) - 1


def _fixed(value: float, fraction_bits: int = 31) -> int:
    return round(value * (1 << fraction_bits))


def exp_of_negative(values: Int64Array, fraction_bits: int) -> Int64Array:
    """exp() in Q0.31: a series near -1/8, then a factor for each whole quarter."""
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
    """1 / (2 * half) in Q0.31 for half in [1/2, 1), by three Newton steps."""
    x = _fixed(48 / 17, 29) + rounded_product(half, _fixed(-32 / 17, 29))
    for _ in range(3):
        x = x + (rounded_product(x, (1 << 29) - rounded_product(half, x)) << 2)
    return np.asarray(np.minimum(x << 1, ONE), np.int64)
