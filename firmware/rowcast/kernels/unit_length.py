"""Scales each pixel's channels to a length of 1, in TFLite's fixed point."""

import math

from .. import layout
from ..viper import kernel, ptr8, viper
from .memory import output_row, parameter, source_row
from .scaling import clamp, rounded_shift
from .softmax import fraction_product

UNIT_ZERO = layout.NODE_PARAMETERS
HALF_ROOT_2 = round(math.sqrt(0.5) * 2**31)
NEWTON_STEPS = 5


@kernel
def unit_length(call: int) -> None:
    row, length = output_row(call)
    channels = parameter(call, layout.NODE_CHANNELS)
    zero = parameter(call, UNIT_ZERO)
    source = source_row(call, 0)
    for pixel in range(row, row + length, channels):
        total = 0
        for channel in range(channels):
            total += (ptr8(source)[channel] - zero) * (ptr8(source)[channel] - zero)
        # A total of 0 leaves only zeros, whatever the factor.
        total += total - 1 >> 31 & 1
        left = 0
        right = 4
        while not total >> 27:
            total <<= 2
            if right:
                right -= 1
            else:
                left += 1
        factor = _inverse_root(total)
        for channel in range(channels):
            value = fraction_product((ptr8(source)[channel] - zero) << left, factor)
            ptr8(pixel)[channel] = clamp(rounded_shift(value, right) + 128, 0, 255)
        source += channels


@viper
def _inverse_root(total: int) -> int:
    """Newton's steps in Q3.28. Their products share one loop: each inlined copy would cost heap."""
    half = (total >> 1) + 1 >> 1
    x = 1 << 28
    left = x
    right = x
    for step in range(4 * NEWTON_STEPS + 1):
        product = fraction_product(left, right)
        phase = step & 3
        if phase == 0:
            left = product
        elif phase == 1:
            left = product << 6
            right = half
        elif phase == 2:
            total = product
            left = x
            right = 3 << 27
        else:
            x = product - total << 3
            left = x
            right = HALF_ROOT_2 if step == 4 * NEWTON_STEPS - 1 else x
    return left
