"""TFLite Micro's rescaling, exactly, in arithmetic that never needs more than 32 bits.

To requantise a sum is to scale it, add the zero point and clamp it to a byte. Every kernel and
microkernel does that through this module.
"""

from typing import NamedTuple

from .. import layout
from ..viper import SLOW_MULTIPLY, ptr8, ptr16, ptr32, viper
from .memory import load_signed, parameter

# The words of a line record, which some layers have in place of a scaling record.
LINE_BIAS = layout.SCALING_BIAS
LINE_COARSE, LINE_FINE, LINE_OFFSET, LINE_LIMIT = range(LINE_BIAS + 1, LINE_BIAS + 5)
LINE_BYTES = 4 * (LINE_LIMIT + 1)
LINE_POINT = 24  # bits after the point, in the coarse slope and in the offset
LINE_FINE_BITS = 13  # further bits of the slope, in its fine part


class Output(NamedTuple):
    """How a layer stores its results."""

    zero: int
    lowest: int
    highest: int
    shifts_left: int  # whether any channel lacks a right shift
    negative_cut: int  # the sign bit if every negative sum is clamped, and otherwise 0


class Factor(NamedTuple):
    """One channel's scaling, loaded once to serve many sums."""

    record: int
    by_line: int  # whether that is a line record
    multiplier: int  # only its high part, on a line or with SLOW_MULTIPLY
    low: int  # the rest of the multiplier
    rounding: int  # added to the product
    shift: int
    limit: int  # on a line, the least sum that gives the highest result


@viper
def output_of(call: int) -> Output:
    zero = parameter(call, layout.OUT_ZERO)
    lowest = parameter(call, layout.OUT_LOWEST)
    highest = parameter(call, layout.OUT_HIGHEST)
    negative_cut = (zero - 1 - lowest) >> 31 << 31
    return Output(zero, lowest, highest, parameter(call, layout.OUT_SHIFTS_LEFT), negative_cut)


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
def unsigned_shift(value: int, shift: int) -> int:
    """A right shift that brings in zeros. Native code does it in one instruction."""
    return value >> shift & (1 << 32 - shift) - 1


@viper
def is_beyond(value: int, limit: int) -> int:
    """Whether `value` is outside range(limit). Native code tells that in one comparison."""
    return value < 0 or value >= limit


@viper
def multiply(value: int, record: int) -> int:
    """Multiplies by a scaling record's multiplier. Needs |value| < 2**29."""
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
    if SLOW_MULTIPLY and total & output.negative_cut:
        return output.lowest
    if output.shifts_left:
        total <<= ptr8(record)[layout.SCALING_LEFT_SHIFT]
    return clamp_low_byte(scale(total, record) + output.zero, output.lowest, output.highest)


@viper
def factor_of(record: int, by_line: int) -> Factor:
    """Reads a scaling record, or a line record, for `requantize_by`."""
    if by_line:
        words = ptr32(record)
        coarse, fine = words[LINE_COARSE], words[LINE_FINE]
        return Factor(record, 1, coarse, fine, words[LINE_OFFSET], LINE_POINT, words[LINE_LIMIT])
    shift = ptr8(record)[layout.SCALING_RIGHT_SHIFT]
    halves = 2 * layout.SCALING_MULTIPLIER
    high = ptr16(record)[halves + 1] if SLOW_MULTIPLY else ptr32(record)[layout.SCALING_MULTIPLIER]
    return Factor(record, 0, high, ptr16(record)[halves], (1 << shift) + 1, shift + 1, 0)


@viper
def requantize_by(total: int, quadruple: int, factor: Factor, output: Output) -> int:
    """Gives the same byte as `requantize`, by the quickest method that the factor allows.

    A microkernel may have a cheaper way than a shift to get `quadruple`, which is 4 * total.
    """
    if factor.by_line:
        return _along_line(total, factor, output)
    if output.shifts_left:
        return requantize(total, factor.record, output)
    # When every channel shifts right, the two roundings can be one addition.
    if not SLOW_MULTIPLY:
        doubled = multiply_high(quadruple, factor.multiplier) + factor.rounding
    elif total & output.negative_cut:
        return output.lowest
    else:
        whole, halves = _partial_products(total, factor.multiplier, factor.low)
        doubled = (whole << 1) + halves + factor.rounding
    if not output.negative_cut:
        doubled += (total if SLOW_MULTIPLY else quadruple) >> 31 << 1
    return clamp_low_byte((doubled >> factor.shift) + output.zero, output.lowest, output.highest)


@viper
def _along_line(total: int, line: Factor, output: Output) -> int:
    """Takes two multiplications. The host has checked that the line is exact for every sum."""
    if is_beyond(total, line.limit):
        total = _off_line(total, output)
    else:
        total = _on_line(total, line)
    return total


@viper
def _off_line(total: int, output: Output) -> int:
    span = output.highest - output.lowest
    too_high = total >> 31 ^ -1  # all ones, unless the sum is negative
    return too_high if span == 255 else (too_high & span) + output.lowest


@viper
def _on_line(total: int, line: Factor) -> int:
    small = unsigned_shift(line.low * total, LINE_FINE_BITS)
    return total * line.multiplier + small + line.rounding >> line.shift


@viper
def requantize_once(total: int, record: int, by_line: int, output: Output) -> int:
    """`requantize_by` for a record that serves one sum, which reads no more of it than it must."""
    if by_line:
        if is_beyond(total, ptr32(record)[LINE_LIMIT]):
            total = _off_line(total, output)
        else:
            total = _on_line(total, factor_of(record, 1))
    elif total & output.negative_cut:
        total = output.lowest
    elif SLOW_MULTIPLY or output.shifts_left or not output.negative_cut:
        total = requantize_by(total, total << 2, factor_of(record, 0), output)
    else:
        doubled = multiply_high(total << 2, ptr32(record)[layout.SCALING_MULTIPLIER]) + 1
        total = (doubled >> ptr8(record)[layout.SCALING_RIGHT_SHIFT]) + 1 >> 1
        total = clamp_low_byte(total + output.zero, output.lowest, output.highest)
    return total
