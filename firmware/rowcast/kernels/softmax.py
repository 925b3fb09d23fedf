"""Softmax over each pixel's channels. The weights are exp() of each distance below the largest.

"Q5.26" is a signed fixed-point number with 5 bits before the point and 26 after it.
"""

import math

from .. import layout
from ..viper import kernel, ptr8, ptr32, viper
from .memory import load_address, output_row, parameter, source_row
from .scaling import rounded_product

_ONE = (1 << 31) - 1
_SUM_INTEGER_BITS = 12
# Newton's first guess at 1/x is 48/17 - 32/17 x, here in Q2.29.
_GUESS = round(48 / 17 * 2**29)
_GUESS_SLOPE = round(-32 / 17 * 2**29)
LOG_2 = round(math.log(2) * 2**26)
LOG_BITS = 24
LOG_STEP_BITS = 22  # a step of the result is 1/16


@kernel
def softmax(call: int) -> None:
    row, length = output_row(call)
    channels = parameter(call, layout.NODE_CHANNELS)
    powers = load_address(call, layout.CALL_WEIGHTS)
    source = source_row(call, 0)
    for pixel in range(row, row + length, channels):
        largest, total = _largest_and_total(source, channels, powers)
        shift = 33
        while not total >> 30:
            total <<= 1
            shift -= 1
        reciprocal = _reciprocal(total)
        for channel in range(channels):
            share = 0
            if shift < 31:
                power = ptr32(powers)[largest - ptr8(source)[channel]]
                share = (fraction_product(power, reciprocal) >> shift) + 1 >> 1
            ptr8(pixel)[channel] = share - (share >> 8)
        source += channels


@kernel
def log_softmax(call: int) -> None:
    """The weights are those of `softmax`, and then each distance itself in Q5.26."""
    row, length = output_row(call)
    channels = parameter(call, layout.NODE_CHANNELS)
    powers = load_address(call, layout.CALL_WEIGHTS)
    source = source_row(call, 0)
    for pixel in range(row, row + length, channels):
        largest, total = _largest_and_total(source, channels, powers)
        offset = _logarithm(total) + (1 << LOG_STEP_BITS - 1)
        for channel in range(channels):
            steps = ptr32(powers)[256 + largest - ptr8(source)[channel]] + offset >> LOG_STEP_BITS
            ptr8(pixel)[channel] = 0 if steps >> 8 else 255 - steps
        source += channels


@viper
def _logarithm(total: int) -> int:
    """From Q12.19 to Q5.26. Each squaring of the mantissa gives one more bit."""
    logarithm = (_SUM_INTEGER_BITS - 1) * LOG_2
    while not total >> 30:
        total <<= 1
        logarithm -= LOG_2
    for bit in range(1, LOG_BITS + 1):
        total = fraction_product(total, total)
        if total >> 30:
            logarithm += LOG_2 >> bit
        else:
            total <<= 1
    return logarithm


@viper
def _largest_and_total(source: int, channels: int, powers: int) -> tuple[int, int]:
    largest = 0
    for channel in range(channels):
        if ptr8(source)[channel] > largest:
            largest = ptr8(source)[channel]
    total = 0
    for channel in range(channels):
        power = ptr32(powers)[largest - ptr8(source)[channel]]
        total += (power >> _SUM_INTEGER_BITS - 1) + 1 >> 1
        if total >> 30:
            total = 1 << 30  # every share is already too small to show
    return largest, total


@viper
def fraction_product(left: int, right: int) -> int:
    """Multiplies two Q0.31 numbers. A signed low half keeps the partial products in range."""
    carry = right >> 15 & 1
    return rounded_product(left, (right >> 16) + carry, (right & 0xFFFF) - (carry << 16))


@viper
def _reciprocal(half: int) -> int:
    """1 / (2 * half) in Q0.31, for `half` in [1/2, 1): a guess and three Newton steps.

    Its seven products share one loop, because each inlined copy would cost heap.
    """
    x = 0
    left = half
    right = _GUESS_SLOPE
    for step in range(7):
        product = fraction_product(left, right)
        if step & 1:
            left = x
            right = (1 << 29) - product
        else:
            x += product << 2 if step else _GUESS + product
            left = half
            right = x
    return _ONE if x >> 30 else x << 1
