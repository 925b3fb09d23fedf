"""TFLite Micro's rescaling, exactly, in arithmetic that never needs more than 32 bits."""

from .. import layout
from ..viper import SLOW_MULTIPLY, ptr8, ptr16, ptr32, viper
from .memory import load_signed, parameter

# zero point, lowest and highest stored value, whether any channel lacks a right shift, and the
# sign bit if negative sums are all clamped
Output = tuple[int, int, int, int, int]
# a scaling record, and its multiplier, rounding and shift
Factor = tuple[int, int, int, int]


@viper
def output_of(call: int) -> Output:
    zero = parameter(call, layout.OUT_ZERO)
    lowest = parameter(call, layout.OUT_LOWEST)
    highest = parameter(call, layout.OUT_HIGHEST)
    negative_cut = (zero - 1 - lowest) >> 31 << 31
    return zero, lowest, highest, parameter(call, layout.OUT_SHIFTS_LEFT), negative_cut


@viper
def rounded_product(value: int, high: int, low: int) -> int:
    """value * (high * 2**16 + low) / 2**31, halves rounded up. Needs |value * low| < 2**46."""
    top = value >> 15
    bottom = value & 0x7FFF
    middle = (((bottom * low >> 15) + top * low) >> 1) + bottom * high
    return ((middle >> 14) + 1 >> 1) + top * high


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
    return clamp(scale(total, record) + zero, lowest, highest)


@viper
def factor_of(record: int) -> Factor:
    """What several sums of one channel can share of `requantize`: see `requantize_by`."""
    shift = ptr8(record)[layout.SCALING_RIGHT_SHIFT]
    return record, ptr32(record)[layout.SCALING_MULTIPLIER], (1 << shift) + 1, shift + 1


@viper
def requantize_by(total: int, quadruple: int, factor: Factor, output: Output) -> int:
    """`requantize` with both roundings as one sum, which holds if every channel shifts right.

    A tile may have a cheaper way than a shift to get `quadruple`, which is 4 * total.
    """
    record, multiplier, rounding, shift = factor
    zero, lowest, highest, shifts_left, negative_cut = output
    if SLOW_MULTIPLY or shifts_left:
        return requantize(total, record, output)
    doubled = multiply_high(quadruple, multiplier) + rounding
    if not negative_cut:
        doubled += quadruple >> 31 << 1
    return clamp((doubled >> shift) + zero, lowest, highest)
