"""TFLite Micro's rescaling, exactly, in arithmetic that never needs more than 32 bits."""

from .. import layout
from ..viper import SLOW_MULTIPLY, ptr8, ptr16, ptr32, viper
from .memory import load_signed, parameter

# zero point, lowest and highest stored value, whether any channel lacks a right shift, and the
# sign bit if negative sums are all clamped
Output = tuple[int, int, int, int, int]
# a scaling record, and its multiplier (in halves if SLOW_MULTIPLY), rounding and shift
Factor = tuple[int, int, int, int, int]


@viper
def output_of(call: int) -> Output:
    zero = parameter(call, layout.OUT_ZERO)
    lowest = parameter(call, layout.OUT_LOWEST)
    highest = parameter(call, layout.OUT_HIGHEST)
    negative_cut = (zero - 1 - lowest) >> 31 << 31
    return zero, lowest, highest, parameter(call, layout.OUT_SHIFTS_LEFT), negative_cut


@viper
def _partial_products(value: int, high: int, low: int) -> tuple[int, int]:
    """Two parts of value * (high * 2**16 + low): one over 2**31, and the rest over 2**30."""
    top = value >> 15
    bottom = value & 0x7FFF
    middle = (((bottom * low >> 15) + top * low) >> 1) + bottom * high
    return top * high, middle >> 14


@viper
def rounded_product(value: int, high: int, low: int) -> int:
    """value * (high * 2**16 + low) / 2**31, halves rounded up. Needs |value * low| < 2**46."""
    whole, halves = _partial_products(value, high, low)
    return (halves + 1 >> 1) + whole


@viper
def multiply_high(left: int, right: int) -> int:
    """The high word of a 64-bit product. Only native code has it, where not SLOW_MULTIPLY."""
    raise NotImplementedError


@viper
def multiply(value: int, record: int) -> int:
    """By a scaling record's multiplier. Needs |value| < 2**29."""
    if SLOW_MULTIPLY:
        halves = 2 * layout.SCALING_MULTIPLIER
        return rounded_product(value, ptr16(record)[halves + 1], ptr16(record)[halves])
    return multiply_high(value << 2, ptr32(record)[layout.SCALING_MULTIPLIER]) + 1 >> 1


@viper
def rounded_shift(value: int, shift: int) -> int:
    """value / 2**shift, halves rounded away from zero."""
    return (((1 << shift) + (value >> 31) >> 1) + value) >> shift


@viper
def scale(value: int, record: int) -> int:
    return rounded_shift(multiply(value, record), ptr8(record)[layout.SCALING_RIGHT_SHIFT])


@viper
def clamp(value: int, lowest: int, highest: int) -> int:
    if value > highest:
        value = highest
    elif value < lowest:
        value = lowest
    return value


@viper
def clamp_low_byte(value: int, lowest: int, highest: int) -> int:
    """`clamp` for a value that is only to be stored, so its other bits may be anything."""
    return clamp(value, lowest, highest)


@viper
def bias_of(record: int) -> int:
    return load_signed(record, layout.SCALING_BIAS)


@viper
def requantize(total: int, record: int, output: Output) -> int:
    """The stored byte for a sum that includes its bias."""
    zero, lowest, highest, shifts_left, negative_cut = output
    if SLOW_MULTIPLY and total & negative_cut:
        return lowest
    if shifts_left:
        total <<= ptr8(record)[layout.SCALING_LEFT_SHIFT]
    return clamp_low_byte(scale(total, record) + zero, lowest, highest)


@viper
def factor_of(record: int) -> Factor:
    """What several sums of one channel can share of `requantize`: see `requantize_by`."""
    shift = ptr8(record)[layout.SCALING_RIGHT_SHIFT]
    halves = 2 * layout.SCALING_MULTIPLIER
    high = ptr16(record)[halves + 1] if SLOW_MULTIPLY else ptr32(record)[layout.SCALING_MULTIPLIER]
    return record, high, ptr16(record)[halves], (1 << shift) + 1, shift + 1


@viper
def requantize_by(total: int, quadruple: int, factor: Factor, output: Output) -> int:
    """`requantize` with both roundings as one sum, which holds if every channel shifts right.

    A tile may have a cheaper way than a shift to get `quadruple`, which is 4 * total.
    """
    record, multiplier, low, rounding, shift = factor
    zero, lowest, highest, shifts_left, negative_cut = output
    if shifts_left:
        return requantize(total, record, output)
    if not SLOW_MULTIPLY:
        doubled = multiply_high(quadruple, multiplier) + rounding
    elif total & negative_cut:
        return lowest
    else:
        whole, halves = _partial_products(total, multiplier, low)
        doubled = (whole << 1) + halves + rounding
    if not negative_cut:
        doubled += (total if SLOW_MULTIPLY else quadruple) >> 31 << 1
    return clamp_low_byte((doubled >> shift) + zero, lowest, highest)
