"""TFLite's SVDF with 16-bit state."""

from .. import layout
from ..viper import WIDE, kernel, ptr8, ptr16, ptr32, viper
from .memory import channel_range, load_address, output_row, parameter, source_row, state_address
from .scaling import bias_of, clamp, output_of
from .softmax import fraction_product

SVDF_RANK = layout.OUT_SHIFTS_LEFT + 1  # the filters of one unit
SVDF_INPUTS = SVDF_RANK + 1
SVDF_STEPS = SVDF_RANK + 2
HALF_OFFSET = 1 << 15  # Viper loads 16 bits unsigned, so the state and its weights have this added.


@kernel
def wide_svdf(call: int) -> None:
    """A unit's weights are a scaling record, then for each filter another and its two vectors."""
    row, _ = output_row(call)
    first, count = channel_range(call)
    output = output_of(call)
    inputs = parameter(call, SVDF_INPUTS)
    steps = parameter(call, SVDF_STEPS)
    source = source_row(call, 0)
    offset = 0
    for cursor in range(source, source + inputs):
        offset += ptr8(cursor)[0] << 7
    weights = load_address(call, layout.CALL_WEIGHTS)
    state = state_address(call) + 2 * steps * parameter(call, SVDF_RANK) * first
    for unit in range(row + first, row + first + count):
        record = weights
        weights += layout.SCALING_BYTES
        total = bias_of(record)
        for _ in range(parameter(call, SVDF_RANK)):
            latest = _scaled(_weighed(weights, source, inputs) - offset, weights)
            weights += layout.SCALING_BYTES + (inputs + 3 & -4)
            total += _shifted(state, steps, clamp(latest, -HALF_OFFSET, HALF_OFFSET - 1), weights)
            weights += 2 * steps + 3 & -4
            state += 2 * steps
        level = clamp(_scaled(total, record), -256, 256) + output.zero
        ptr8(unit)[0] = clamp(level, output.lowest, output.highest)


@viper
def _weighed(record: int, source: int, inputs: int) -> int:
    total = bias_of(record)
    weights = record + layout.SCALING_BYTES
    whole = source + (inputs & -4)
    for cursor in range(source, whole, 4):
        for index in (0, 1, 2, 3):
            total += ptr8(weights)[index] * ptr8(cursor)[index]
        weights += 4
    for index in range(inputs & 3):
        total += ptr8(weights)[index] * ptr8(whole)[index]
    return total


@viper
def _shifted(state: int, steps: int, latest: int, weights: int) -> int:
    """Takes a filter's latest result into its state, and weighs them all."""
    last = state + 2 * steps - 2
    total = 0
    for cursor in range(state, last, 2):
        value = ptr16(cursor)[1]
        ptr16(cursor)[0] = value
        total += (value - HALF_OFFSET) * (ptr16(weights)[0] - HALF_OFFSET)
        weights += 2
    ptr16(last)[0] = latest + HALF_OFFSET
    return total + latest * (ptr16(weights)[0] - HALF_OFFSET)


@viper
def _scaled(total: int, record: int) -> int:
    """Unlike `scale`, it takes a sum of any size."""
    total <<= ptr8(record)[layout.SCALING_LEFT_SHIFT]
    if WIDE:
        total = total << 32 >> 32
    total = fraction_product(total, ptr32(record)[layout.SCALING_MULTIPLIER])
    shift = ptr8(record)[layout.SCALING_RIGHT_SHIFT]
    mask = (1 << shift) - 1
    return (total >> shift) - ((mask >> 1) - (total >> 31) - (total & mask) >> 31)
