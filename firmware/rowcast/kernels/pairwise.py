"""Arithmetic on two operands. The second may be a constant, and may repeat along any axis."""

from typing import Any

from .. import layout
from ..viper import kernel, ptr8, ptr16, ptr32, viper
from .memory import load_address, load_signed, output_row, parameter, source_row
from .scaling import Output, bias_of, clamp, output_of, rounded_product, rounded_shift, scale

PAIR_REPEATS = layout.OUT_SHIFTS_LEFT + 1  # whether the second operand repeats within a row
PAIR_PIXEL_STEP = PAIR_REPEATS + 1  # its bytes from one pixel to the next
PAIR_CHANNEL_STEP = PAIR_REPEATS + 2  # and from one channel to the next: 0 or 1
PAIR_CONSTANT = PAIR_REPEATS + 3  # whether it lies in the weights, after the op's own
PAIR_CONSTANT_WIDTH = PAIR_REPEATS + 4  # these two multiply to its bytes from row to row
PAIR_CONSTANT_CHANNELS = PAIR_REPEATS + 5
ADD_NEGATED = PAIR_REPEATS + 6  # a bit for each operand
MULTIPLY_FIRST_ZERO = PAIR_REPEATS + 6
MULTIPLY_SECOND_ZERO = PAIR_REPEATS + 7
RECIPROCAL_BITS = 14

_ADD_BYTES = 4 * (layout.ADD_DOUBT + 1)
# A product's weights: a scaling record, a factor, an estimate, and for PReLU a table.
_MULTIPLY_FACTOR = layout.SCALING_BYTES // 4
_MULTIPLY_BYTES = layout.SCALING_BYTES + 16

# An estimate is an offset, a shift and a doubt. Its result is exact unless the bits that the shift
# drops are less than the doubt.
Estimate = tuple[int, int, int]


@viper
def _pairs(call: int, own_bytes: int, combine: Any, state: Any) -> None:
    row, length = output_row(call)
    first = source_row(call, 0)
    if parameter(call, PAIR_CONSTANT):
        step = parameter(call, PAIR_CONSTANT_WIDTH) * parameter(call, PAIR_CONSTANT_CHANNELS)
        second = load_address(call, layout.CALL_WEIGHTS) + own_bytes
        second += ptr32(call)[layout.CALL_ROW] * step
    else:
        second = source_row(call, 1)
    run = parameter(call, layout.NODE_CHANNELS) if parameter(call, PAIR_REPEATS) else length
    mask = 0 - parameter(call, PAIR_CHANNEL_STEP)
    for target in range(row, row + length, run):
        for index in range(run):
            ptr8(target)[index] = combine(ptr8(first)[index], ptr8(second)[index & mask], state)
        first += run
        second += parameter(call, PAIR_PIXEL_STEP)


@viper
def _estimate_at(weights: int, word: int) -> Estimate:
    return (
        load_signed(weights, word),
        load_signed(weights, word + 1),
        load_signed(weights, word + 2),
    )


@kernel
def add(call: int) -> None:
    """A quick estimate is exact for almost every value, and the host says when it may not be."""
    weights = load_address(call, layout.CALL_WEIGHTS)
    _pairs(call, _ADD_BYTES, sum_of, sum_state(weights, _terms, call, output_of(call)))


@viper
def _terms(call: int) -> tuple[int, int]:
    return load_address(call, layout.CALL_WEIGHTS), parameter(call, ADD_NEGATED)


@viper
def sum_state(weights: int, terms: Any, argument: int, output: Output) -> Any:
    """`terms(argument)` gives the weights, and which terms are negated. Few sums need it."""
    factors = (
        load_signed(weights, layout.ADD_FIRST_FACTOR),
        load_signed(weights, layout.ADD_SECOND_FACTOR),
    )
    return terms, argument, factors, _estimate_at(weights, layout.ADD_OFFSET), output


@viper
def sum_of(first: int, second: int, state: Any) -> int:
    terms, argument, (first_factor, second_factor), (offset, shift, doubt), output = state
    estimate = first * first_factor + second * second_factor + offset
    value = estimate >> shift
    if (estimate - doubt) >> shift != value:
        value = _exact_sum(terms(argument), first, second) + output.zero
    return clamp(value, output.lowest, output.highest)


@viper
def _exact_sum(terms: tuple[int, int], first: int, second: int) -> int:
    record, negated = terms
    total = 0
    for operand in range(2):
        term = scale((first + bias_of(record)) << layout.ADD_INPUT_SHIFT, record)
        total += 0 - term if negated >> operand & 1 else term
        first = second
        record += layout.SCALING_BYTES
    return scale(total, record)


@kernel
def multiply(call: int) -> None:
    _pairs(call, _MULTIPLY_BYTES, product_of, _product_state(call))


@kernel
def prelu(call: int) -> None:
    _pairs(call, _MULTIPLY_BYTES + 256, _leaked, _product_state(call))


@viper
def _product_state(call: int) -> Any:
    zeros = parameter(call, MULTIPLY_FIRST_ZERO), parameter(call, MULTIPLY_SECOND_ZERO)
    return product_state(load_address(call, layout.CALL_WEIGHTS), zeros, output_of(call))


@viper
def product_state(weights: int, zeros: tuple[int, int], output: Output) -> Any:
    estimate = _estimate_at(weights, _MULTIPLY_FACTOR + 1)
    return weights, zeros, load_signed(weights, _MULTIPLY_FACTOR), estimate, output


@viper
def product_of(first: int, second: int, state: Any) -> int:
    record, (first_zero, second_zero), factor, (offset, shift, doubt), output = state
    product = (first - first_zero) * (second - second_zero)
    estimate = product * factor + offset
    value = estimate >> shift
    if (estimate - doubt) >> shift != value:
        value = scale(product << ptr8(record)[layout.SCALING_LEFT_SHIFT], record) + output.zero
    return clamp(value, output.lowest, output.highest)


@viper
def _leaked(value: int, slope: int, state: Any) -> int:
    weights, (zero, _), _, _, _ = state
    if value < zero:
        return product_of(value, slope, state)
    return ptr8(weights + _MULTIPLY_BYTES)[value]


@kernel
def divide(call: int) -> None:
    """The weights are a reciprocal for each value of the second operand."""
    table = load_address(call, layout.CALL_WEIGHTS)
    _pairs(call, 1024, _quotient, (table, parameter(call, MULTIPLY_FIRST_ZERO), output_of(call)))


@viper
def _quotient(first: int, second: int, state: Any) -> int:
    table, first_zero, output = state
    product = (first - first_zero) * load_signed(table, second)
    value = rounded_shift(product, RECIPROCAL_BITS)
    return clamp(value + output.zero, output.lowest, output.highest)


@kernel
def squared_difference(call: int) -> None:
    """The weights are a scaling record, then 16 bits for each value of each operand."""
    record = load_address(call, layout.CALL_WEIGHTS)
    _pairs(call, layout.SCALING_BYTES + 1024, _square, (record, output_of(call)))


@viper
def _square(first: int, second: int, state: Any) -> int:
    record, output = state
    tables = record + layout.SCALING_BYTES
    difference = ptr16(tables)[first] - ptr16(tables + 512)[second]
    low, high = (
        ptr16(record)[2 * layout.SCALING_MULTIPLIER],
        ptr16(record)[2 * layout.SCALING_MULTIPLIER + 1],
    )
    value = rounded_product(difference * difference, high, low)
    value = rounded_shift(value, ptr8(record)[layout.SCALING_RIGHT_SHIFT])
    return clamp(value + output.zero, output.lowest, output.highest)


@kernel
def maximum(call: int) -> None:
    _pairs(call, 0, _larger, None)


@kernel
def minimum(call: int) -> None:
    _pairs(call, 0, _smaller, None)


@viper
def _larger(first: int, second: int, state: None) -> int:
    return second - (second - first & (second - first) >> 31)


@viper
def _smaller(first: int, second: int, state: None) -> int:
    return first + (second - first & (second - first) >> 31)
